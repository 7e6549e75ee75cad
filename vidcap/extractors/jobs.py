"""What a decoding worker is asked to do, and what it answers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vidcap.configs.recipe import Preprocessing, Sampling


@dataclass(frozen=True)
class Job:
    """Without `preprocessing`, fill the frame cache. With it, stream chunks, from that cache if it is there."""

    video: Path
    cached_frames: Path
    sampling: Sampling
    decoder: str
    preprocessing: Preprocessing | None = None
    chunk_size: int = 1


@dataclass(frozen=True)
class Chunk:
    times: list[float]
    pixels: np.ndarray  # (frames, height, width, 3) uint8


@dataclass(frozen=True)
class Done:
    decoder: str


@dataclass(frozen=True)
class Failed:
    cause: str


Event = Chunk | Done | Failed
