"""How well captions fit a clip's frames, by SigLIP."""

from collections.abc import Sequence

import numpy as np
import torch

from vidcap.extractors.int8 import to_int8
from vidcap.extractors.network import Network
from vidcap.media.images import fit
from vidcap.pretrained.image_encoder import load_image_model
from vidcap.pretrained.text_encoder import TextEncoder

_SOMEONE = ("a scene with people in it", "a scene with a person in it")
_NOBODY = ("a scene with nobody in it", "a scene with an object in it")


class Matcher:
    """Its vectors have unit length."""

    def __init__(self, name: str, device: torch.device) -> None:
        body, preprocessing = load_image_model(name, embedding_head=True)
        self._images = Network(name, body, preprocessing, (), embedding_head=True).to(device)
        self._texts, self._device = TextEncoder(name, device), device
        if device.type == "cpu":
            to_int8(self._images)
            to_int8(self._texts.layers())
        self._towards_people = self._texts(_SOMEONE).mean(0) - self._texts(_NOBODY).mean(0)

    @torch.inference_mode()
    def of_frames(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        pixels = np.stack([fit(frame, self._images.preprocessing) for frame in frames])
        return torch.nn.functional.normalize(self._images(torch.from_numpy(pixels).to(self._device))).cpu().numpy()

    def people(self, frames: np.ndarray) -> float:
        """Above zero if any of these frames is more like a scene with someone in it than one without."""
        return float((frames @ self._towards_people).max())

    def matches(self, captions: Sequence[str], frames: np.ndarray) -> dict[str, float]:
        """Each caption's cosine with the mean of the frames."""
        distinct, clip = list(dict.fromkeys(captions)), frames.mean(0)
        return dict(zip(distinct, (self._texts(distinct) @ clip / np.linalg.norm(clip)).tolist(), strict=True))
