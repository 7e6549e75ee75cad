"""Encode the stretches of a video's sound that go with some excerpts, in one forward pass that skips the rest."""

import io
import pickle
import tempfile
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import numpy as np

from vidcap.errors import VideoError
from vidcap.files import replacing
from vidcap.media.pyav.audio import Track, read_tracks
from vidcap.media.pyav.container import open_file, open_video, packets
from vidcap.media.pyav.sound import SoundReader
from vidcap.media.pyav.source import Source
from vidcap.media.sampling import Beat

RATE = 48_000
AAC = {"aac_coder": "fast", "b": "160000"}
_RUN_UP = 0.5  # seconds that a decoder is given before its sound is used
_DRIFT = 0.03  # seconds; a smaller step in the times is their rounding, and would be heard as a click
_Timed = tuple[float | None, av.AudioFrame]


def sounds_of(source: Source, spans: Sequence[tuple[Fraction, Fraction]], beat: Beat) -> Iterator[bytes | None]:
    """An MP4 file for each start and length, or None if the video is silent.

    All are made before the first is given, as each opening of a long video holds an index of it in memory.
    """
    if not (tracks := read_tracks(source)):
        yield from [None] * len(spans)
        return
    with tempfile.TemporaryFile() as spool:
        with closing(_Reader(source, tracks[0], beat)) as reader:
            for start, seconds in spans:
                pickle.dump(_encoded(reader, round(start * RATE), round(seconds * RATE), beat), spool)
        spool.seek(0)
        yield from (pickle.load(spool) for _ in spans)


def write_sound_moment(path: Path, start: float, end: float, recording: Path, beat: Beat) -> Iterator[float]:
    """A Task's work, as `write_moment` for a sound file. The MP4 file has one mono track, and no picture."""
    with open_file(recording) as file:
        if not (tracks := [track.index for track in file.streams.audio]):
            raise VideoError("it has no sound.")
    first, last, at = max(0, round(start * RATE)), end * RATE, 0
    with replacing(path) as temporary, av.open(f"file:{temporary}", "w", "mp4") as container:
        stream = container.add_stream("aac", RATE, dict(AAC), layout="mono")
        for samples in SoundReader(recording, tracks[0], RATE, beat).blocks():
            if len(own := samples[max(0, first - at) : int(min(len(samples), last - at))]):
                block = av.AudioFrame.from_ndarray(own[None].astype(np.float32), "fltp", "mono")
                block.rate, block.pts = RATE, max(0, at - first)
                container.mux(stream.encode(block))
            if (at := at + len(samples)) >= last:
                break
        if at <= first:
            raise VideoError("it has no sound at that time.")
        container.mux(stream.encode(None))
    yield start


def _encoded(reader: "_Reader", first: int, count: int, beat: Beat) -> bytes:
    with av.open(file := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("aac", RATE, dict(AAC), layout=reader.layout)
        for at in range(0, count, RATE):
            block = av.AudioFrame.from_ndarray(reader.take(first + at, min(RATE, count - at)), "fltp", reader.layout)
            block.rate, block.pts = RATE, at
            container.mux(stream.encode(block))
            beat()
        container.mux(stream.encode(None))
    return file.getvalue()


class _Reader:
    """Mono stays so, and any other track becomes stereo."""

    def __init__(self, source: Source, track: Track, beat: Beat) -> None:
        self.layout, self._channels = ("mono", 1) if track.channels == 1 else ("stereo", 2)
        self._wanted = 0
        self._held: deque[tuple[int, np.ndarray]] = deque()
        self._decoded = self._frames(source, track, beat)
        self._blocks = self._placed(self._decoded)

    def close(self) -> None:
        self._decoded.close()

    def take(self, first: int, count: int) -> np.ndarray:
        """(channels, count) samples from this one of a player's clock, with silence where there are none."""
        self._wanted, samples = first, np.zeros((self._channels, count), np.float32)
        while self._held and self._held[0][0] + self._held[0][1].shape[1] < first:
            self._held.popleft()
        while (not self._held or self._held[-1][0] < first + count) and (block := next(self._blocks, None)):
            self._held.append(block)
        for start, part in self._held:
            low, high = max(start, first), min(start + part.shape[1], first + count)
            if low < high:
                samples[:, low - first : high - first] = part[:, low - start : high - start]
        return samples

    def _frames(self, source: Source, track: Track, beat: Beat) -> Generator[_Timed, None, None]:
        zero, time = float(source.timeline.seconds(0) + source.timeline.rounding), 0.0
        with open_video(source.path) as picture:
            stream = picture.container.streams.audio[track.number]
            unit = float(stream.time_base or 0)
            for packet in packets(cast(av.VideoStream, stream), beat):
                time = time if packet.pts is None else zero + (packet.pts + (packet.duration or 0)) * unit
                if time > self._wanted / RATE - _RUN_UP:
                    with suppress(av.InvalidDataError):  # a broadcast recording may start inside a frame
                        for frame in stream.decode(packet):
                            yield None if frame.pts is None else zero + frame.pts * unit, frame

    def _placed(self, frames: Iterator[_Timed]) -> Iterator[tuple[int, np.ndarray]]:
        kind, place = None, 0
        for time, frame in frames:
            jumps = time is not None and (kind is None or abs(time - place / RATE) > _DRIFT)
            if jumps or kind != (frame.format.name, frame.layout.name, frame.rate):
                kind = frame.format.name, frame.layout.name, frame.rate
                resampler = av.AudioResampler("fltp", self.layout, RATE)
                place = place if time is None else round(time * RATE)
            frame.pts = None
            for block in resampler.resample(frame):
                yield place, block.to_ndarray()
                place += block.samples
