"""Run an exported backbone with ONNX Runtime, on the CPU, and know it without its library. Needs no torch."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vidcap.configs.recipe import Precision, Preprocessing, Recipe
from vidcap.cores import usable_cores
from vidcap.runtime.session import Session, session_of

GRAPH = "backbone"


@dataclass(frozen=True)
class Identity:
    """The part of a recipe that only loading a backbone tells."""

    name: str
    digests: tuple[str, ...]  # of its weights: today's, then those that older recipes may hold
    preprocessing: Preprocessing
    embedding_head: bool = False
    revision: str | None = None  # if it is a VLM's vision tower

    def recipe(self, wanted: Recipe, precision: Precision) -> Recipe:
        return replace(
            wanted,
            backbone=self.name,
            weights=wanted.weights if wanted.weights in self.digests else self.digests[0],
            aliases=self.digests,
            preprocessing=self.preprocessing,
            embedding_head=self.embedding_head,
            revision=self.revision,
            precision=precision,
            unmerged=wanted.unmerged and precision == "int8" and self.revision is not None,  # nothing else merges
        )


class Exported:
    """Each core takes whole frames: that needs no meeting after every layer, as sharing one frame would."""

    batch_size = 1
    on_cpu = True

    def __init__(self, session: Session) -> None:
        self._session, self.lanes = session, usable_cores()

    @classmethod
    def load(cls, folder: Path) -> "Exported":
        return cls(session_of(folder / f"{GRAPH}.onnx"))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return np.concatenate([self._session.run(None, {"pixels": frame[None]})[0] for frame in pixels])
