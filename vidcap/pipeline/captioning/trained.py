"""Caption with a checkpoint that `vidcap train` wrote."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vidcap.configs.recipe import Preprocessing
from vidcap.console import progress
from vidcap.data.examples import Example, fuse
from vidcap.data.store import Features
from vidcap.errors import VidcapError
from vidcap.extractors import embed_frames
from vidcap.files import key_of
from vidcap.media.images import fit
from vidcap.media.sampling import mark_fresh, thin
from vidcap.pipeline.captioning import FORMAT, Describer, Said, beam_width
from vidcap.pipeline.captioning.tuned import TunedPredictor, load_tuned
from vidcap.pipeline.checkpoint import read_checkpoint
from vidcap.pipeline.features.provider import FeatureProvider, Source
from vidcap.pipeline.footage import Footage, Frames
from vidcap.runtime.devices import captioner_device, if_out_of_memory
from vidcap.workspace import Workdir

if TYPE_CHECKING:
    from vidcap.pipeline.captioning.predictor import Predictor


class TrainedDescriber(Describer):
    def __init__(self, path: Path, workdir: Workdir, source: Source = Source()) -> None:  # noqa: B008 (it is frozen)
        self.name = path.parent.name if path.name == "best.safetensors" else path.name
        self.checkpoint = read_checkpoint(path)
        self.provider = FeatureProvider(self.checkpoint, source, workdir)
        self.data = self.checkpoint.description.config.data
        self.reads_video = not self.checkpoint.description.recipe.imported
        self.rates = tuple(recipe.sampling.fps for recipe in self.provider.recipes)
        self._no_memory = f"{path}: out of memory. Use a smaller `--beam`, or `--device cpu`."
        self._latest: tuple[Footage, np.ndarray] | None = None  # so that a segment's features are computed once
        self._predictor: Predictor | TunedPredictor
        description = self.checkpoint.description
        if tuned := load_tuned(self.checkpoint, source.device, workdir):
            self._predictor = TunedPredictor(tuned, description, description.search())
        else:
            self._predictor = predictor = self._in_torch(source.device)
            self.joint_space = _JointSpace(self, predictor) if predictor.has_joint_space else None

    def _in_torch(self, device: str) -> "Predictor":
        from vidcap.pipeline.captioning.predictor import Predictor, Reranker  # slow to import

        checkpoint, jury = self.checkpoint, self.checkpoint.part("jury")
        with if_out_of_memory(self._no_memory):
            model = checkpoint.captioner().to(captioner_device(device))
        return Predictor(
            model, checkpoint.description, checkpoint.description.search(), Reranker(**jury) if jury else None
        )

    @property
    def forms(self) -> tuple[Preprocessing, ...]:
        if forms := tuple(recipe.preprocessing for recipe in self.provider.recipes if recipe.preprocessing):
            return forms
        raise VidcapError(f"{self.checkpoint.path}: it was trained on imported features, so it cannot read raw video.")

    @property
    def weights(self) -> str:
        return self.checkpoint.digest

    def settings(self, beam: int | None) -> str:
        code = [plugin.version.digest] if (plugin := self.checkpoint.plugin) else []  # an edit may change its captions
        return key_of(self.predictor(beam).search, self.provider.recipes, FORMAT, *code)

    def warm_up(self) -> None:
        _ = self.forms, [part.extractor for part in self.provider.parts]

    def predictor(self, beam: int | None = None) -> "Predictor | TunedPredictor":
        return replace(self._predictor, search=self.checkpoint.description.search(beam_width(beam)))

    def describe(
        self, examples: list[Example], beam: int | None, failed: dict[Path, str]
    ) -> Iterator[tuple[Example, Said]]:
        failed |= self.provider.prepare(examples)
        examples = [example for example in examples if Path(example.path) not in failed]
        seconds = {}

        def vectors(example: Example) -> np.ndarray:
            features = self.provider.features(example)
            seconds[example] = float(np.nan_to_num(features.times[0] + features.times[-1]))
            return features.vectors

        with if_out_of_memory(self._no_memory), progress("Captioning", len(examples), "clips") as advance:
            for example, sentence in zip(examples, self.predictor(beam).captions(map(vectors, examples)), strict=True):
                yield example, Said(sentence, seconds[example])
                advance(1)

    def describe_footage(self, footage: Footage, beam: int | None, earlier: str = "") -> str:
        with if_out_of_memory(self._no_memory):
            return next(self.predictor(beam).captions([self.features_of(footage)]))

    def describe_frames(self, frames: Frames, beam: int | None) -> str:
        with if_out_of_memory(self._no_memory):
            return next(self.predictor(beam).captions([self._extracted(frames)]))

    def embed(self, clip: Example | Frames) -> np.ndarray:
        if isinstance(clip, Frames):
            return self.predictor().embeddings([self._extracted(clip)])[0]
        _ = self.forms  # there are none if it cannot read video
        return _embeddings(self.provider, self.predictor(), [clip])[0]

    def _extracted(self, frames: Frames) -> np.ndarray:
        """As `extract` would. Footage will not do, as `--fast` compares frames before they are resized."""
        parts = []
        for form, part in zip(self.forms, self.provider.parts, strict=True):
            marked = list(mark_fresh(frames.sampled(part.recipe.sampling), part.recipe.reuse))
            pixels = [fit(frame.rgb, form) for frame, fresh in marked if fresh]
            rows = np.cumsum([fresh for _, fresh in marked]) - 1
            vectors = embed_frames(pixels, part.extractor.backbone.runtime)[rows]
            parts.append(Features(vectors, np.array([frame.time for frame, _ in marked]), ""))
        return fuse(parts).vectors

    def features_of(self, footage: Footage) -> np.ndarray:
        """(frames, width), less the frames that the model would skip."""
        if self._latest is None or self._latest[0] is not footage:
            parts = []
            for form, part in enumerate(self.provider.parts):
                chosen = footage.sampled(part.recipe.sampling)
                chosen = chosen[thin(len(chosen), self.checkpoint.description.span * self._predictor.search.views)]
                vectors = embed_frames([footage.frames[n][form] for n in chosen], part.extractor.backbone.runtime)
                parts.append(Features(vectors, footage.times[chosen], ""))
            self._latest = footage, fuse(parts).vectors
        return self._latest[1]


def _embeddings(
    provider: FeatureProvider, predictor: "Predictor | TunedPredictor", examples: list[Example]
) -> np.ndarray:
    for path, cause in provider.prepare(examples).items():
        raise VidcapError(f"{path}: {cause}")
    return predictor.embeddings(provider.features(example).vectors for example in examples)


class _JointSpace:
    """That of a model which embeds captions too, as SibNet's semantic branch does."""

    def __init__(self, model: TrainedDescriber, predictor: "Predictor") -> None:
        self._provider, self._predictor, self._features_of = model.provider, predictor, model.features_of

    def of_clips(self, examples: list[Example]) -> np.ndarray:
        return _embeddings(self._provider, self._predictor, examples)

    def of_footage(self, footage: Footage) -> np.ndarray:
        return self._predictor.embeddings([self._features_of(footage)])[0]

    def of_text(self, text: str) -> np.ndarray | None:
        return self._predictor.text_vector(text)
