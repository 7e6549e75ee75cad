"""Choose the clips that a video's shots give, and say why the rest of it gives none."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import numpy as np

from vidcap.configs.shapes import Framing, Shape
from vidcap.extractors import quality
from vidcap.extractors.shots import Shot
from vidcap.extractors.survey import Survey
from vidcap.extractors.transitions import runs

_SHORTEST, _LONGEST = 1, 10  # seconds of a clip whose length was not asked for
_FREEZE = 0.9  # seconds; a shorter standstill is part of the action
_AROUND = 1.5  # seconds of its shot that a clip is compared by too, as a copy of the shot may be cut at other places


@dataclass(frozen=True, eq=False)
class Candidate:
    start: float
    frames: int
    rate: Fraction
    framing: Framing
    shot: int  # the number of its shot's first frame
    thumbs: np.ndarray

    @property
    def end(self) -> float:
        return self.start + float(self.frames / self.rate)


@dataclass(frozen=True)
class Rejection:
    source: str
    start: float  # seconds
    end: float
    reason: str  # one of REASONS
    detail: str = ""


class Selection:
    """What is wrong for a reason in `keep` is not held against a clip."""

    def __init__(self, source: str, survey: Survey, shape: Shape, keep: Collection[str]) -> None:
        self._source, self._survey, self._shape, self._keep = source, survey, shape, keep
        self._times, self._rate = survey.times, shape.fps or survey.rate
        self._slack = float(0.25 / max(self._rate, survey.rate))  # for times that were rounded
        self._usual_bars = quality.usual_bars(survey.measures)

    def __iter__(self) -> Iterator[Candidate | Rejection]:
        """In order. Whether a candidate repeats another is for the caller to say."""
        end = 0
        for shot in self._survey.shots:
            if end < shot.first:
                yield self._rejection(end, shot.first, "transition")
            for first, last, fault in self._stretches(shot):
                yield from [self._rejection(first, last, fault)] if fault else self._clips(shot, first, last)
            end = shot.last
        if end < len(self._survey.blank):
            yield self._rejection(end, len(self._survey.blank), "transition")

    def _rejection(self, first: int, last: int, reason: str, detail: str = "") -> Rejection:
        start, end = self._times[[first, last]].round(3).tolist()
        return Rejection(self._source, start, end, reason, detail)

    def _stretches(self, shot: Shot) -> Iterator[tuple[int, int, str | None]]:
        """A shot, parted where it is blank or stands still for long."""
        own, times = slice(shot.first, shot.last), self._times[shot.first : shot.last + 1]
        still = self._survey.still[own] | (np.diff(times) >= _FREEZE)
        faults = np.full(len(still), "", "U6")
        for reason, flags in (("freeze", still), ("blank", self._survey.blank[own])):
            for first, last in runs(flags):
                if times[last] - times[first] >= _FREEZE or last - first == len(flags):
                    faults[first:last] = "" if reason in self._keep else reason
        edges = [0, *(np.flatnonzero(faults[1:] != faults[:-1]) + 1).tolist(), len(faults)]
        for first, last in pairwise(edges if len(faults) else []):
            yield shot.first + first, shot.first + last, str(faults[first]) or None

    def _clips(self, shot: Shot, first: int, last: int) -> Iterator[Candidate | Rejection]:
        """One after another, each from a frame's own start."""
        end = self._times[last] + self._slack
        seconds, least = end - self._times[first], self._shape.length or math.ceil(_SHORTEST * self._rate - 0.1)
        if seconds * self._rate < least:
            yield self._rejection(first, last, "short", f"a clip needs {float(least / self._rate):.2f} s")
            return
        bars = quality.bars_of(self._measures(first, last), self._usual_bars)
        framing = self._shape.framing(self._survey.size, bars)
        while (left := int((end - (start := float(self._times[first]))) * self._rate)) >= least:
            frames = self._shape.length or left // math.ceil(left / (_LONGEST * self._rate))
            stop = start + float(frames / self._rate)
            following = min(last, max(first + 1, int(np.searchsorted(self._times, stop - self._slack))))
            if (blur := self._blur(first, following)) and "blur" not in self._keep:
                yield self._rejection(first, following, "blur", blur)
            else:
                yield Candidate(start, frames, self._rate, framing, shot.start, self._thumbs(shot, start, stop))
            first = following

    def _measures(self, first: int, last: int) -> np.ndarray:
        """Of the looks among these frames, or else of the one before."""
        low, high = np.searchsorted(self._survey.looked, [first, last])
        return self._survey.measures[min(low, max(0, high - 1)) : max(1, high)]

    def _blur(self, first: int, last: int) -> str | None:
        sharpness = float(np.median(self._measures(first, last)[:, 0]))
        if sharpness >= quality.LEAST_SHARPNESS or self._survey.blank[first:last].all():
            return None
        return f"sharpness {sharpness:.2f}, under {quality.LEAST_SHARPNESS}"

    def _thumbs(self, shot: Shot, start: float, end: float) -> np.ndarray:
        start, end = max(start - _AROUND, self._times[shot.first]), min(end + _AROUND, self._times[shot.last])
        first = min(math.ceil(start * quality.THUMB_RATE), len(self._survey.thumbs) - 1)
        return self._survey.thumbs[first : max(first + 1, int(end * quality.THUMB_RATE))]
