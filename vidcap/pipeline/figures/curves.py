"""Scores and losses as lines: one run's, or a sweep's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from vidcap.pipeline.figures import figure
from vidcap.text.metrics import METRICS

History = Sequence[Mapping[str, float]]


def draw_curves(history: History, title: str, path: Path) -> None:
    """A panel for each loss term and any reward, and one for the validation scores."""
    names = dict.fromkeys(name for epoch in history for name in epoch)
    terms = [name for name in names if name.endswith(("_loss", "reward")) and not name.startswith("val_")]
    epochs = [epoch["epoch"] for epoch in history]
    with figure(path, 3.2 * (len(terms) + 1), 3.2) as drawing:
        drawing.suptitle(title)
        *panels, scores = drawing.subplots(1, len(terms) + 1)
        for panel, term in zip(panels, terms, strict=True):
            for name, label in ((term, "training"), (f"val_{term}", "validation")):
                if name in names:
                    panel.plot(epochs, [epoch.get(name, np.nan) for epoch in history], ".-", label=label)
            _label(panel, "epoch", term.replace("_", " "))
        for name in ("cider", "bleu4", "rouge_l"):
            scores.plot(epochs, [epoch[f"val_{name}"] for epoch in history], ".-", label=METRICS[name])
        _label(scores, "epoch", "validation scores")
        panels[0].legend()
        scores.legend()


def draw_sweep(groups: Mapping[str, Sequence[History]], setting: tuple[str, list[float]] | None, path: Path) -> None:
    """Validation curves, as the mean and range of each group's runs.

    With a `setting` (its name, and each group's value), also the best score against it, as in SibNet's Fig. 7.
    """
    with figure(path, 13 if setting else 10, 3.8) as drawing:
        panels = drawing.subplots(1, 3 if setting else 2)
        for panel, name, title in zip(
            panels, ("val_decoder_loss", "val_cider"), ("validation loss", "validation CIDEr"), strict=False
        ):
            for number, histories in enumerate(groups.values()):
                epochs = np.arange(1, min(map(len, histories)) + 1)
                values = np.array([[epoch[name] for epoch in history[: len(epochs)]] for history in histories])
                (line,) = panel.plot(epochs, values.mean(0), marker=".", linestyle=("-", "--", ":")[number // 10 % 3])
                panel.fill_between(
                    epochs, values.min(0), values.max(0), color=line.get_color(), alpha=0.15, linewidth=0
                )
            _label(panel, "epoch", title)
        drawing.legend(panels[0].lines, list(groups), loc="outside right center")
        if setting:
            bests = [[max(epoch["val_cider"] for epoch in history) for history in runs] for runs in groups.values()]
            points = sorted(zip(setting[1], bests, strict=True))
            panels[2].plot([x for x, _ in points], [np.mean(ys) for _, ys in points], "o-", color="black")
            panels[2].plot([x for x, ys in points for _ in ys], [y for _, ys in points for y in ys], ".", color="grey")
            _label(panels[2], setting[0], "best validation CIDEr", whole=all(isinstance(x, int) for x in setting[1]))


def _label(panel: Axes, across: str, title: str, whole: bool = True) -> None:
    panel.set(xlabel=across, title=title)
    if whole:
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, nbins=8))
    panel.grid(alpha=0.25)
