"""A loaded model of either kind that captions clips, remembering each caption by clip, model and settings."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vidcap.configs.loading import checked
from vidcap.configs.recipe import DEFAULT_FPS, Preprocessing
from vidcap.configs.schema import DataConfig
from vidcap.data.examples import Example
from vidcap.files import key_of, read_cached, write_record
from vidcap.workspace.workdir import Workdir

FORMAT = 1


@dataclass(frozen=True)
class Said:
    caption: str
    seconds: float = 0  # roughly how long the clip is
    vector: tuple[float, ...] = ()  # in the model's joint space, for a segment of a model that has one


@dataclass(frozen=True)
class Footage:
    """A stretch of video, in memory."""

    times: np.ndarray  # (T,) seconds from its start
    frames: Sequence[Sequence[np.ndarray]]  # each in all of the describer's `forms`


class Describer(ABC):
    name: str  # for people
    workdir: Workdir
    reads_video = True  # or else only files of the imported features that it was trained on
    fps = DEFAULT_FPS  # of the footage that it needs
    data = DataConfig()  # how clips that are given no split are dealt for it

    @property
    @abstractmethod
    def forms(self) -> tuple[Preprocessing, ...]: ...

    @property
    @abstractmethod
    def weights(self) -> str:
        """Tells this model from any other, and from a later one of the same name."""

    @abstractmethod
    def warm_up(self) -> None:
        """Load now whatever would be loaded for the first video."""

    @abstractmethod
    def cache(self, beam: int | None) -> Path:
        """The folder for its captions, which changes with anything that they depend on."""

    @abstractmethod
    def describe_footage(self, footage: Footage, beam: int | None) -> Said: ...

    @abstractmethod
    def _describe_anew(
        self, examples: list[Example], beam: int | None, failed: dict[Path, str]
    ) -> Iterator[tuple[Example, Said]]:
        """Videos that get no caption are announced, and go into `failed`."""

    def clip_vectors(self, examples: list[Example]) -> np.ndarray | None:
        """Unit vectors in its joint space of clips and text, if it has one."""
        return None

    def text_vector(self, text: str) -> np.ndarray | None:
        """In that space; None also if it knows none of the words."""
        return None

    def cached(self, examples: list[Example], beam: int | None) -> dict[Example, Said]:
        folder = self.cache(beam)
        found = {example: read_cached(_entry(folder, example), Said, FORMAT) for example in examples}
        return {example: said for example, said in found.items() if said}

    def describe(self, examples: list[Example], beam: int | None = None) -> tuple[dict[Example, Said], dict[Path, str]]:
        """The captions, in the order given, and the cause for each video that got none."""
        folder, said, failed = self.cache(beam), self.cached(examples, beam), dict[Path, str]()
        if todo := [example for example in examples if example not in said]:
            for example, said[example] in self._describe_anew(todo, beam, failed):
                write_record(_entry(folder, example), said[example], FORMAT)
        return {example: said[example] for example in examples if example in said}, failed


def beam_width(beam: int | None) -> int | None:
    return None if beam is None else checked({"search.beam": beam}, "--beam")["search.beam"]


def _entry(folder: Path, example: Example) -> Path:
    return folder / f"{key_of(example.digest, example.start, example.end)}.json"
