"""t-SNE maps of embeddings (SibNet's Fig. 8, MTLE's Fig. 3)."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from sklearn.manifold import TSNE

from vidcap.errors import VidcapError
from vidcap.pipeline.figures import figure

_MOST_LABELS = 20


def draw_map(vectors: np.ndarray, labels: Sequence[str], title: str, path: Path) -> None:
    """A point for each vector (N, width). The commonest labels each get a colour and a marker."""
    if len(vectors) < 4:
        raise VidcapError(f"A map needs at least 4 points, and there are {len(vectors)}.")
    with figure(path, 10, 6.5) as drawing:
        points = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), metric="cosine", random_state=0).fit_transform(
            vectors
        )
        x, y = points.T
        named = sorted((label for label, _ in Counter(labels).most_common(_MOST_LABELS)), key=lambda n: (n.zfill(9), n))
        panel, marks, every = drawing.subplots(), {}, np.array(labels)
        for number, label in enumerate(named):
            colour = matplotlib.colormaps["tab10"](number % 10)
            marks[label] = panel.scatter(
                x[every == label],
                y[every == label],
                s=24,
                color=colour,
                marker="o^"[number // 10],
                alpha=0.85,
                linewidths=0,
            )
        if (rest := ~np.isin(every, named)).any():
            marks["(others)"] = panel.scatter(x[rest], y[rest], s=10, color="lightgrey", zorder=0)
        panel.set_title(title)
        panel.set_axis_off()
        drawing.legend(list(marks.values()), list(marks), loc="outside right center")
