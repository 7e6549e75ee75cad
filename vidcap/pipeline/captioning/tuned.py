"""Run a checkpoint of the model `vlm` on the CPU, as `Predictor` would, but in 8 bits and with no torch."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np

from vidcap.configs import SearchConfig
from vidcap.cores import usable_cores
from vidcap.data.examples import interleave
from vidcap.media.sampling import deal
from vidcap.pipeline.checkpoint import Checkpoint, Description
from vidcap.pretrained.vlm.exported import load_smol_vlm
from vidcap.pretrained.vlm.tuned import Tuned
from vidcap.runtime.devices import captioner_device, is_cpu
from vidcap.runtime.exports import NotExportable, warn_of_torch
from vidcap.scoring.consensus import mbr_choice
from vidcap.workspace import Workdir


@dataclass(frozen=True)
class TunedPredictor:
    model: Tuned
    description: Description
    search: SearchConfig

    def captions(self, clips: Iterable[np.ndarray]) -> Iterator[str]:
        """A sentence for each clip's features (frames, width), with a clip to each core."""
        frames, cores = map(self._frames, clips), usable_cores()
        with ThreadPoolExecutor(cores) as threads:
            while some := list(islice(frames, 4 * cores)):
                yield from threads.map(self._caption, some)

    def embeddings(self, clips: Iterable[np.ndarray]) -> np.ndarray:
        return np.stack([self.model.embedding(self._frames(clip)) for clip in clips])

    def _caption(self, frames: np.ndarray) -> str:
        likeliest, samples = self.model.sentences(frames, self.search)
        return self.model.vocabulary.decode(mbr_choice(likeliest, samples, self.description.rarity))

    def _frames(self, clip: np.ndarray) -> np.ndarray:
        """(prompts, the frames of each, width)."""
        views = interleave(len(clip), self.description.span, self.search.views)
        return clip[np.concatenate([view[deal(len(view), self.description.config.vlm.frames)] for view in views])]


def load_tuned(checkpoint: Checkpoint, device: str, workdir: Workdir) -> Tuned | None:
    """None if it must run in torch, as a jury does."""
    description, recipe = checkpoint.description, checkpoint.description.recipe
    config = description.config
    if config.model != "vlm" or config.search.jury or not is_cpu(device, captioner_device):
        return None
    try:
        base = load_smol_vlm(recipe.backbone, recipe.revision, workdir.exports)
    except NotExportable as refusal:
        warn_of_torch(recipe.backbone, refusal)
        return None
    return Tuned(base, checkpoint.arrays("average") or checkpoint.arrays("model"), config)
