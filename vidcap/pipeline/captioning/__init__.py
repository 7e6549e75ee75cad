"""Turn clips into descriptions. A describer is what vidcap needs from any model that captions; it remembers nothing."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from vidcap.configs import DataConfig
from vidcap.configs.loading import checked
from vidcap.configs.recipe import Preprocessing
from vidcap.data.examples import Example
from vidcap.errors import UsageError
from vidcap.pipeline.footage import Footage, Frames

FORMAT = 1  # part of every describer's `settings`; raise it when the same settings would give other captions


@dataclass(frozen=True)
class Said:
    caption: str
    seconds: float = 0  # roughly how long the clip is


class JointSpace(Protocol):
    """Unit vectors by which clips are compared with text."""

    def of_clips(self, examples: list[Example]) -> np.ndarray: ...

    def of_footage(self, footage: Footage) -> np.ndarray: ...

    def of_text(self, text: str) -> np.ndarray | None:
        """None if the model knows none of the words."""


class Describer(ABC):
    name: str  # for people
    reads_video = True  # or else only files of the imported features that it was trained on
    costly = False  # in time or money, so that even a segment of an unfinished video is worth caching
    rates: tuple[float, ...] = ()  # footage has frames at these rates too, beside the default one
    data = DataConfig()  # how clips that are given no split are dealt for it
    joint_space: JointSpace | None = None

    @property
    @abstractmethod
    def forms(self) -> tuple[Preprocessing, ...]:
        """In which it needs each frame of footage."""

    @property
    @abstractmethod
    def weights(self) -> str:
        """Tells this model from any other, and from a later one of the same name."""

    @abstractmethod
    def settings(self, beam: int | None) -> str:
        """A key of all else that its captions depend on."""

    def earlier_settings(self, beam: int | None) -> str | None:
        """What `settings` was for a pretrained model in the last release, if its captions were made another way."""
        return None

    @abstractmethod
    def warm_up(self) -> None:
        """Load now whatever would be loaded for the first video."""

    @abstractmethod
    def describe(
        self, examples: list[Example], beam: int | None, failed: dict[Path, str]
    ) -> Iterator[tuple[Example, Said]]:
        """Each clip or span as it is done. Videos that get no caption are announced, and go into `failed`."""

    @abstractmethod
    def describe_footage(self, footage: Footage, beam: int | None, earlier: str = "") -> str:
        """As `describe`, for a span that is decoded already. A model may avoid repeating `earlier`, the line before."""

    def describe_frames(self, frames: Frames, beam: int | None) -> str:
        """What `describe` would say of a file that held these frames."""
        return self.describe_footage(frames.footage(self.forms, self.rates), beam)

    def embed(self, clip: Example | Frames) -> np.ndarray:
        """One vector for a clip."""
        raise UsageError(f"{self.name} gives no embedding. Load a trained model, or use `vidcap.features`.")


def beam_width(beam: int | None) -> int | None:
    return None if beam is None else checked({"search.beam": beam}, "--beam")["search.beam"]
