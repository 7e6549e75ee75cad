"""SigLIP, which compares pictures with words. Its image tower runs as any backbone does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vidcap.configs.recipe import Preprocessing
from vidcap.extractors import Runtime, embed_frames
from vidcap.media.images import fit
from vidcap.pretrained.siglip.exported import TextVectors, as_photos


@dataclass(frozen=True, eq=False)
class Fit:
    """How well single words fit some frames (arXiv 2502.20034). A whole sentence would hide one wrong word."""

    of_words: Callable[[Sequence[str]], np.ndarray]  # their cosines with the mean of the frames
    action: str  # the label of Kinetics that fits best
    of_action: float


class Matcher:
    def __init__(
        self, images: Runtime, form: Preprocessing, texts: TextVectors, actions: dict[str, np.ndarray]
    ) -> None:
        self._images, self._form, self._texts, self._actions = images, form, texts, list(actions)
        self._known = dict(actions)  # clips share most of their words, of which a model uses some thousands

    def fit(self, frames: Sequence[np.ndarray]) -> Fit:
        vectors = embed_frames([fit(frame, self._form) for frame in frames], self._images)
        clip = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).mean(0)

        def of_words(words: Sequence[str]) -> np.ndarray:
            return self._vectors(words) @ clip / np.linalg.norm(clip)

        actions = of_words(self._actions)
        return Fit(of_words, self._actions[int(actions.argmax())], float(actions.max()))

    def _vectors(self, words: Sequence[str]) -> np.ndarray:
        if new := [word for word in dict.fromkeys(words) if word not in self._known]:
            self._known.update(zip(new, self._texts(as_photos(new)), strict=True))
        return np.stack([self._known[word] for word in words])
