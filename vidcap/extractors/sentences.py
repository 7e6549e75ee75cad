"""Sentence embeddings from a pretrained text encoder. All use of transformers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging as transformers_logging

from vidcap.errors import VidcapError, brief


class SentenceEncoder:
    def __init__(self, name: str, device: torch.device) -> None:
        transformers_logging.set_verbosity_error()
        transformers_logging.disable_progress_bar()
        for offline in (True, False):  # a model already on disk is used without asking the network
            options: dict[str, Any] = {"local_files_only": offline, "trust_remote_code": False}
            try:
                self._tokenizer = AutoTokenizer.from_pretrained(name, **options)
                self._model = AutoModel.from_pretrained(name, use_safetensors=True, **options).eval().to(device)
                return
            except Exception as error:  # the hub client, its HTTP library and transformers each raise their own kinds
                cause = brief(error)
        raise VidcapError(
            f"{name}: the sentence encoder could not be loaded ({cause}). Download it into a folder, "
            "and pass `--set mtle.sentence_encoder=FOLDER`."
        )

    @torch.inference_mode()
    def __call__(self, sentences: Sequence[str]) -> np.ndarray:
        """(sentences, width) unit vectors: the mean of each sentence's token states."""
        order = np.argsort([len(text) for text in sentences], kind="stable")  # less padding
        parts = []
        for at in range(0, len(order), 64):
            texts = [sentences[number] for number in order[at : at + 64]]
            tokens = self._tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(self._model.device)
            states = self._model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
            parts.append(torch.nn.functional.normalize(states.sum(1), dim=-1).cpu().numpy())
        return np.concatenate(parts)[np.argsort(order)]
