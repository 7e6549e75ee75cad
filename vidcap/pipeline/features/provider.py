"""Get the features that a checkpoint needs, by its own recipes and no others."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from vidcap.configs.recipe import FAST_REUSE, Precision, Recipe
from vidcap.data.examples import Example, FeatureReader
from vidcap.data.store import Features, FeatureStore, as_stored
from vidcap.errors import VidcapError
from vidcap.pipeline.checkpoint import Checkpoint
from vidcap.pipeline.decoding import Decoding, announce
from vidcap.pipeline.features.extractor import Extractor, lacking
from vidcap.workspace.catalogue import Catalogue, Clip
from vidcap.workspace.discovery import Video
from vidcap.workspace.workdir import Workdir


@dataclass(frozen=True)
class Source:
    """How to make features that are not cached."""

    weights: Path | None = None  # the first backbone's file
    device: str = "auto"
    fast: bool = False


class FeatureProvider:
    def __init__(self, checkpoint: Checkpoint, source: Source, workdir: Workdir) -> None:
        self.recipes = [
            replace(recipe, reuse=FAST_REUSE) if source.fast and not recipe.imported else recipe
            for recipe in checkpoint.description.recipes
        ]
        self.parts = [
            Part(recipe, checkpoint, replace(source, weights=None) if number else source, workdir)
            for number, recipe in enumerate(self.recipes)
        ]

    def prepare(self, examples: list[Example]) -> dict[Path, str]:
        """Extract whatever is not cached. Returns the cause for each video that failed."""
        clips = list(dict.fromkeys(Clip(example.id, Path(example.path), example.digest) for example in examples))
        failed: dict[Path, str] = {}
        for part in self.parts:
            failed |= part.prepare([clip for clip in clips if clip.path not in failed])
        return failed

    def features(self, example: Example) -> Features:
        """Of an example that `prepare` has passed."""
        return FeatureReader([part.homes[example.digest] for part in self.parts]).read(example)


class Part:
    """One backbone's share."""

    def __init__(self, recipe: Recipe, checkpoint: Checkpoint, source: Source, workdir: Workdir) -> None:
        self.recipe, self._checkpoint, self._source, self._workdir = recipe, checkpoint, source, workdir
        self.homes: dict[str, FeatureStore] = {}  # by digest

    def _uncached(self, clips: list[Clip]) -> list[Clip]:
        precisions: list[Precision] = [self.recipe.precision, "float32", "float16"]
        stored = as_stored(self.recipe, self._workdir.features)
        for recipe in dict.fromkeys(replace(stored, precision=precision) for precision in precisions):
            if clips and not stored.differences(recipe):
                store = FeatureStore(self._workdir.features, recipe)
                absent = lacking(clips, store, self._workdir)
                self.homes |= {clip.digest: store for clip in set(clips) - set(absent)}
                clips = absent
        return clips

    def prepare(self, clips: list[Clip]) -> dict[Path, str]:
        if not (missing := self._uncached(clips)):
            return {}
        if self.recipe.imported:
            return announce(
                {clip.path: f"its features ({self.recipe}) are gone. Import them again." for clip in missing}
            )

        # A run's clips are known by their content at training time. The file must still be that.
        present, failed = Catalogue(self._workdir).identify([Video(c.id, c.path, c.path.parent) for c in missing])
        failed = {
            path: f"no features of the model's recipe ({self.recipe}) are stored, and: {cause}"
            for path, cause in failed.items()
        }
        failed |= {
            clip.path: "the video has changed since the model was trained." for clip in set(present) - set(missing)
        }
        announce(failed)
        if todo := [clip for clip in missing if clip.path not in failed]:
            failed |= self.extractor.compute(todo)
            store = FeatureStore(self._workdir.features, self.extractor.recipe)
            self.homes |= {clip.digest: store for clip in todo}
        return failed

    @cached_property
    def extractor(self) -> Extractor:
        source, description = self._source, self._checkpoint.description
        recipe = as_stored(self.recipe, self._workdir.features)
        stored = description.weights_file if description.recipe.weights in recipe.digests else None
        known = Catalogue(self._workdir).weights_file(recipe), stored
        file = source.weights or next((Path(path) for path in known if path and Path(path).is_file()), None)
        wanted = replace(recipe, weights="") if source.weights else recipe  # a file that the user names is read
        extractor = Extractor(wanted, file, source.device, self._workdir, Decoding())
        if differences := recipe.differences(extractor.recipe):
            raise VidcapError(
                f"{self._checkpoint.path}: {file or recipe.backbone} differs in {' and '.join(differences)} from the "
                "backbone that this model was trained on, so its captions would be nonsense. Pass the original "
                "weights with `--weights FILE`."
            )
        return extractor
