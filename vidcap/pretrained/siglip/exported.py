"""Run SigLIP's text tower in 8 bits on ONNX Runtime. Only preparing it needs torch."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from vidcap.cores import usable_cores
from vidcap.runtime.devices import choose_device, is_cpu
from vidcap.runtime.downloads import version_of, weight_files
from vidcap.runtime.exports import Exports, NotExportable, read_facts, warn_of_torch
from vidcap.runtime.session import session_of

TextVectors = Callable[[Sequence[str]], np.ndarray]  # (texts, width) unit vectors
# SigLIP 2 has both, and the first loads in a ninth of the time.
TOKENIZERS = ("tokenizer.model", "tokenizer.json")


@dataclass(frozen=True)
class Facts:
    tokenizer: str  # its file's name
    length: int
    pad: int


class TextTower:
    """Only the rows of the table of words that a text needs are read: SigLIP 2 has 256,000."""

    def __init__(self, folder: Path) -> None:
        facts = read_facts(folder, Facts)
        assert facts
        self._tokens = tokenizer_in(folder / facts.tokenizer, facts)
        self._words = np.load(folder / "words.npy", mmap_mode="r")
        self._session = session_of(folder / "text.onnx", optimise=False)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        with ThreadPoolExecutor(usable_cores()) as threads:
            vectors = np.concatenate(list(threads.map(self._vector, texts)))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _vector(self, text: str) -> np.ndarray:
        return self._session.run(None, {"words": self._words[self._tokens(text.lower())][None].astype(np.float32)})[0]


def tokenizer_in(file: Path, facts: Facts) -> Callable[[str], list[int]]:
    """It cuts or pads each text to the tower's length."""
    if file.suffix == ".model":
        pieces = SentencePieceProcessor(model_proto=file.read_bytes())
        return lambda text: [*pieces.encode(text)[: facts.length - 1], pieces.eos_id(), *[facts.pad] * facts.length][
            : facts.length
        ]
    tokenizer = Tokenizer.from_buffer(file.read_bytes())
    tokenizer.enable_truncation(facts.length)
    tokenizer.enable_padding(length=facts.length, pad_id=facts.pad)
    return lambda text: tokenizer.encode(text).ids


def load_text_tower(name: str, device: str, exports: Exports) -> TextVectors:
    def make(folder: Path) -> list[Path]:
        return _in_torch(name, "cpu").export(folder)

    if is_cpu(device):
        try:
            return TextTower(exports.prepared(name, "text tower in 8 bits", version_of(name), make))
        except NotExportable as refusal:
            warn_of_torch(name, refusal)
    return _in_torch(name, device)


def load_actions(name: str, texts: TextVectors, exports: Exports) -> dict[str, np.ndarray]:
    """The vector of each of the 400 labels of Kinetics (Kay et al., 2017). They take seconds, and so are kept."""

    def make(folder: Path) -> list[Path]:
        from vidcap.pretrained.siglip.eager import kinetics_labels  # slow to import

        labels = kinetics_labels()
        np.savez(folder / "actions.npz", labels=labels, vectors=texts(as_photos(labels)))
        return weight_files(name)

    with np.load(exports.prepared(name, "names of actions", version_of(name), make) / "actions.npz") as stored:
        return dict(zip(stored["labels"].tolist(), stored["vectors"], strict=True))


def as_photos(words: Sequence[str]) -> list[str]:
    return [f"this is a photo of {word}." for word in words]


def _in_torch(name: str, device: str) -> Any:
    from vidcap.pretrained.siglip.eager import TextEncoder  # slow to import

    return TextEncoder(name, choose_device(device))
