"""Measure what makes footage unfit to train on: black bars, blur, and likeness to other footage."""

from collections.abc import Hashable
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from vidcap.extractors.keyframes import between_bars
from vidcap.extractors.transitions import SIDE, bars_in

THUMB_RATE = 8  # a second
_THUMB_SIDE = 12
THUMB = _THUMB_SIDE**2 + 2  # bytes: the levels of its parts, and the tint of the whole
LEAST_SHARPNESS = 0.12
_BLACK, _NOISY_BLACK = 6, 20  # levels of 255
_SLACK = 0.01  # of a side, by which two measures of one bar may differ
_LEAST_LIKENESS, _MOST_TINT = 0.98, 10
_LEAST_SHARED = 1 / 3  # of a near-duplicate
_RIVALS = 8  # how many of the likeliest clips a new one is compared with in full


def measure(look: np.ndarray) -> tuple[float, ...]:
    """A picture's sharpness, its black margins, and its bars. Each of those is top, bottom, left and right."""
    grey = np.asarray(Image.fromarray(look).convert("L"))
    margins, bars, window = [], [], []
    for axis, length in ((1, len(look)), (0, look.shape[1])):
        some = grey[:, ::4] if axis else grey[::4]
        shares = [(some > level).mean(axis, np.float32) for level in (_BLACK, _NOISY_BLACK)]
        lines = np.flatnonzero(shares[1] > 0.02)
        margins += [lines[0] / length, 1 - (lines[-1] + 1) / length] if len(lines) else [1, 1]
        found = next((each for each in map(between_bars, shares) if each.start), None) or _off_centre(shares[0])
        # The line beside a bar is partly black.
        bars += [(found.start + 1) / length, 1 - (found.stop - 1) / length] if found else [0, 0]
        window.append(slice(found.start + 2, found.stop - 2) if found else slice(2, -2))
    return _sharpness(grey[tuple(window)]), *margins, *bars


def _off_centre(shares: np.ndarray) -> slice | None:
    """Bars of two widths count only if they are wholly black, and end in a straight edge."""
    lit = np.flatnonzero(shares > 0.02).tolist()
    if len(lit) < max(5, len(shares) / 4) or min(lit[0], len(shares) - 1 - lit[-1]) < 3:
        return None
    return slice(lit[0] + 1, lit[-1]) if min(shares[lit[2]], shares[lit[-3]]) > 0.8 else None


def _sharpness(levels: np.ndarray) -> float:
    """How sudden the plainest edges are for their height, so that neither dimness nor a soft background counts."""
    if min(levels.shape) < 12:
        return 1
    wide = levels.astype(np.int16)
    ratios = []
    for lines in (wide[::3], wide.T[::3]):
        bend, rise = np.abs(np.diff(lines, 2)), np.abs(lines[:, 8:] - lines[:, :-8])
        ratios.append((_near_top(bend) - 1.5) / (_near_top(rise) + 1))
    return float(np.mean(ratios))


def _near_top(values: np.ndarray) -> int:
    """The value that one in 300 passes."""
    return int(np.searchsorted(np.bincount(values.ravel()).cumsum(), values.size * 299 / 300))


def bars_of(own: np.ndarray, usual: np.ndarray) -> list[float]:
    """A shot's bars, from the measures of its own looks. A dark one may hide them, and then has the video's `usual`."""
    found: list[float] = []
    for sides in (slice(0, 2), slice(2, 4)):
        margins, bars = own[:, 1:5][:, sides], own[:, 5:][:, sides]
        fitting = (
            each
            for each in (usual_bars(own)[sides], usual[sides])
            if each.any() and ((margins > each - _SLACK) | (abs(bars - each) < _SLACK)).all(1).mean() >= 0.75
        )
        found += next(fitting, np.zeros(2)).tolist()
    return found


def usual_bars(measures: np.ndarray) -> np.ndarray:
    """Across and down, those of the middling look among all that show any."""
    pairs = (bars[bars.any(1)] for bars in (measures[:, 5:7], measures[:, 7:9]))
    return np.concatenate([each[each.sum(1).argsort()[len(each) // 2]] if len(each) else [0, 0] for each in pairs])


def thumb(sketch: np.ndarray) -> bytes:
    rows, columns = bars_in(sketch)
    inside = columns, rows, SIDE - columns, SIDE - rows
    small = Image.fromarray(sketch).resize((_THUMB_SIDE, _THUMB_SIDE), Image.Resampling.BOX, inside).convert("YCbCr")
    return small.getchannel(0).tobytes() + small.reduce(_THUMB_SIDE).tobytes()[1:]


class Seen:
    """Clips, as (T, THUMB) uint8, among which a near-duplicate is looked for."""

    def __init__(self) -> None:
        self._clips: list[tuple[str, Hashable, np.ndarray]] = []
        self._means = np.zeros((64, THUMB - 2), np.float32)

    def add(self, name: str, shot: Hashable, thumbs: np.ndarray) -> None:
        if len(self._clips) == len(self._means):
            self._means = np.concatenate([self._means, self._means])
        self._means[len(self._clips)] = _pattern(thumbs.mean(0))
        self._clips.append((name, shot, thumbs))

    def like(self, shot: Hashable, thumbs: np.ndarray) -> str | None:
        """The name of a clip, if those of other shots show much of this one, in whatever order and at any offset."""
        nearest = np.argsort(self._means[: len(self._clips)] @ -_pattern(thumbs.mean(0)))
        rivals = islice((self._clips[at] for at in nearest if self._clips[at][1] != shot), _RIVALS)
        own, shown = _smoothed(thumbs), {}
        for name, _, other in rivals:
            theirs = _smoothed(other)
            tints = np.abs(own[:, None, -2:] - theirs[:, -2:]).max(2)
            shown[name] = ((_pattern(own) @ _pattern(theirs).T > _LEAST_LIKENESS) & (tints < _MOST_TINT)).any(1)
        if not shown or np.any(list(shown.values()), 0).mean() < _LEAST_SHARED:
            return None
        return max(shown, key=lambda name: shown[name].sum())


def _smoothed(thumbs: np.ndarray) -> np.ndarray:
    """Over half a second, so that it matters little where the samples fell."""
    return sliding_window_view(thumbs, min(len(thumbs), THUMB_RATE // 2), 0).mean(-1, dtype=np.float32)


def _pattern(thumbs: np.ndarray) -> np.ndarray:
    """Unit vectors that brightness and contrast do not change."""
    centred = thumbs[..., :-2] - thumbs[..., :-2].mean(-1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-3)
