"""Read one sound track of a video or a sound file, as mono, on a player's clock."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import av
import numpy as np

from vidcap.configs import limits
from vidcap.errors import VideoError
from vidcap.media.pyav.container import LONGEST_GAP, has_broadcast_clock, open_file
from vidcap.media.sampling import Beat

BLOCK = 1 << 17  # samples
_SLIP = 0.1  # seconds by which a frame may be late before silence is put in front of it
_LOST = 1.0  # seconds; a demuxer passes over damage in silence, which shows only as so long a gap
_CENTRE = 2.0  # the weight of the channel that carries a film's dialogue
_OPPOSED = -0.5  # the correlation with the loudest channel below which another is taken to be wired the wrong way


@dataclass
class SoundReader:
    """Packets that do not decode are heard as silence."""

    path: Path
    index: int  # of the stream
    rate: int
    beat: Beat
    damaged: list[float] = field(default_factory=list)  # the times of those packets and of gaps, as they are met
    seconds: float = 0

    def blocks(self) -> Iterator[np.ndarray]:
        """Float samples. All but the last have BLOCK of them."""
        held, size = [], 0
        for piece in self._pieces():
            held.append(piece)
            if (size := size + len(piece)) >= BLOCK:
                samples = np.concatenate(held)
                yield from samples[: size - size % BLOCK].reshape(-1, BLOCK)
                held, size = [samples[size - size % BLOCK :]], size % BLOCK
        if size:
            yield np.concatenate(held)

    def _pieces(self) -> Iterator[np.ndarray]:
        with open_file(self.path) as file:
            zero, jumps = (file.start_time or 0) / av.time_base, has_broadcast_clock(file)
            for _, frames in groupby(self._frames(file), _form):  # a broadcast changes its channels between programmes
                mixer = _Mixer(self.rate)
                for frame in frames:
                    late = 0 if frame.pts is None or frame.time is None else frame.time - zero - self.seconds
                    if jumps and not -_SLIP < late < LONGEST_GAP:
                        zero += late
                    elif late > _SLIP:
                        self.damaged += [self.seconds] if self.seconds and late > _LOST else []
                        yield from mixer.flush()
                        yield from self._silence(late)
                    self._advance(frame.samples / frame.sample_rate)
                    yield from mixer.add(frame)
                yield from mixer.flush()

    def _frames(self, file: av.container.InputContainer) -> Iterator[av.AudioFrame]:
        stream, whole, failed = file.streams[self.index], 0, 0
        assert isinstance(stream, av.AudioStream)
        if stream.codec_context is None:
            raise VideoError("no decoder for its sound. Convert it to AAC.")
        for packet in file.demux(stream):
            self.beat()
            try:
                frames = packet.decode()
            except av.FFmpegError:
                self.damaged += [self.seconds] if whole else []  # a broadcast recording may start inside a frame
                failed += 1
                continue
            whole += len(frames)
            yield from frames
        if failed > whole:
            raise VideoError("its sound is damaged, and little or none of it decodes. Copy or download it again.")

    def _silence(self, seconds: float) -> Iterator[np.ndarray]:
        self._advance(seconds)
        for start in range(0, samples := round(seconds * self.rate), BLOCK):
            yield np.zeros(min(BLOCK, samples - start), np.float32)

    def _advance(self, seconds: float) -> None:
        self.seconds += seconds
        if self.seconds > limits.HOURS.value * 3600:
            raise VideoError(f"its sound lasts over {limits.HOURS}.")


class _Mixer:
    """Frames of one form to mono. FFmpeg's own downmix drops whichever of eight microphones it takes for the bass."""

    def __init__(self, rate: int) -> None:
        self._rate, self._frames = rate, list[av.AudioFrame]()
        self._resampler = av.AudioResampler("flt", rate=rate)

    def add(self, frame: av.AudioFrame) -> Iterator[np.ndarray]:
        frame.pts = None
        self._frames += self._resampler.resample(frame)
        if len(self._frames) >= 100:  # enough to compare the channels over
            yield from self._mixed()

    def flush(self) -> Iterator[np.ndarray]:
        self._frames += self._resampler.resample(None)
        self._resampler = av.AudioResampler("flt", rate=self._rate)
        yield from self._mixed()

    def _mixed(self) -> Iterator[np.ndarray]:
        if not self._frames:
            return
        frames, self._frames = self._frames, []
        names = [channel.name for channel in frames[0].layout.channels]
        samples = np.concatenate([frame.to_ndarray().reshape(-1, len(names)) for frame in frames])
        samples = np.nan_to_num(samples, posinf=1, neginf=-1).clip(-4, 4)
        products = samples.T @ samples
        levels = np.sqrt(products.diagonal())
        opposed = products[levels.argmax()] < _OPPOSED * levels.max() * levels
        weights = np.where(opposed, -1, 1) * [_CENTRE if name == "FC" else 1 for name in names]
        yield (samples @ (weights / np.linalg.norm(weights))).astype(np.float32)


def _form(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate
