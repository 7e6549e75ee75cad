"""Caption with a checkpoint that `vidcap train` wrote."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from vidcap.configs.recipe import DEFAULT_FPS, Preprocessing
from vidcap.console import progress
from vidcap.data.examples import Example, fuse
from vidcap.data.frames import nearest, thin
from vidcap.data.store import Features
from vidcap.devices import captioner_device
from vidcap.errors import VidcapError
from vidcap.extractors.batching import embed_frames
from vidcap.files import key_of
from vidcap.media.sampling import instants
from vidcap.pipeline.captioning.describer import FORMAT, Describer, Footage, Said, beam_width
from vidcap.pipeline.captioning.predictor import Predictor
from vidcap.pipeline.captioning.rerank import Reranker
from vidcap.pipeline.checkpoint import read_checkpoint
from vidcap.pipeline.features.provider import FeatureProvider, Source
from vidcap.workspace.workdir import Workdir


class TrainedDescriber(Describer):
    def __init__(self, path: Path, workdir: Workdir, source: Source = Source()) -> None:  # noqa: B008 (it is frozen)
        self.name = path.parent.name if path.name == "best.safetensors" else path.name
        self.checkpoint = read_checkpoint(path)
        self.provider = FeatureProvider(self.checkpoint, source, workdir)
        self.workdir, self.data = workdir, self.checkpoint.description.config.data
        self.reads_video = not self.checkpoint.description.recipe.imported
        self.fps = max(DEFAULT_FPS, *(recipe.sampling.fps for recipe in self.provider.recipes))
        self._reranker = Reranker(**tensors) if (tensors := self.checkpoint.part("jury")) else None
        self._model = self.checkpoint.captioner().to(captioner_device(source.device))

    @property
    def forms(self) -> tuple[Preprocessing, ...]:
        if forms := tuple(recipe.preprocessing for recipe in self.provider.recipes if recipe.preprocessing):
            return forms
        raise VidcapError(f"{self.checkpoint.path}: it was trained on imported features, so it cannot read raw video.")

    @property
    def weights(self) -> str:
        return self.checkpoint.digest

    def warm_up(self) -> None:
        _ = self.forms, [part.extractor for part in self.provider.parts]

    def predictor(self, beam: int | None = None) -> Predictor:
        description = self.checkpoint.description
        return Predictor(self._model, description, description.search(beam_width(beam)), self._reranker)

    def cache(self, beam: int | None) -> Path:
        settings = key_of(self.predictor(beam).search, self.provider.recipes, FORMAT)
        return self.workdir.captions / self.weights / settings

    def describe_footage(self, footage: Footage, beam: int | None) -> Said:
        """Sampled as if it were a clip of its own, less the frames that the model would skip."""
        predictor, parts = self.predictor(beam), []
        length = Fraction(footage.times[-1] + 1 / self.fps).limit_denominator(1000)
        for form, part in enumerate(self.provider.parts):
            chosen = np.unique(nearest(footage.times, np.array(instants(length, part.recipe.sampling), float)))
            chosen = chosen[thin(len(chosen), predictor.most_frames)]
            vectors = embed_frames([footage.frames[number][form] for number in chosen], part.extractor.backbone.runtime)
            parts.append(Features(vectors, footage.times[chosen], ""))
        clip = fuse(parts).vectors
        vector = predictor.embeddings([clip])[0].round(5).tolist() if predictor.has_joint_space else ()
        return Said(next(predictor.captions([clip])), float(length), tuple(vector))

    def clip_vectors(self, examples: list[Example]) -> np.ndarray | None:
        if not self.predictor().has_joint_space:
            return None
        for path, cause in self.provider.prepare(examples).items():
            raise VidcapError(f"{path}: {cause}")
        return self.predictor().embeddings(self.provider.features(example).vectors for example in examples)

    def text_vector(self, text: str) -> np.ndarray | None:
        return self.predictor().text_vector(text)

    def _describe_anew(
        self, examples: list[Example], beam: int | None, failed: dict[Path, str]
    ) -> Iterator[tuple[Example, Said]]:
        failed |= self.provider.prepare(examples)
        examples = [example for example in examples if Path(example.path) not in failed]
        seconds = {}

        def vectors(example: Example) -> np.ndarray:
            features = self.provider.features(example)
            seconds[example] = float(np.nan_to_num(features.times[0] + features.times[-1]))
            return features.vectors

        with progress("Captioning", len(examples), "clips") as advance:
            for example, sentence in zip(examples, self.predictor(beam).captions(map(vectors, examples)), strict=True):
                yield example, Said(sentence, seconds[example])
                advance(1)
