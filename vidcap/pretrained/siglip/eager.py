"""The text tower of SigLIP or SigLIP 2 in torch: for a GPU, and as what its export is made from and checked against."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.models.video import R3D_18_Weights
from transformers import AutoTokenizer, SiglipModel

from vidcap.errors import VidcapError
from vidcap.pretrained.siglip.exported import TOKENIZERS, Facts, TextTower, tokenizer_in
from vidcap.pretrained.siglip.graphs import text_graph
from vidcap.runtime.downloads import download, folder_with, model_file, weight_files
from vidcap.runtime.exports import NotExportable, check_close, write_facts
from vidcap.runtime.graphs import save_graphs
from vidcap.runtime.hub import pretrained, whole_model

_BATCH = 32
_CHECKED_ON = ("cat", "a dog, on the beach!", "a red square " * 30, "zoë's café: 猫が走る 🐈 3.5")
_MOST_ERROR = 0.1  # of a unit vector


class TextEncoder:
    def __init__(self, name: str, device: torch.device) -> None:
        self._name, self._device, self._tokenizer = name, device, pretrained(AutoTokenizer, name)
        whole = whole_model(SiglipModel, name, dtype=torch.float32)  # mapped, so the image tower is never read
        self._tower, self._length = whole.text_model.to(device), whole.config.text_config.max_position_embeddings

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, width) unit vectors."""
        batches = (self._tokens(texts[at : at + _BATCH]).to(self._device) for at in range(0, len(texts), _BATCH))
        pooled = torch.cat([self._tower(input_ids=tokens).pooler_output for tokens in batches])
        return torch.nn.functional.normalize(pooled).cpu().numpy()

    def export(self, folder: Path) -> list[Path]:
        write_facts(folder, self._copy_tokenizer(folder))
        save_graphs(folder, {"text": text_graph(self._tower)}, int8=True)
        np.save(folder / "words.npy", self._tower.embeddings.token_embedding.weight.detach().half().numpy())
        check_close(TextTower(folder)(_CHECKED_ON), self(_CHECKED_ON), _MOST_ERROR, "vectors")
        return weight_files(self._name)

    def _tokens(self, texts: Sequence[str]) -> Any:
        """As in training, each text is in lower case and padded to 64 tokens, unmasked."""
        sizing = {"padding": "max_length", "max_length": self._length, "truncation": True}
        return self._tokenizer([text.lower() for text in texts], **sizing, return_tensors="pt")["input_ids"]

    def _copy_tokenizer(self, folder: Path) -> Facts:
        """The first of the model's files that gives transformers' tokens."""
        try:
            folder_with(self._name, TOKENIZERS, None)
        except FileNotFoundError:  # transformers fetches only the one that it reads
            with suppress(VidcapError):
                download(self._name, None, weights=False)
        for name in TOKENIZERS:
            file, facts = model_file(self._name, name), Facts(name, self._length, self._tokenizer.pad_token_id)
            if file and [*map(tokenizer_in(file, facts), _CHECKED_ON)] == self._tokens(_CHECKED_ON).tolist():
                shutil.copyfile(file, folder / name)
                return facts
        raise NotExportable("its tokenizer works only in transformers")


def kinetics_labels() -> list[str]:
    """As torchvision lists them, less what it adds in brackets."""
    return [label.partition(" (")[0] for label in R3D_18_Weights.KINETICS400_V1.meta["categories"]]
