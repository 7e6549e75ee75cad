"""How well captions fit a clip's frames, by SigLIP."""

from collections.abc import Sequence

import numpy as np
import torch

from vidcap.extractors.int8 import to_int8
from vidcap.extractors.lanes import Lanes
from vidcap.extractors.network import Network
from vidcap.media.images import fit
from vidcap.pretrained.image_encoder import load_image_model
from vidcap.pretrained.text_encoder import TextEncoder

_SOMEONE = ("a scene with people in it", "a scene with a person in it")
_NOBODY = ("a scene with nobody in it", "a scene with an object in it")


class Matcher:
    """Its vectors have unit length."""

    def __init__(self, name: str, device: torch.device, lanes: Lanes) -> None:
        body, preprocessing = load_image_model(name, embedding_head=True)
        self._images = Network(name, body, preprocessing, (), embedding_head=True).to(device)
        self._texts, self._device, self._lanes = TextEncoder(name, device), device, lanes
        if device.type == "cpu":
            to_int8(self._images)
            to_int8(self._texts.layers())
        self._towards_people = self._of_texts(_SOMEONE).mean(0) - self._of_texts(_NOBODY).mean(0)

    def of_frames(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(self._lanes.map(self._of_frame, frames))

    def people(self, frames: np.ndarray) -> float:
        """Above zero if any of these frames is more like a scene with someone in it than one without."""
        return float((frames @ self._towards_people).max())

    def matches(self, captions: Sequence[str], frames: np.ndarray) -> dict[str, float]:
        """Each caption's cosine with the mean of the frames."""
        distinct, clip = list(dict.fromkeys(captions)), frames.mean(0)
        return dict(zip(distinct, (self._of_texts(distinct) @ clip / np.linalg.norm(clip)).tolist(), strict=True))

    def _of_texts(self, texts: Sequence[str]) -> np.ndarray:
        return np.concatenate(self._lanes.map(self._texts, [[text] for text in texts]))

    @torch.inference_mode()
    def _of_frame(self, frame: np.ndarray) -> np.ndarray:
        pixels = torch.tensor(fit(frame, self._images.preprocessing)[None], device=self._device)
        return torch.nn.functional.normalize(self._images(pixels))[0].cpu().numpy()
