"""What a decoding worker is asked to do, and what it answers."""

import pickle
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from vidcap.configs.recipe import Preprocessing, Sampling
from vidcap.media.sampling import Beat

if TYPE_CHECKING:
    from vidcap.media.pyav.contents import Part

READY = b"vidcap worker\n"  # a worker writes this line, and then only messages


@dataclass(frozen=True)
class Form:
    """How frames are to be delivered."""

    preprocessing: Preprocessing
    chunk_size: int = 1
    reuse: float = 0  # see Recipe
    also: tuple[Preprocessing, ...] = ()  # further forms of each frame, from the same decoding


@dataclass(frozen=True)
class FileJob:
    video: Path
    digest: str  # of the bytes that are meant
    stamp: str | None  # which the file had when they were read, if that is known


@dataclass(frozen=True)
class Listing(FileJob):
    """Asks for the Tracks of a video or a sound file."""


@dataclass(frozen=True)
class Listening(FileJob):
    """Asks for one track as mono Sound, and then for Listened."""

    index: int  # of its stream
    rate: int


@dataclass(frozen=True)
class Job(FileJob):
    """Without a `form`, fill the frame cache. With one, stream chunks, from that cache if it is there."""

    cached_frames: Path
    sampling: Sampling
    decoder: str
    form: Form | None = None


@dataclass(frozen=True)
class Recognition:
    """A job that asks for a Fingerprint."""

    video: Path
    digest: str
    openings: Collection[str] | None  # if given, a video that has none of them gets only its own opening


@dataclass(frozen=True)
class Task(FileJob):
    """Any other work on a video, which stores its own results. Each time that it yields comes as an empty Chunk.

    It is stopped there if the video has changed, so it yields once more before it stores what must be of these bytes.
    """

    work: Callable[[Path, Beat], Iterator[float]]  # is pickled


@dataclass(frozen=True)
class Chunk:
    times: list[float]
    fresh: list[bool]  # false for a frame that is left out of `pixels`, as it is much like the last one sent
    pixels: list[np.ndarray]  # each (height, width, 3) uint8
    also: list[tuple[np.ndarray, ...]]  # for each of those


@dataclass(frozen=True)
class Sound(Chunk):
    """A chunk with no frames."""

    samples: np.ndarray


@dataclass(frozen=True)
class Done:
    decoder: str
    seconds: float = 0  # the video's length


@dataclass(frozen=True)
class Fingerprint(Done):
    """Digests of the coded picture. Its `seconds` are those from the first frame to the last."""

    opening: str = ""
    whole: str = ""


@dataclass(frozen=True)
class Tracks(Done):
    parts: tuple["Part", ...] = ()  # of sound and subtitles


@dataclass(frozen=True)
class Listened(Done):
    damaged: tuple[float, ...] = ()  # the times at which the sound could not be decoded


@dataclass(frozen=True)
class Failed:
    cause: str


@dataclass(frozen=True)
class Audit(Job):
    """Asks for a Finding about the video, and about these entries of its cached frames and stills."""

    frames: tuple[Path, ...] = ()
    stills: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Finding(Done):
    misread: bool = False  # by the first release
    wrong: tuple[Path, ...] = ()


Event = Chunk | Done | Failed


def send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
