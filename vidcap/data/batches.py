"""Turn captioned clips into the batches of an epoch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vidcap.configs.schema import Config
from vidcap.data.examples import Example, FeatureReader
from vidcap.data.frames import pad_frames, thin
from vidcap.text.stopwords import keywords
from vidcap.text.tokens import words
from vidcap.text.vocabulary import PAD, Vocabulary

Arrays = dict[str, np.ndarray]  # the fields of the models' Batch
_Group = tuple[int, np.ndarray]  # a clip's number, and the numbers of some of its captions


@dataclass(frozen=True)
class Batches:
    examples: Sequence[Example]
    captions: list[list[list[int]]]  # clip, caption, word
    keywords: dict[int, list[int]]  # the complement of each clip that has a single caption
    farthest: Sequence[Sequence[int]] | None  # for each caption, the most distant one of its clip
    read: FeatureReader
    config: Config

    @classmethod
    def of(
        cls,
        examples: Sequence[Example],
        vocabulary: Vocabulary,
        read: FeatureReader,
        config: Config,
        farthest: Sequence[Sequence[int]] | None = None,
    ) -> "Batches":
        most = config.data.max_words
        captions = [[vocabulary.encode(words(text), most) for text in example.captions] for example in examples]
        single = {
            clip: vocabulary.encode(keywords(words(example.captions[0])), most)
            for clip, example in enumerate(examples)
            if len(example.captions) == 1
        }
        return cls(examples, captions, single, farthest, read, config)

    @property
    def _steps_per_pass(self) -> int:
        groups = sum(math.ceil(len(clip) / self.config.train.captions_per_clip) for clip in self.captions)
        return math.ceil(groups / min(self.config.train.batch_clips, len(self.examples)))

    @property
    def _passes(self) -> int:
        return max(1, math.ceil(self.config.train.min_epoch_steps / self._steps_per_pass))

    @property
    def steps_per_epoch(self) -> int:
        return self._passes * self._steps_per_pass

    def epoch(self, rng: np.random.Generator) -> Iterator[Arrays]:
        """Every caption once in random order, or several times if the data is small."""
        for _ in range(self._passes):
            for groups in self._deal(rng):
                arrays = self._collate(groups, rng.random(len(groups)))
                yield arrays if self.config.complement == "none" else arrays | self._complements(groups, rng)

    def for_validation(self) -> Iterator[Arrays]:
        """Every caption once, the same each time."""
        for groups in self._deal(np.random.default_rng(0)):
            yield self._collate(groups, np.full(len(groups), 0.5))

    def _deal(self, rng: np.random.Generator) -> Iterator[list[_Group]]:
        size = self.config.train.captions_per_clip
        groups = [
            (clip, some)
            for clip, captions in enumerate(self.captions)
            for some in np.array_split(rng.permutation(len(captions)), math.ceil(len(captions) / size))
        ]
        for numbers in np.array_split(rng.permutation(len(groups)), self._steps_per_pass):
            yield [groups[number] for number in numbers]

    def _collate(self, groups: list[_Group], phases: np.ndarray) -> Arrays:
        clips = [self.read(self.examples[clip]) for clip, _ in groups]
        most = self.config.data.max_frames
        features, mask = pad_frames([c[thin(len(c), most, phase)] for c, phase in zip(clips, phases, strict=True)])
        return {
            "features": features,
            "mask": mask,
            "clips": np.array([clip for clip, _ in groups]),
            "captions": _pad_words([self.captions[clip][number] for clip, some in groups for number in some]),
            "owners": np.repeat(np.arange(len(groups)), [len(some) for _, some in groups]),
        }

    def _complements(self, groups: list[_Group], rng: np.random.Generator) -> Arrays:
        pairs = [(clip, number) for clip, some in groups for number in some]
        return {
            "complements": _pad_words([self._complement(clip, number, rng) for clip, number in pairs]),
            "paired": np.array([clip not in self.keywords for clip, _ in pairs]),
        }

    def _complement(self, clip: int, number: int, rng: np.random.Generator) -> list[int]:
        captions = self.captions[clip]
        if self.config.complement == "same":
            return captions[number]
        if clip in self.keywords:
            return self.keywords[clip]
        if self.config.complement == "random":
            return captions[(number + rng.integers(1, len(captions))) % len(captions)]
        assert self.farthest is not None
        return captions[self.farthest[clip][number]]


def _pad_words(captions: list[list[int]]) -> np.ndarray:
    longest = max(map(len, captions))
    return np.array([caption + [PAD] * (longest - len(caption)) for caption in captions])
