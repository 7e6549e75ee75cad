"""How features were made. Features are comparable only within one recipe."""

from dataclasses import asdict, dataclass
from typing import Literal

from vidcap.errors import UsageError

DEFAULT_BACKBONE = "resnet50.a1_in1k"
DEFAULT_FPS = 3.0
DECODERS = ("auto", "decord", "pyav")

Precision = Literal["float32", "float16"]


@dataclass(frozen=True)
class Sampling:
    """Which instants of a video are read: k / fps seconds, thinned evenly to at most `max_frames`."""

    fps: float = DEFAULT_FPS
    max_frames: int | None = None

    def __post_init__(self) -> None:
        if not 0.001 <= self.fps <= 1000:
            raise UsageError(f"fps must be between 0.001 and 1000, not {self.fps}.")
        if self.max_frames is not None and self.max_frames < 1:
            raise UsageError(f"max-frames must be at least 1, not {self.max_frames}.")
        object.__setattr__(self, "fps", float(self.fps))  # 3 and 3.0 must give one cache key


@dataclass(frozen=True)
class Preprocessing:
    """timm's evaluation transform for a set of weights."""

    size: tuple[int, int]  # height, width
    crop_pct: float
    crop_mode: str
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class Recipe:
    sampling: Sampling
    backbone: str
    weights: str  # a digest of the tensors, whichever file they came from
    preprocessing: Preprocessing | None  # None for imported features
    precision: Precision

    @classmethod
    def unknown(cls, name: str, width: int) -> "Recipe":
        """For imported features, of which only a name and the width are known."""
        return cls(Sampling(), name, f"{width} wide", None, "float32")

    @property
    def imported(self) -> bool:
        return self.preprocessing is None

    def differences(self, other: "Recipe") -> list[str]:
        """Why `other`'s features cannot stand in for this recipe's.

        Precision is left out: it changes only rounding, and a model trained on a GPU must work on a laptop.
        """
        ours, theirs = asdict(self), asdict(other)
        return [name for name in ours if name != "precision" and ours[name] != theirs[name]]

    def __str__(self) -> str:
        if self.imported:
            return f"imported '{self.backbone}', {self.weights}, of unknown recipe"
        cap = f", at most {self.sampling.max_frames} frames" if self.sampling.max_frames else ""
        return f"{self.backbone} at {self.sampling.fps:g} fps{cap}, {self.precision}"
