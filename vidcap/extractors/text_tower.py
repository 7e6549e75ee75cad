"""Run SigLIP's text tower in 8 bits with ONNX Runtime. Only exporting it needs torch."""

import io
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from vidcap.errors import brief
from vidcap.pretrained.onnx_session import session_of
from vidcap.pretrained.word_table import WordTable

if TYPE_CHECKING:
    from vidcap.pretrained.text_encoder import TextEncoder

_CHECKED_ON = ("A dog, on the beach!", "a red square " * 30)  # padded and cut
_MOST_ERROR = 0.1  # of a unit vector


class TextTower:
    def __init__(self, words: WordTable, model: bytes) -> None:
        self._words, self._session = words, session_of(model)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, width) unit vectors."""
        vectors = np.concatenate([self._session.run(None, {"words": self._words(text)})[0] for text in texts])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def export_text_tower(name: str, encoder: "TextEncoder") -> tuple[bytes, TextTower]:
    """The model, and the tower in which it was checked against `encoder`, tokenizer and all."""
    import torch

    from vidcap.extractors.export import NotExportable
    from vidcap.extractors.quantise import quantised

    file = io.BytesIO()
    try:
        words = WordTable(name)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            example = (torch.from_numpy(words("a cat")),)
            torch.onnx.export(encoder.layers(), example, file, input_names=["words"], opset_version=20, dynamo=False)  # type: ignore[arg-type]
        model = quantised(file.getvalue())
        tower = TextTower(words, model)
        error = np.linalg.norm(tower(_CHECKED_ON) - encoder(_CHECKED_ON), axis=1).max()
    except Exception as cause:  # the tokenizer, the exporter and the runtime each raise their own kinds
        raise NotExportable(brief(cause)) from cause
    if not error <= _MOST_ERROR:
        raise NotExportable(f"the export's vectors are off by {error:.1%}")
    return model, tower
