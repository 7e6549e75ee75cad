"""Choose a runtime for SigLIP's text tower, and keep its ONNX export in the working folder."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from vidcap.extractors.text_tower import TextTower, export_text_tower
from vidcap.files import key_of
from vidcap.media.identity import stamp_of
from vidcap.pipeline.features import exports
from vidcap.pretrained.downloads import weight_files
from vidcap.pretrained.lock import LOADING
from vidcap.pretrained.word_table import WordTable
from vidcap.workspace.workdir import Workdir

log = logging.getLogger(__name__)


def load_text_tower(name: str, workdir: Workdir) -> Callable[[Sequence[str]], np.ndarray]:
    """From texts to unit vectors, on the CPU. With an earlier export, this imports no torch."""
    if model := exports.stored(_record(name, workdir)):
        return TextTower(WordTable(name), model)
    log.info("Preparing %s to read text. This is done once for a working folder.", name)
    with LOADING:
        from vidcap.devices import choose_device
        from vidcap.pretrained.text_encoder import TextEncoder

        encoder = TextEncoder(name, choose_device("cpu"))
        tower, refusal = exports.attempt(_record(name, workdir), lambda: export_text_tower(name, encoder))
    if refusal:
        log.warning("%s reads text on PyTorch, as the faster ONNX Runtime cannot run it (%s).", name, refusal)
    return tower or encoder


def _record(name: str, workdir: Workdir) -> Path:
    """It changes with the model's files, so also once they have been downloaded."""
    files = [stamp_of(path) for file in weight_files(name) for path in (file, *sorted(file.parent.glob("tokenizer*")))]
    return workdir.backbones / f"{key_of(name, 'text', files, exports.FORMAT)}.json"
