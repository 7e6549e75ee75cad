"""One pass over every frame of a video, which finds its shots and measures them. It holds a minute at a time."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, fields
from fractions import Fraction
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from vidcap.extractors import quality
from vidcap.extractors.shots import Shot, shots_between
from vidcap.extractors.transitions import CONTEXT, SIDE, Sketches, Transition
from vidcap.files import replacing
from vidcap.media.sampling import Beat
from vidcap.media.sketches import sketch_video

FORMAT = 1  # raise it when the same video would give another survey
_AT_ONCE = 900  # frames, beside their context
_FASTEST = 240  # frames a second
_STILL_FOR, _STILL = 0.4, 2.5  # seconds, in which no part of a still picture changes by more levels than this


@dataclass(frozen=True, eq=False)
class Survey:
    times: np.ndarray  # (T + 1,) when each frame comes on screen, and when the last goes
    bounds: np.ndarray  # (shots, 3), as in Shot
    blank: np.ndarray  # (T,) bool
    still: np.ndarray  # (T,) bool
    looked: np.ndarray  # (L,) the numbers of the frames that were measured
    measures: np.ndarray  # (L, 9), from `quality.measure`
    thumbs: np.ndarray  # (N, THUMB) uint8, at THUMB_RATE
    picture: np.ndarray  # width, height, and the rate's numerator and denominator

    @property
    def shots(self) -> list[Shot]:
        return [Shot(*each) for each in self.bounds.tolist()]

    @property
    def size(self) -> tuple[int, int]:
        return int(self.picture[0]), int(self.picture[1])

    @property
    def rate(self) -> Fraction:
        return Fraction(*self.picture[2:].tolist())


def read_survey(path: Path) -> Survey | None:
    """None if it is absent or damaged."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return Survey(*(arrays[field.name] for field in fields(Survey)))
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return None


def make_survey(target: Path, threads: int, video: Path, beat: Beat) -> Iterator[float]:
    """A Task's work."""
    sketched, finder = sketch_video(video, SIDE, threads, beat), _Finder()
    looked, measures, thumbs = array("q"), array("f"), bytearray()
    for number, (time, pixels, look) in enumerate(sketched.frames):
        finder.add(time, pixels)
        if (missing := int(time * quality.THUMB_RATE) + 1 - len(thumbs) // quality.THUMB) > 0:
            thumbs += missing * quality.thumb(pixels)
        if look is not None:
            looked.append(number)
            measures.extend(quality.measure(look))
        if number % 100 == 99:
            yield time
    finder.finish()
    times, blank = np.append(finder.times, max(sketched.seconds, finder.times[-1])), np.concatenate(finder.blank)
    survey = Survey(
        times,
        np.array(shots_between(finder.transitions, blank, times)),
        blank,
        np.concatenate(finder.still),
        np.asarray(looked),
        np.asarray(measures).reshape(-1, 9),
        np.frombuffer(thumbs, np.uint8).reshape(-1, quality.THUMB),
        np.array([*sketched.size, *sketched.rate.as_integer_ratio()]),
    )
    yield sketched.seconds
    with replacing(target) as temporary, temporary.open("wb") as file:
        np.savez(file, **vars(survey))


class _Finder:
    """Looks at the sketches in stretches that overlap, so that each frame is judged with its context."""

    def __init__(self) -> None:
        self.times = array("d")
        self.transitions: list[Transition] = []
        self.blank: list[np.ndarray] = []
        self.still: list[np.ndarray] = []
        self._held: list[np.ndarray] = []
        self._judged = 0  # how many frames are done with
        self._context = 0

    def add(self, time: float, pixels: np.ndarray) -> None:
        self.times.append(time)
        self._held.append(pixels)
        waiting = len(self.times) - self._judged
        if waiting == _AT_ONCE:
            self._context = round(CONTEXT * self._rate())
        if waiting >= _AT_ONCE + self._context:
            self._judge(self._judged + _AT_ONCE)
            del self._held[: -2 * self._context or None]

    def finish(self) -> None:
        if self._judged < len(self.times):
            self._judge(len(self.times))

    def _rate(self) -> float:
        steps = np.diff(self.times[-len(self._held) :])
        return 1 / max(float(np.median(steps)) if len(steps) else 1, 1 / _FASTEST)

    def _judge(self, end: int) -> None:
        offset, sketches = len(self.times) - len(self._held), Sketches(np.stack(self._held), self._rate())
        own = slice(self._judged - offset, end - offset)
        self.transitions += [
            each._replace(first=each.first + offset, middle=each.middle + offset, last=each.last + offset)
            for each in sketches.transitions()
            if each.last >= own.start and each.first < own.stop
        ]
        lag = sketches.frames(_STILL_FOR)
        still = np.zeros(len(self._held), bool)
        for first in np.flatnonzero(sketches.movement(lag) <= _STILL).tolist():
            still[first : first + lag + 1] = True
        self.blank.append(sketches.blank[own])
        self.still.append(still[own])
        self._judged = end
