"""Choose which of a clip's frames to show a model, by what is in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

_SKETCH = (160, 160)
_FAINTEST = 10  # levels of 255; a picture in which nothing stands out by more is blank
# A frame is passed over if it has less than this share of what the clip's best frame has.
_LEAST_ENTROPY, _LEAST_SHARPNESS = 0.7, 0.35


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
