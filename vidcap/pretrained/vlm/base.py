"""SmolVLM as transformers loads it, at a given revision: what is tuned, and what is exported."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from transformers import AutoImageProcessor, AutoModelForImageTextToText, AutoProcessor

from vidcap.configs.recipe import Preprocessing
from vidcap.extractors.exported import Identity
from vidcap.extractors.network import Network, weights_digests
from vidcap.files import file_digest, key_of
from vidcap.pretrained.vlm.exported import check_revision
from vidcap.runtime.downloads import weight_files
from vidcap.runtime.hub import pretrained, whole_model


class VisionTokens(nn.Module):
    """The vision tower as a backbone, whose features are the tokens that the language model reads."""

    def __init__(self, vlm: Any) -> None:
        super().__init__()
        self.tower, self.connector = vlm.model.vision_model, vlm.model.connector

    def forward(self, images: Tensor) -> Tensor:
        """(frames, 3, height, width) -> (frames, tokens * their width)."""
        return self.connector(self.tower(pixel_values=images).last_hidden_state).flatten(1)


def load_base(name: str, revision: str | None) -> tuple[Any, str]:
    """The model and its revision, which is a commit on the hub, or a digest of a folder's weights."""
    model = whole_model(AutoModelForImageTextToText, name, dtype=torch.float32, revision=revision)
    if not Path(name).is_dir():
        return model, revision or weight_files(name)[0].parent.name
    found = key_of([file_digest(file) for file in weight_files(name)])
    check_revision(name, revision, found)
    return model, found


def load_processor(name: str, revision: str | None) -> Any:
    processor = pretrained(AutoProcessor, name, revision)
    processor.image_processor.do_image_splitting = False
    return processor


def vision_network(name: str, vlm: Any, revision: str) -> Network:
    body, side = VisionTokens(vlm), vlm.config.vision_config.image_size
    images = pretrained(AutoImageProcessor, name, revision)
    mean, std = (tuple(map(float, each)) for each in (images.image_mean, images.image_std))
    form = Preprocessing((side, side), 1.0, "squash", "lanczos", mean, std)
    return Network(body, Identity(name, weights_digests(body.state_dict(), {}), form, revision=revision))


def chat_inputs(processor: Any, frames: Sequence[np.ndarray], instruction: str, labels: Sequence[str] = ()) -> Any:
    """Through the chat template's own tokenizing, which knows whether the template has put in a first token."""
    content: list[dict[str, Any]] = []
    for frame, label in zip_longest(frames, labels):
        content += [{"type": "text", "text": label}] if label else []
        content.append({"type": "image", "image": Image.fromarray(frame)})
    chat = [{"role": "user", "content": [*content, {"type": "text", "text": instruction}]}]
    return processor.apply_chat_template(
        [chat], add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )
