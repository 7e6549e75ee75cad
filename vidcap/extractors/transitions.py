"""Find cuts, fades and dissolves in small copies of a video's frames, and tell them from movement and flashes."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SIDE = 48  # of a sketch, which is a frame squashed into a square
CONTEXT = 4.0  # seconds; whether a transition is found depends on no frame that is further from it
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_BLOCK, _REACH = 8, 5  # pixels: the parts of a sketch that are followed, and how far each may move
_PADDED = np.arange(-_REACH, SIDE + _REACH).clip(0, SIDE - 1)
_FLAT = 4.0  # levels of 255, added to a frame's contrast so that the noise of a plain one counts for little
_FAINTEST = 10  # levels; a frame in which nothing stands out by more is blank
_BLACK = 16

_LEAST_CHANGE = 0.2  # of `unlikeness`, between two shots
_CUT_OVER_USUAL = 2.0  # how many times the unlikeness of the steps around it
_NEAR, _LONGEST_FLASH, _LONGEST_FADE = 0.45, 0.4, 3.0  # seconds
_HALF_DISSOLVES = (0.15, 0.25, 0.4, 0.6, 0.9, 1.4)  # seconds that are tried
_MOST_MISFIT, _MOST_DETAIL = 2.23, 0.9


class Transition(NamedTuple):
    """The frames from `first` up to `last` belong to neither shot, so a clean cut has none."""

    first: int
    middle: int  # the first frame that is more the new shot's than the old one's
    last: int
    kind: Literal["cut", "dissolve", "fade"]
    strength: float = 0  # of a cut


class Sketches:
    """A stretch of video, as (T, SIDE, SIDE, 3) uint8 at about `rate` frames a second."""

    def __init__(self, pixels: np.ndarray, rate: float) -> None:
        self._pixels, self._rate, self._count = pixels, rate, len(pixels)
        self._luma = np.empty((self._count, SIDE, SIDE), np.float32)
        self._colours = np.empty((self._count, 3, SIDE // _BLOCK, SIDE // _BLOCK), np.float32)
        bars = bars_in(pixels[::4].max(0))
        for at in range(0, self._count, 32):  # a few at a time stay in the processor's cache
            planes = planes_of(pixels[at : at + 32], bars)
            self._luma[at : at + 32] = luma_of(planes)
            self._colours[at : at + 32] = block_means(planes, _BLOCK)
        self.blank = (np.ptp(self._luma, (1, 2)) <= _FAINTEST) & (np.ptp(self._colours, (2, 3)).max(1) <= _FAINTEST)
        self._level = self._luma.mean((1, 2))
        self._luma -= self._level[:, None, None]
        self._contrast = np.abs(self._luma).mean((1, 2))
        self._known: dict[tuple[int, int], float] = {}

    def transitions(self) -> list[Transition]:
        """They may overlap. A fade out and a fade in are two."""
        flashes, jumps = np.zeros(self._count + 1, bool), list(self._jumps())
        for at in jumps:
            if not flashes[at] and (flash := self._flash_at(at)):
                flashes[flash[0] : flash[1] + 1] = True
        cuts = [Transition(at, at, at, "cut", self._unlikeness(at - 1, at)) for at in jumps if not flashes[at]]
        sudden, taken = [*cuts, *self._fades(flashes[:-1])], flashes.copy()
        for each in sudden:
            taken[each.first : each.last + 1] = True
        return [*sudden, *self._dissolves(taken)]

    def movement(self, frames: int) -> np.ndarray:
        """For each frame that has one so far before it, the most that any pixel has changed since."""
        change = self._luma[frames:] - self._luma[:-frames]
        lighter = self._level[frames:] - self._level[:-frames]
        return np.maximum(change.max((1, 2)) + lighter, -change.min((1, 2)) - lighter)

    def frames(self, seconds: float, least: int = 1) -> int:
        return max(least, round(seconds * self._rate))

    def _unlikeness(self, one: int, other: int) -> float:
        if (one, other) not in self._known:
            self._known[one, other] = unlikeness(self._pixels[[one, other]])
        return self._known[one, other]

    def _jumps(self) -> Iterator[int]:
        """Frames that are far less like the one before than their neighbours are. Rough steps pick those to try."""
        steps, near = np.zeros(self._count), self.frames(_NEAR, 3)
        rough = self._luma[:, ::2, ::2] / (self._contrast + _FLAT)[:, None, None]
        steps[1:] = np.abs(np.diff(rough, axis=0)).mean((1, 2))
        steps[1:] += 0.2 * np.abs(np.diff(self._colours, axis=0)).mean((1, 2, 3)) / (self._contrast[1:] + _FLAT)
        for at in np.flatnonzero(steps > _LEAST_CHANGE).tolist():
            sides = range(max(1, at - near), at), range(at + 1, min(self._count, at + 1 + near))
            whole = [side for side in sides if len(side) == near] or filter(None, sides)
            # The second largest step of each side, as the largest may be another cut.
            usual = [sorted(side, key=steps.__getitem__)[-2:][0] for side in whole]
            if usual and steps[at] < 1.2 * steps[usual].mean():
                continue
            if (jump := self._unlikeness(at - 1, at)) > _LEAST_CHANGE and jump > _CUT_OVER_USUAL * np.mean(
                [self._unlikeness(each - 1, each) for each in usual] or [0]
            ):
                yield at

    def _flash_at(self, jump: int) -> tuple[int, int] | None:
        """A few brighter or blank frames that start or end here, after which the picture is as it was."""
        for length in range(1, math.floor(_LONGEST_FLASH * self._rate) + 1):
            for first, last in ((jump, jump + length), (jump - length, jump)):
                if first < 1 or last >= self._count or self.blank[[first - 1, last]].sum() == 1:
                    continue
                levels, around = self._level[first:last], self._level[[first - 1, last]].max()
                if not ((levels > around + 3).all() or self.blank[first:last].all()):
                    continue
                # In fast action one shot changes as much as two differ, and only the brightness tells.
                most = min(self._usual_across(first - 1, last), 1.5 * _LEAST_CHANGE + (levels.max() - around) / 300)
                if self._unlikeness(first - 1, last) < max(_LEAST_CHANGE, most):
                    return first, last
        return None

    def _usual_across(self, one: int, other: int) -> float:
        """The most that two frames of one shot can be expected to differ, by the like gaps on either side."""
        gap = other - one
        starts = [start for start in (one - gap, other) if 0 <= start < self._count - gap]
        return 1.6 * min((self._unlikeness(at, at + gap) for at in starts), default=0)

    def _fades(self, flashes: np.ndarray) -> Iterator[Transition]:
        """The slopes of contrast that lead down to a blank or nearly blank frame, and up from it."""
        reach, spare = self.frames(1.0), self.frames(0.08)
        peaks = sliding_window_view(np.pad(self._contrast, reach, "edge"), reach + 1).max(1)
        faint = self._contrast < 0.2 * np.minimum(peaks[: self._count], peaks[reach:])
        for first, last in runs((self.blank | faint) & ~flashes):
            lowest = self._contrast[first:last] <= self._contrast[first:last].min() + 0.3
            bottom = (first + np.flatnonzero(lowest | self.blank[first:last])).tolist()
            if (top := self._climb(bottom[0], -1)) < bottom[0] - 1:
                yield Transition(max(0, top + 1 - spare), bottom[0], bottom[0] + 1, "fade")
            if (top := self._climb(bottom[-1], 1)) > bottom[-1] + 1:
                yield Transition(bottom[-1], bottom[-1], min(self._count, top + spare), "fade")

    def _climb(self, start: int, way: int) -> int:
        """The frame at which the contrast stops rising. It looks a little ahead, as frames may be repeated."""
        contrast, ahead, at = self._contrast, self.frames(0.12), start + way
        while 0 <= at + way < self._count and abs(at - start) < _LONGEST_FADE * self._rate:
            further = min(max(at + way * ahead, 0), self._count - 1)
            pace = min(contrast[at] * abs(further - at) / abs(at - start), 0.3 * contrast[at])
            if contrast[further] - contrast[at] <= 0.25 * pace:
                break
            this, following = self._luma[at].ravel(), self._luma[at + way].ravel()
            if contrast[at] > _FLAT and this @ following < 0.3 * np.linalg.norm(this) * np.linalg.norm(following):
                break  # at a cut
            at += way
        return at

    def _dissolves(self, taken: np.ndarray) -> Iterator[Transition]:
        """In a dissolve a frame is near the mean of an earlier and a later one, and has less contrast and detail.

        The weights of the misfit come from a logistic regression on dissolves between real clips, and on pans.
        """
        colours, details = self._colours.reshape(self._count, -1), _details(self._luma)
        detail, variance, found = details.mean((1, 2)), np.einsum("tij,tij->t", self._luma, self._luma) / SIDE**2, []
        for half in {half for each in _HALF_DISSOLVES if 2 * (half := self.frames(each, 2)) < self._count}:
            before, middle, after = slice(-2 * half), slice(half, -half), slice(2 * half, None)
            off = np.linalg.norm(colours[middle] - (colours[before] + colours[after]) / 2, axis=1)
            off /= np.linalg.norm(colours[after] - colours[before], axis=1) + 1
            dip, dull = (2 * each[middle] / (each[before] + each[after] + 1) for each in (detail, variance))
            misfits = off + 0.8 * dip + 1.25 * dull
            is_best = misfits <= sliding_window_view(np.pad(misfits, 2, "edge"), 5).min(1)
            for at in (half + np.flatnonzero(is_best & (misfits < _MOST_MISFIT) & (dip < _MOST_DETAIL))).tolist():
                if not taken[at - half + 1 : at + half + 1].any():
                    expected = _details((self._luma[at - half] + self._luma[at + half]) / 2)
                    unexpected = np.abs(np.log((details[at] + 5) / (expected + 5))).mean()
                    found.append((misfits[at - half] + 1.1 * unexpected, at, half))
        for misfit, at, half in sorted(found):
            is_free = misfit < _MOST_MISFIT and not taken[at - half + 1 : at + half + 1].any()
            if is_free and self._unlikeness(at - half, at + half) > 1.3 * _LEAST_CHANGE:
                first, last = self._extent(at, half, taken)
                taken[first : last + 1] = True
                yield Transition(first, (first + last) // 2, last, "dissolve")

    def _extent(self, at: int, half: int, taken: np.ndarray) -> tuple[int, int]:
        """Fit a ramp to the share of the new picture in each frame, and allow for its ends being faint."""
        reach = min(2 * half + self.frames(0.3), self.frames(CONTEXT / 2))
        low, high = max(0, at - reach), min(self._count - 1, at + reach)
        low += max(np.flatnonzero(taken[low:at]).tolist(), default=0)
        high = at + min(np.flatnonzero(taken[at + 1 : high + 1]).tolist(), default=high - at)
        colours = self._colours.reshape(self._count, -1)
        shares = colours[low : high + 1] @ (colours[at + half] - colours[at - half])
        ends = np.linspace(low, at - 1, 24).round(), np.linspace(at + 1, max(high, at + 1), 24).round()
        firsts, lasts = (each.ravel() for each in np.meshgrid(*ends))
        ramps = ((np.arange(low, high + 1) - firsts[:, None]) / (lasts - firsts)[:, None]).clip(0, 1)
        ramps -= ramps.mean(1, keepdims=True)
        best = np.argmax(ramps @ shares / np.linalg.norm(ramps, axis=1))
        first, last = int(firsts[best]), int(lasts[best])
        spare = max(self.frames(0.12), min(half - (last - first) // 2, (last - first) // 2), (last - first) // 6)
        return max(low + 1, first + 1 - spare), min(high, last + spare)


def unlikeness(pair: np.ndarray) -> float:
    """What neither movement nor a change of light explains between two sketches, as a share of their contrast."""
    planes = planes_of(pair, bars_in(np.maximum(*pair)))
    luma = luma_of(planes)
    centred = luma - luma.mean((1, 2), keepdims=True)
    contrast = np.abs(centred).mean((1, 2), keepdims=True) + _FLAT
    before, after = centred / contrast
    moved = np.subtract(sliding_window_view(before[_PADDED][:, _PADDED], (SIDE, SIDE)), after, order="C")
    errors = block_means(np.abs(moved, out=moved), _BLOCK).min((0, 1))
    errors = np.minimum(errors, 2 * block_means(np.abs(luma[0] - luma[1]), _BLOCK) / contrast.mean())
    shift = block_means(planes[0] - planes[1], _BLOCK)
    errors += (0.5 * np.abs(shift - shift.mean(0)).mean(0) + 0.03 * abs(shift.mean())) / contrast.mean()
    # The worst parts are left out: a caption that appears, or one thing that moves fast, is no cut.
    return float(np.sort(errors, None)[: -errors.size // 4].mean())


def planes_of(sketches: np.ndarray, bars: tuple[int, int]) -> np.ndarray:
    """What lies inside the bars, as (T, 3, SIDE, SIDE) floats."""
    planes = sketches.transpose(0, 3, 1, 2)
    for axis, bar in zip((2, 3), bars, strict=True):
        if bar:
            planes = planes.take(bar + np.arange(SIDE) * (SIDE - 2 * bar) // SIDE, axis)
    return planes.astype(np.float32, order="C")


def luma_of(planes: np.ndarray) -> np.ndarray:
    return (_LUMA @ planes.reshape(len(planes), 3, -1)).reshape(-1, SIDE, SIDE)


def runs(flags: np.ndarray) -> list[tuple[int, int]]:
    """Where each run of true flags starts, and the place after its end."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def block_means(planes: np.ndarray, side: int) -> np.ndarray:
    """Over the last two axes, each of SIDE. Two products take a tenth of the time of a mean."""
    pool = _pool(side)
    return pool.T @ (planes.reshape(-1, SIDE) @ pool).reshape(*planes.shape[:-1], -1)


@cache
def _pool(side: int) -> np.ndarray:
    return np.repeat(np.eye(SIDE // side, dtype=np.float32) / side, side, 0)


def bars_in(sketch: np.ndarray) -> tuple[int, int]:
    """How many rows, and columns, black bars take at each side. They are alike in all shots, and hide a white fade."""
    lit = sketch.reshape(-1, 3).dot(_LUMA).reshape(SIDE, SIDE) > _BLACK
    rows, columns = (int(min(each.argmax(), each[::-1].argmax(), SIDE // 3)) for each in (lit.any(1), lit.any(0)))
    return rows + bool(rows), columns + bool(columns)  # the line beside a bar is partly black


def _details(luma: np.ndarray) -> np.ndarray:
    """In each of 4 by 4 parts, the mean squared difference of pixels two apart. For neighbours, it flickers."""
    squares = np.zeros_like(luma)
    squares[..., 2:] = np.square(luma[..., 2:] - luma[..., :-2])
    squares[..., 2:, :] += np.square(luma[..., 2:, :] - luma[..., :-2, :])
    return block_means(squares, SIDE // 4)
