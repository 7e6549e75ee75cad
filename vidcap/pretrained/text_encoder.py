"""The text tower of SigLIP or SigLIP 2, whose vectors can be compared with those of its image tower."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoTokenizer, SiglipModel

from vidcap.pretrained.hub import pretrained, whole_model

_BATCH = 32


def is_siglip(name: str) -> bool:
    """SigLIP 2 counts, at a fixed image size."""
    return pretrained(AutoConfig, name).model_type == "siglip"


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
            parts.append(nn.functional.normalize(pooled, dim=-1).cpu().numpy())
        return np.concatenate(parts)

    def layers(self) -> nn.Module:
        """The tower without its table of words, which is most of its size: (1, 64, width) -> (1, width)."""
        return _Layers(self._tower).eval()


class _Layers(nn.Module):
    def __init__(self, tower: Any) -> None:
        super().__init__()
        self.places, self.encoder = tower.embeddings.position_embedding, tower.encoder
        self.norm, self.head = tower.final_layer_norm, tower.head

    def forward(self, words: Tensor) -> Tensor:
        return self.head(self.norm(self.encoder(inputs_embeds=words + self.places.weight).last_hidden_state[:, -1]))
