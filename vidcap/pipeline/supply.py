"""Get the features that a checkpoint needs, by its own recipe and no other."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from vidcap.configs.recipe import Precision
from vidcap.data.examples import Example, FeatureReader
from vidcap.data.store import Features, FeatureStore
from vidcap.errors import VidcapError
from vidcap.pipeline.checkpoint import Checkpoint
from vidcap.pipeline.decoding import Decoding, announce
from vidcap.pipeline.discovery import Video
from vidcap.pipeline.features import compute_features, lacking, load_backbone
from vidcap.pipeline.library import Clip, identify, read_library
from vidcap.pipeline.workdir import Workdir

if TYPE_CHECKING:
    from vidcap.extractors.backbone import Backbone


class Supply:
    def __init__(self, checkpoint: Checkpoint, weights: Path | None, device: str, workdir: Workdir) -> None:
        self._checkpoint, self._weights, self._device, self._workdir = checkpoint, weights, device, workdir
        self._recipe = checkpoint.description.recipe
        precisions = dict.fromkeys([self._recipe.precision, *get_args(Precision)])
        self._stores = {
            name: FeatureStore(workdir.features, replace(self._recipe, precision=name)) for name in precisions
        }
        self._homes: dict[str, FeatureStore] = {}  # by digest

    def prepare(self, examples: list[Example]) -> dict[Path, str]:
        """Extract whatever is not cached. Returns the cause for each video that failed."""
        missing = list({Clip(example.id, Path(example.path), example.digest) for example in examples})
        for store in self._stores.values():
            absent = lacking(missing, store, self._workdir)
            self._homes |= {clip.digest: store for clip in set(missing) - set(absent)}
            missing = absent
        if not missing:
            return {}
        if self._recipe.imported:
            return announce(
                {clip.path: f"its features ({self._recipe}) are gone. Import them again." for clip in missing}
            )

        # A run's clips are known by their content at training time. The file must still be that.
        present, failed = identify([Video(c.id, c.path, c.path.parent) for c in missing], self._workdir)
        failed = {
            path: f"no features of the model's recipe ({self._recipe}) are stored, and: {cause}"
            for path, cause in failed.items()
        }
        failed |= {
            clip.path: "the video has changed since the model was trained." for clip in set(present) - set(missing)
        }
        announce(failed)
        if todo := sorted((clip for clip in missing if clip.path not in failed), key=lambda clip: clip.id):
            store = self._stores[self._backbone.precision]
            failed |= compute_features(todo, self._backbone, store, self._workdir, Decoding())
            self._homes |= {clip.digest: store for clip in todo}
        return failed

    def features(self, example: Example) -> Features:
        """Of an example that `prepare` has passed."""
        return FeatureReader(self._homes[example.digest]).read(example)

    @cached_property
    def _backbone(self) -> "Backbone":
        recipe = self._recipe
        known = read_library(self._workdir).weights_files.get(recipe.weights), self._checkpoint.description.weights_file
        file = self._weights or next((Path(path) for path in known if path and Path(path).is_file()), None)
        backbone = load_backbone(recipe.backbone, file, self._device, recipe.preprocessing)
        if differences := recipe.differences(backbone.recipe(recipe.sampling)):
            raise VidcapError(
                f"{self._checkpoint.path}: {file or recipe.backbone} differs in {' and '.join(differences)} from the "
                "backbone that this model was trained on, so its captions would be nonsense. Pass the original "
                "weights with `--weights FILE`."
            )
        return backbone
