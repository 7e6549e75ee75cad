"""The text tower of SigLIP or SigLIP 2, whose vectors can be compared with those of its image tower."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoTokenizer, SiglipModel

from vidcap.pretrained.hub import pretrained, whole_model

_BATCH = 32


class TextEncoder:
    """`scale * cosine + bias` is the model's log-odds that a text describes an image."""

    def __init__(self, name: str, device: torch.device) -> None:
        self._tokenizer = pretrained(AutoTokenizer, name)
        whole = whole_model(SiglipModel, name, dtype=torch.float32)  # mapped, so the image tower is never read
        self._tower = whole.text_model.to(device)
        self._device, self._length = device, whole.config.text_config.max_position_embeddings
        self.scale, self.bias = whole.logit_scale.exp().item(), whole.logit_bias.item()

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, width) unit vectors. As in training, each text is in lower case and padded to 64 tokens, unmasked."""
        parts = []
        for at in range(0, len(texts), _BATCH):
            batch = [text.lower() for text in texts[at : at + _BATCH]]
            tokens = self._tokenizer(
                batch, padding="max_length", max_length=self._length, truncation=True, return_tensors="pt"
            )
            pooled = self._tower(input_ids=tokens["input_ids"].to(self._device)).pooler_output
            parts.append(torch.nn.functional.normalize(pooled, dim=-1).cpu().numpy())
        return np.concatenate(parts)
