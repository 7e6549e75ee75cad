"""How features were made. Features are comparable only within one recipe."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from vidcap.errors import UsageError
from vidcap.files import keyed_fields

DEFAULT_FPS = 3.0
FAST_REUSE = 20.0  # `--fast`; see Recipe.reuse
DECODERS = ("auto", "decord", "pyav")

Precision = Literal["float32", "float16", "int8"]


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
    """The evaluation transform for a set of weights, in timm's terms."""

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
    reuse: float = 0.0  # a frame within this many levels (of 255) of the last one computed takes that one's features
    embedding_head: bool = False  # through CLIP's projection or a lone tower's pooling, which older recipes skip
    revision: str | None = None  # of a VLM whose vision tokens these are, so that it is tuned in the same one
    aliases: tuple[str, ...] = field(default=(), compare=False)  # other digests of the same weights
    unmerged: bool = False  # a VLM's tower in 8 bits keeps every patch, as any other backbone does

    @classmethod
    def unknown(cls, name: str, width: int) -> "Recipe":
        """For imported features, of which only a name and the width are known."""
        return cls(Sampling(), name, f"{width} wide", None, "float32")

    @property
    def imported(self) -> bool:
        return self.preprocessing is None

    @property
    def digests(self) -> set[str]:
        return {self.weights, *self.aliases}

    @property
    def uncapped(self) -> "Recipe":
        return replace(self, sampling=replace(self.sampling, max_frames=None))

    @property
    def stand_ins(self) -> list["Recipe"]:
        """Itself, and the same in any other precision that will do."""
        precisions: list[Precision] = [self.precision, "float32", "float16"]
        return [
            each for each in dict.fromkeys(replace(self, precision=p) for p in precisions) if not self.differences(each)
        ]

    def differences(self, other: "Recipe") -> list[str]:
        """Why `other`'s features cannot stand in for this recipe's.

        The two float precisions differ only in rounding, and a model trained on a GPU must work on a laptop.
        """
        ours, theirs = (asdict(recipe) | {"precision": recipe.precision == "int8"} for recipe in (self, other))
        alike = ("aliases", "weights") if self.digests & other.digests else ("aliases",)
        return [name for name in ours if ours[name] != theirs[name] and name not in alike]

    @property
    def identity(self) -> dict[str, Any]:
        """What a store's key is made from. Unlike other keys, it has no `reuse` while that is off."""
        return {name: value for name, value in keyed_fields(self).items() if name != "reuse" or value}

    def __str__(self) -> str:
        if self.imported:
            return f"imported '{self.backbone}', {self.weights}, of unknown recipe"
        cap = f", at most {self.sampling.max_frames} frames" if self.sampling.max_frames else ""
        name = f"{self.backbone} with its embedding head" if self.embedding_head else self.backbone
        switches = ", unmerged" * self.unmerged + ", fast" * bool(self.reuse)
        return f"{name} at {self.sampling.fps:g} fps{cap}, {self.precision}{switches}"


def recipe_differences(ours: Sequence[Recipe], theirs: Sequence[Recipe]) -> list[str]:
    """As `Recipe.differences`, for features that may be fused from several."""
    if len(ours) != len(theirs):
        return ["number of backbones"]
    return list(dict.fromkeys(name for one, other in zip(ours, theirs, strict=True) for name in one.differences(other)))
