"""Which frame is on screen at each sampling instant, and which are too like an earlier one to be worth computing.

Instants are exact fractions of a second.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from vidcap.configs.recipe import Sampling

T = TypeVar("T")
Beat = Callable[[], None]  # called often during long work, to show that the decoder is not stuck
_SKETCH = (16, 16)  # so coarse that grain and small movements do not count
_LONGEST_HOLD = 2.0  # seconds: dark or plain footage can change its subject with little change in levels


@dataclass(frozen=True)
class Frame:
    time: float  # the sampling instant, in seconds on a player's clock
    rgb: np.ndarray  # (height, width, 3) uint8: upright, with square pixels


class Sampled(NamedTuple):
    decoder: str
    frames: Iterator[Frame]
    seconds: float  # the video's length


def thin(total: int, most: int | None, phase: float = 0.5) -> np.ndarray:
    """At most `most` evenly spaced frame numbers. `phase` in [0, 1) is where each falls within its stride."""
    kept = min(total, most or total)
    return (
        np.minimum(((np.arange(kept) + phase) * total / kept).astype(int), total - 1)
        if kept < total
        else np.arange(total)
    )


def deal(total: int, each: int) -> np.ndarray:
    """(groups, each) frame numbers. Every group runs from start to end, and frames are repeated to fill them all."""
    places = math.ceil(total / each) * each
    return ((2 * np.arange(places) + 1) * total // (2 * places)).reshape(each, -1).T


@dataclass(frozen=True)
class Merged(Sampling):
    """The instants of further rates too, so that one pass over a video serves them all."""

    rates: tuple[float, ...] = ()


@dataclass(frozen=True)
class Instant(Sampling):
    """One time alone, which spares decoding the rest of a video file."""

    time: float = 0


def instants(duration: Fraction, sampling: Sampling) -> list[Fraction]:
    """0, 1/fps, 2/fps, ... before `duration`, thinned to the cap."""
    if isinstance(sampling, Instant):
        return [min(Fraction(sampling.time).limit_denominator(100_000), duration)]
    if isinstance(sampling, Merged):
        return sorted({time for fps in (sampling.fps, *sampling.rates) for time in instants(duration, Sampling(fps))})
    fps = Fraction(sampling.fps).limit_denominator(100_000)
    return [number / fps for number in thin(max(1, math.ceil(duration * fps)), sampling.max_frames).tolist()]


def on_screen(frames: Iterable[tuple[Fraction, T]], times: Iterable[Fraction]) -> Iterator[tuple[Fraction, T]]:
    """Pair each time with the last frame that starts at or before it. Both must be in rising order."""
    frames = iter(frames)
    shown = next(frames, None)
    if shown is None:
        return
    upcoming = next(frames, None)
    for time in times:
        while upcoming is not None and upcoming[0] <= time:
            shown, upcoming = upcoming, next(frames, None)
        yield time, shown[1]


def mark_fresh(frames: Iterable[Frame], tolerance: float) -> Iterator[tuple[Frame, bool]]:
    """A frame is fresh if its levels differ from the last fresh frame's by more than `tolerance`, on average."""
    held, since = None, 0.0
    for frame in frames:
        fresh = True
        if tolerance:
            sketch = np.asarray(Image.fromarray(frame.rgb).resize(_SKETCH, Image.Resampling.BOX), np.int16)
            stale = frame.time - since > _LONGEST_HOLD - 1e-6
            if fresh := bool(held is None or stale or np.abs(sketch - held).mean() > tolerance):
                held, since = sketch, frame.time
        yield frame, fresh
