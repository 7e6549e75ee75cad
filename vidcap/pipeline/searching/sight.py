"""The SigLIP model that searches by sight: its frame features, their index, and its vectors for queries."""

import logging
import os
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from vidcap.configs.pretrained import SIGLIP
from vidcap.configs.recipe import FAST_REUSE, Precision, Recipe, Sampling
from vidcap.data.store import FeatureStore
from vidcap.errors import UsageError, count
from vidcap.extractors import embed_frames
from vidcap.files import key_of
from vidcap.media.images import fit
from vidcap.pipeline.decoding import Decoding
from vidcap.pipeline.features import Extractor, lacking
from vidcap.pipeline.features.backbones import weights_version
from vidcap.pipeline.features.cluster import Remote, placed
from vidcap.pipeline.misread import STALE, retire_misread
from vidcap.pipeline.searching import frame_index, text_index
from vidcap.pipeline.searching.frame_index import FORMAT, FrameIndex
from vidcap.pretrained.siglip.exported import TextVectors, load_text_tower
from vidcap.pretrained.siglip.queries import QueryJudge
from vidcap.runtime.devices import is_cpu
from vidcap.runtime.downloads import download_size, model_type, weight_files
from vidcap.workspace import PRETRAINED, Workdir, size_text
from vidcap.workspace.catalogue import Catalogue, Clip
from vidcap.workspace.discovery import absolute

log = logging.getLogger(__name__)
SAMPLING = Sampling(fps=1)
# Some frames match any text fairly well. Taking a share of these texts' mean from a query evens that out.
_ANY_TEXT = (
    *("a man", "a woman", "people", "children", "an animal", "a vehicle"),
    *("food", "a building", "nature", "a game", "an object on a table", "a video"),
)
_ANY_TEXT_SHARE = 0.35


class Sight:
    """Nothing is loaded or downloaded until it is needed."""

    def __init__(
        self, workdir: Workdir, device: str = "auto", options: Decoding | None = None, ray: str | None = None
    ) -> None:
        name = os.environ.get("VIDCAP_SEARCH_MODEL") or SIGLIP
        self._name = absolute(Path(name)) if Path(name, "config.json").is_file() else name
        self._workdir, self._device, self._options, self._ray = workdir, device, options or Decoding(), ray
        self._request = key_of(self._name, weights_version(self._name, None), "index")

    @property
    def in_use(self) -> bool:
        """Whether `index` or `extract` has run this model here."""
        return bool(self.stores) or Catalogue(self._workdir).recipe_for(self._request) is not None

    @property
    def stores(self) -> list[FeatureStore]:
        """Those that have this model's features, by its name, so that nothing is loaded."""
        stores = FeatureStore.under(self._workdir.features)
        return [store for store in stores if store.recipe.backbone == self._name and _is_dense(store.recipe)]

    @cached_property
    def index(self) -> FrameIndex:
        return FrameIndex(self._workdir.index / f"{PRETRAINED}{self._recipe.weights}" / key_of("frames", FORMAT))

    def add_stored(self, clips: list[Clip]) -> list[Clip]:
        """Index those that have this model's features, whichever command made them. Returns those that do not."""
        drop_misread(clips, self._workdir)
        self.index.catch_up()
        clips = [clip for clip in clips if clip.digest not in self.index]
        for store in FeatureStore.under(self._workdir.features):
            if clips and store.recipe.digests & self._recipe.digests and _is_dense(store.recipe):
                absent = lacking(clips, store, self._workdir)
                digests = sorted({clip.digest for clip in clips} - {clip.digest for clip in absent})
                self.index.add((digest, store.read(digest)) for digest in digests)
                clips = absent
        return clips

    def add(self, clips: list[Clip]) -> tuple[list[Clip], dict[Path, str]]:
        """Index them all. Returns those that had no features, and the cause for each that failed."""
        if not (missing := self.add_stored(clips)):
            return [], {}
        log.info("Indexing %s by sight.", count(len(missing), "video"))
        failed = self._placed.compute(missing)
        self.add_stored([clip for clip in missing if clip.path not in failed])
        return missing, failed

    def of_text(self, text: str) -> tuple[np.ndarray, bool]:
        """Its vector, and whether it asks for something that a picture can show."""
        tower, anything, judge = self._text_side
        (vector,) = tower([text := text.rstrip(".!?\u3002 ") or text])  # a final stop alone would raise every score
        return vector - _ANY_TEXT_SHARE * anything, judge.is_visible(text, vector)

    def of_image(self, rgb: np.ndarray) -> np.ndarray:
        backbone = self._extractor.backbone
        assert backbone.recipe.preprocessing
        (vector,) = embed_frames([fit(rgb, backbone.recipe.preprocessing)], backbone.runtime)
        return vector / np.linalg.norm(vector)

    @cached_property
    def _text_side(self) -> tuple[TextVectors, np.ndarray, QueryJudge]:
        return _load_text_side(self._name, self._request, self._workdir)

    @cached_property
    def _recipe(self) -> Recipe:
        """Working it out means loading the model, so it is remembered."""
        catalogue = Catalogue(self._workdir)
        if (recipe := catalogue.recipe_for(self._request)) is None:
            self._introduce()
            catalogue.add_recipe(self._request, recipe := self._placed.recipe, None)
        return recipe

    @cached_property
    def _extractor(self) -> Extractor:
        known = Catalogue(self._workdir).recipe_for(self._request)
        wanted = known or Recipe(SAMPLING, self._name, "", None, "int8", FAST_REUSE)
        return Extractor(replace(wanted, precision=self._precision()), None, self._device, self._workdir, self._options)

    @cached_property
    def _placed(self) -> Extractor | Remote:
        return placed(self._extractor, self._ray)

    def _precision(self) -> Precision:
        return "int8" if is_cpu(self._device) else "float32"

    def _introduce(self) -> None:
        """Refuse a model that could not answer a query, before hours go into its index."""
        self._precision()  # which refuses a wrong device
        if "/" not in self._name or model_type(self._name) != "siglip":
            raise UsageError(f"VIDCAP_SEARCH_MODEL: {self._name} is not a SigLIP model. Unset it for {SIGLIP}.")
        if not weight_files(self._name) and (size := download_size(self._name)):
            log.info("Downloading %s (%s), once.", self._name, size_text(size))


def drop_misread(clips: list[Clip], workdir: Workdir) -> None:
    """Take out of the indexes what came from misread frames."""
    retire_misread(clips, workdir)
    for model in workdir.index.glob("*"):
        if requests := list(model.glob(f"*{STALE}")):
            for path in list(model.glob("*/*.safetensors")):
                kind = frame_index if frame_index.holds_frames(path) else text_index
                kind.rewrite_without({request.stem for request in requests}, path)
            for request in requests:
                request.unlink(missing_ok=True)


def _is_dense(recipe: Recipe) -> bool:
    return recipe.sampling.fps >= SAMPLING.fps and not recipe.sampling.max_frames


@lru_cache(maxsize=1)
def _load_text_side(name: str, version: str, workdir: Workdir) -> tuple[TextVectors, np.ndarray, QueryJudge]:
    """Kept, so that only a program's first search loads it. One text is too little work for a GPU."""
    tower = load_text_tower(name, "cpu", workdir.exports)
    return tower, tower(_ANY_TEXT).mean(0), QueryJudge(name, tower)
