"""Report each epoch: on stderr, in the run's log and curves, and optionally to TensorBoard."""

import logging
from collections.abc import Sequence
from importlib.util import find_spec

from vidcap.errors import VidcapError
from vidcap.pipeline.figures.curves import draw_curves
from vidcap.workspace.runs import Run

log = logging.getLogger(__name__)
History = Sequence[dict[str, float]]


class Logbook:
    def __init__(self, run: Run, tensorboard: bool) -> None:
        if tensorboard and find_spec("tensorboard") is None:
            raise VidcapError("train.tensorboard needs TensorBoard. Run `pip install tensorboard`.")
        self._run, self._tensorboard = run, tensorboard
        self._curves = run.folder / "curves.png"

    def add(self, history: History, epochs: int) -> None:
        epoch = history[-1]
        self._write(history)
        log.info(
            "Epoch %d/%d: loss %.2f, CIDEr %.1f, BLEU-4 %.1f, %.0f s%s",
            *(epoch["epoch"], epochs, epoch["loss"], epoch["val_cider"], epoch["val_bleu4"], epoch["seconds"]),
            " (best)" if epoch["best"] else "",
        )
        if self._tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            with SummaryWriter(str(self._run.folder / "tensorboard")) as writer:
                for name, value in epoch.items():
                    writer.add_scalar(name, value, epoch["epoch"])

    def mend(self, history: History) -> None:
        """Catch up with the last checkpoint, which is written first."""
        if self._run.history() != list(history) or not self._curves.exists():
            self._write(history)

    def _write(self, history: History) -> None:
        draw_curves(history, self._run.name, self._curves)
        self._run.write_history(history)
