"""Read the stretches of a video's sound that go with some excerpts, in one forward pass that skips the rest."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

import av
import numpy as np

from vidcap.media.pyav.audio import Track
from vidcap.media.pyav.container import open_video, packets
from vidcap.media.pyav.source import Source
from vidcap.media.sampling import Beat

RATE = 48_000
_RUN_UP = 0.5  # seconds that a decoder is given before its sound is used
_DRIFT = 0.03  # seconds; a smaller step in the times is their rounding, and would be heard as a click


class SoundStretches:
    """Mono stays so, and any other track becomes stereo."""

    def __init__(self, source: Source, track: Track, beat: Beat) -> None:
        self.layout, self._channels = ("mono", 1) if track.channels == 1 else ("stereo", 2)
        self._wanted = 0
        self._held: deque[tuple[int, np.ndarray]] = deque()
        self._blocks = self._placed(self._frames(source, track, beat))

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

    def _frames(self, source: Source, track: Track, beat: Beat) -> Iterator[tuple[float | None, av.AudioFrame]]:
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

    def _placed(self, frames: Iterator[tuple[float | None, av.AudioFrame]]) -> Iterator[tuple[int, np.ndarray]]:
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
