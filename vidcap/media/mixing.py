"""Mix a stream of sound, a block at a time. A block is (samples, channels), and places are counted in samples."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

RATE = 48_000
DUCK = 8.0  # dB
_RAMP, _FADE = round(0.2 * RATE), round(0.015 * RATE)  # into ducking, and into a hold
_BRIDGED = round(0.5 * RATE)  # the programme does not come back for so short a time
Blocks = Iterable[np.ndarray]


class Insert(NamedTuple):
    start: int
    length: int
    samples: Callable[[], np.ndarray]  # mono; called only when it is due


def padded(blocks: Blocks, length: int, channels: int) -> Iterator[np.ndarray]:
    """With silence after it, if it is shorter than `length`."""
    for block in blocks:
        length -= len(block)
        yield block
    yield from silence(length, channels)


def silence(length: int, channels: int) -> Iterator[np.ndarray]:
    return (np.zeros((min(RATE, length - start), channels), np.float32) for start in range(0, length, RATE))


def with_holds(blocks: Blocks, holds: Sequence[tuple[int, int]]) -> Iterator[np.ndarray]:
    """With silence put in at each place, for each length. The sound fades there, so that it does not click."""
    waiting, places = deque(holds), np.array([place for place, _ in holds])
    for start, block in _numbered(blocks):
        end, done = start + len(block), 0
        for place in places[(places > start - _FADE) & (places < end + _FADE)]:
            block = block * np.minimum(1, np.abs(np.arange(start, end) - place) / _FADE, dtype=np.float32)[:, None]
        while waiting and waiting[0][0] <= end:
            place, length = waiting.popleft()
            yield block[done : (done := place - start)]
            yield from silence(length, block.shape[1])
        yield block[done:]


def ducked(blocks: Blocks, spans: Iterable[tuple[int, int]]) -> Iterator[np.ndarray]:
    """Lower by DUCK throughout each span, with a ramp outside either end."""
    corners = [-RATE]
    for start, end in spans:
        if len(corners) > 1 and start - corners[-2] <= _BRIDGED:
            corners[-2:] = end, end + _RAMP
        else:
            corners += start - _RAMP, start, end, end + _RAMP
    places, low = np.array(corners, float), 10 ** (-DUCK / 20)
    gains = np.array([1, *[1, low, low, 1] * (len(corners) // 4)])
    for start, block in _numbered(blocks):
        yield block * np.interp(np.arange(start, start + len(block)), places, gains).astype(np.float32)[:, None]


def with_voice(blocks: Blocks, inserts: Iterable[Insert]) -> Iterator[np.ndarray]:
    """In the centre channel of surround sound, and else equally in all."""
    waiting, sounding = deque(inserts), list[tuple[int, np.ndarray]]()
    for start, block in _numbered(blocks):
        end, channels = start + len(block), block.shape[1]
        while waiting and waiting[0].start < end:
            insert = waiting.popleft()
            sounding.append((insert.start, insert.samples()[: insert.length]))
        voice = np.zeros((len(block), 1), np.float32)
        for first, samples in sounding:
            part = samples[max(0, start - first) : end - first]
            voice[max(0, first - start) :][: len(part), 0] += part
        sounding = [(first, samples) for first, samples in sounding if first + len(samples) > end]
        pan = np.arange(channels) == 2 if channels > 2 else np.full(channels, channels**-0.5)
        yield block + voice * pan.astype(np.float32)


def _numbered(blocks: Blocks) -> Iterator[tuple[int, np.ndarray]]:
    start = 0
    for block in blocks:
        yield start, block
        start += len(block)
