"""A VLM's vision tower as a backbone, whose features are the tokens that its language model reads."""

from typing import Any

from torch import Tensor, nn

from vidcap.configs.recipe import Preprocessing
from vidcap.pretrained.base_model import load_base, load_processor
from vidcap.pretrained.token_merging import MergingEncoder


class VisionTokens(nn.Module):
    def __init__(self, vlm: Any) -> None:
        super().__init__()
        self.tower, self.connector = vlm.model.vision_model, vlm.model.connector

    def forward(self, images: Tensor) -> Tensor:
        """(frames, 3, height, width) -> (frames, tokens * their width)."""
        return self.connector(self.tower(pixel_values=images).last_hidden_state).flatten(1)

    def merge_tokens(self) -> None:
        self.tower.encoder = MergingEncoder(self.tower.encoder.layers, lambda work, items: [*map(work, items)], 1)


def load_vision_tokens(name: str, revision: str | None) -> tuple[VisionTokens, Preprocessing, str]:
    vlm, revision = load_base(name, revision)
    side, images = vlm.config.vision_config.image_size, load_processor(name, revision).image_processor
    mean, std = (tuple(map(float, each)) for each in (images.image_mean, images.image_std))
    return VisionTokens(vlm), Preprocessing((side, side), 1.0, "squash", "lanczos", mean, std), revision
