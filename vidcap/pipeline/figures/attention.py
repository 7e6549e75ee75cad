"""A clip's frames, over the attention that each word of its caption gave them."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vidcap.pipeline.figures import figure


def draw_attention(
    images: Sequence[np.ndarray],
    times: Sequence[float],
    words: Sequence[str],
    weights: np.ndarray,
    title: str,
    path: Path,
) -> None:
    """`weights` is (words, images)."""
    columns, (height, width) = len(images), images[0].shape[:2]
    strip, rows = 1.3 * min(height / width, 2), 0.3 * len(words)
    with figure(path, max(6, 2 + 1.3 * columns), 1.1 + strip + rows) as drawing:
        drawing.suptitle(textwrap.fill(title, 16 * max(4, columns)))
        top, bottom = drawing.subplots(2, 1, sharex=True, height_ratios=[strip, rows])
        for column, image in enumerate(images):
            top.imshow(image, extent=(column - 0.49, column + 0.49, 0, 1), aspect=height / width)
        top.set_anchor("S")
        top.set_axis_off()
        heat = bottom.imshow(weights, aspect="auto", cmap="Blues", vmin=0)
        bottom.set_xticks(range(columns), [f"{time:.1f} s" for time in times])
        bottom.set_yticks(range(len(words)), words)
        drawing.colorbar(heat, ax=[top, bottom], label="attention", shrink=0.8, pad=0.01)
