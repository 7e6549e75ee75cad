"""A backbone as one torch module, from bytes to features, whichever library it came from."""

import hashlib
from pathlib import Path

import torch
from torch import Tensor, nn

from vidcap.configs.recipe import Preprocessing


class Network(nn.Module):
    """Normalising is part of it, so that only bytes travel to a GPU and an export is complete in itself."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, body: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.name, self.body, self.preprocessing, self.digest = name, body, preprocessing, _digest(body)
        self.register_buffer("mean", 255 * torch.tensor(preprocessing.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(preprocessing.std).view(3, 1, 1))
        self.layout = torch.contiguous_format
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        images = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        return self.body(images.contiguous(memory_format=self.layout))


def load_network(name: str, weights: Path | None = None, preprocessing: Preprocessing | None = None) -> Network:
    """A name with a slash is a transformers model's hub id or folder; any other is timm's.

    `preprocessing` overrides the library's, so that a checkpoint outlives a change in its settings.
    """
    if "/" in name:  # each library takes seconds to import
        from vidcap.pretrained.image_encoder import load_image_model

        body, own = load_image_model(name)
    else:
        from vidcap.extractors.timm import load_timm_model

        name, body, own = load_timm_model(name, weights)
    return Network(name, body, preprocessing or own)


def _digest(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(model.state_dict().items()):
        if tensor.is_floating_point():  # step counters are in some files and not in others
            digest.update(name.encode())
            digest.update(tensor.float().contiguous().numpy().data)
    return digest.hexdigest()[:32]
