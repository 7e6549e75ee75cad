"""The length, rate and size of the clips that a video generator is trained on, and how a picture is fitted to them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from vidcap.errors import UsageError, suggest

REASONS = ("blank", "freeze", "transition", "blur", "duplicate", "short")  # for which footage is left out
KEEPABLE = ("blank", "freeze", "blur", "duplicate")
_SMALLEST, _LARGEST = 16, 8192  # sides
_MOST_FRAMES = 1_000_000


class Trainer(NamedTuple):
    length: int
    fps: int
    short_side: int  # at most
    step: int  # a length is one more than a multiple of this
    multiple: int  # of which each side is one


TRAINERS = {
    "wan": Trainer(81, 16, 480, 4, 16),
    "hunyuan": Trainer(129, 24, 544, 4, 16),
    "ltx": Trainer(121, 24, 544, 8, 32),
}


@dataclass(frozen=True)
class Framing:
    window: tuple[int, int, int, int]  # left, top, width and height, in the picture that a player shows
    size: tuple[int, int]  # to which that is scaled

    @classmethod
    def whole(cls, size: tuple[int, int]) -> "Framing":
        return Shape().framing(size, (0, 0, 0, 0))


@dataclass(frozen=True)
class Shape:
    """What is None stays as it is in each shot."""

    length: int | None = None
    fps: Fraction | None = None
    size: tuple[int, int] | None = None
    short_side: float = math.inf
    multiple: int = 2

    @classmethod
    def of(
        cls, trainer: str | None, length: int | None, fps: float | str | None, size: str | Sequence[int] | None
    ) -> "Shape":
        rate, sides = None if fps is None else _rate(fps), None if size is None else _sides(size)
        if length is not None and not (isinstance(length, int) and 1 <= length <= _MOST_FRAMES):
            raise UsageError(f"`--length` is a number of frames from 1 to {_MOST_FRAMES:,}, not {length}.")
        if trainer is None:
            _check_sides(sides, 2, "H.264 video")
            return cls(length, rate, sides)
        if (known := TRAINERS.get(trainer.lower())) is None:
            raise UsageError(f"'{trainer}' is not a trainer that vidcap knows. {suggest(trainer, TRAINERS)}")
        _check_sides(sides, known.multiple, trainer)
        if length and (over := (length - 1) % known.step):
            near = f"{length - over} or {length - over + known.step}"
            raise UsageError(f"{trainer} takes lengths of {known.step}n+1 frames, and {length} is not one. Try {near}.")
        return cls(length or known.length, rate or Fraction(known.fps), sides, known.short_side, known.multiple)

    def __str__(self) -> str:
        length = f"{self.length} frames" if self.length else "any length"
        rate = f"{float(self.fps):.5g} fps" if self.fps else "any rate"
        size = "any size" if self.multiple == 2 else f"up to {self.short_side}p in steps of {self.multiple}"
        return f"{length}, {rate}, {'{}x{}'.format(*self.size) if self.size else size}"

    def framing(self, size: tuple[int, int], bars: Sequence[float]) -> Framing:
        """Crop the `bars` (top, bottom, left and right, as shares), then as little else as stretches nothing."""
        top, left = (2 * math.ceil(bar * side / 2) for bar, side in ((bars[0], size[1]), (bars[2], size[0])))
        width, height = int(size[0] * (1 - bars[3])) - left, int(size[1] * (1 - bars[1])) - top
        scale = min(1, self.short_side / min(width, height))
        own = [max(1, int(side * scale + 1e-6) // self.multiple) * self.multiple for side in (width, height)]
        to_width, to_height = self.size or own
        cover = max(to_width / width, to_height / height)
        scale = cover if self.size or scale < 1 else max(1, cover)
        wide = min(width, max(2, 2 * min(round(to_width / scale / 2), width // 2)))
        high = min(height, max(2, 2 * min(round(to_height / scale / 2), height // 2)))
        window = left + (width - wide) // 4 * 2, top + (height - high) // 4 * 2, wide, high
        return Framing(window, (to_width, to_height))


def _rate(fps: float | str) -> Fraction:
    """23.976, 29.97 and their like stand for the exact rates of NTSC."""
    try:
        rate = Fraction(str(fps))
    except (ValueError, ZeroDivisionError):
        rate = Fraction(0)
    if not 1 <= rate <= 240:
        raise UsageError(f"`--fps` is a rate from 1 to 240, such as 16 or 23.976, not '{fps}'.")
    ntsc = Fraction(1000 * math.ceil(rate), 1001)
    return ntsc if rate > 20 and abs(rate - ntsc) < 0.005 else rate.limit_denominator(1001)


def _sides(size: str | Sequence[int]) -> tuple[int, int]:
    text = size if isinstance(size, str) else "x".join(map(str, size))
    found = re.fullmatch(r"([0-9]{1,9})[xX]([0-9]{1,9})", text)
    if not found or not all(_SMALLEST <= int(side) <= _LARGEST for side in found.groups()):
        raise UsageError(
            f"`--size` is a width and a height from {_SMALLEST} to {_LARGEST}, as in 832x480, not '{text}'."
        )
    return int(found[1]), int(found[2])


def _check_sides(size: tuple[int, int] | None, multiple: int, user: str) -> None:
    if size and any(side % multiple for side in size):
        width, height = (max(1, round(side / multiple)) * multiple for side in size)
        raise UsageError(
            f"{user} needs sides that are multiples of {multiple}, and {size[0]}x{size[1]} has not. "
            f"Try {width}x{height}."
        )
