"""Choose which of a clip's frames to show a model, and which part of them, by what is in them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

_SKETCH = (160, 160)
_FAINTEST = 10  # levels of 255; a picture in which nothing stands out by more is blank
# A frame is passed over if it has less than this share of what the clip's best frame has.
_LEAST_ENTROPY, _LEAST_SHARPNESS = 0.7, 0.35
_BAR = 24  # levels; a black bar has none higher
_DIM, _BRIGHT = 45, 150  # median levels


@dataclass(frozen=True)
class _Measures:
    blank: bool
    entropy: float  # of its colours: low for a title card, or in a fade
    sharpness: float  # fine detail for its contrast
    colours: np.ndarray  # a histogram

    @classmethod
    def of(cls, frame: np.ndarray) -> "_Measures":
        sketch = Image.fromarray(frame).resize(_SKETCH, Image.Resampling.BOX)
        smooth, grey = np.asarray(sketch.reduce(4), float), np.asarray(sketch.convert("L"), float)
        bins = (np.asarray(sketch) // 16).reshape(-1, 3) @ [256, 16, 1]
        colours = np.bincount(bins, minlength=16**3) / len(bins)
        shares = colours[colours > 0]
        detail = np.diff(grey, 2, axis=0).std() + np.diff(grey, 2, axis=1).std()
        return cls(
            bool(np.abs(smooth - np.median(smooth, (0, 1))).max() <= _FAINTEST),
            float(-shares @ np.log2(shares)),
            float(detail / (grey.std() + 1)),
            colours,
        )


def without_bars(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Crop the black bars that all the frames have on two opposite sides. Other black edges are the picture's own."""
    if len({frame.shape for frame in frames}) != 1:
        return list(frames)
    brightest = functools.reduce(np.maximum, frames).max(2)
    lit = brightest > min(_BAR, brightest.max() // 4)
    rows, columns = between_bars(lit.mean(1)), between_bars(lit.mean(0))
    return [np.ascontiguousarray(frame[rows, columns]) for frame in frames]


def between_bars(shares: np.ndarray) -> slice:
    """From the share of each line that is lit. A bar may hold writing, but it ends sharply, as the dark does not."""
    if len(lit := np.flatnonzero(shares > 0.5)) < len(shares) / 4:
        return slice(None)
    before, after = shares[: lit[0]][::-1], shares[lit[-1] + 1 :]
    if min(len(before), len(after)) < 3 or abs(len(before) - len(after)) > len(shares) / 20:
        return slice(None)
    are_bars = max(before[2], after[2]) < 0.3 and np.median([*before, *after]) < 0.02
    return slice(lit[0], lit[-1] + 1) if are_bars else slice(None)


def light_of(frames: Sequence[np.ndarray]) -> str | None:
    """Either "dim" or "bright", if every frame is."""
    levels = [np.median(np.asarray(Image.fromarray(frame).convert("L"))) for frame in frames]
    return "dim" if max(levels) < _DIM else "bright" if min(levels) > _BRIGHT else None


def keyframes(frames: Sequence[np.ndarray], most: int) -> list[int]:
    """The numbers of up to `most`, in order: the most typical of each stretch of the clip. None if it is blank.

    Blank frames are never chosen, and dark, blurred and title frames only if there are no others.
    """
    measures = [_Measures.of(frame) for frame in frames]
    kept = [number for number, each in enumerate(measures) if not each.blank]
    if not kept:
        return []
    richest = max(measures[number].entropy for number in kept)
    kept = [number for number in kept if measures[number].entropy >= _LEAST_ENTROPY * richest]
    sharpest = max(measures[number].sharpness for number in kept)
    kept = [number for number in kept if measures[number].sharpness >= _LEAST_SHARPNESS * sharpest]
    return [_typical(stretch.tolist(), measures) for stretch in np.array_split(kept, min(most, len(kept)))]


def _typical(numbers: list[int], measures: list[_Measures]) -> int:
    """The one whose colours are most like the others', favouring one with more in it."""
    colours = np.sqrt([measures[number].colours for number in numbers])
    likeness = (colours @ colours.T).mean(1)
    return numbers[int(np.argmax(likeness * [measures[number].entropy ** 0.5 for number in numbers]))]
