"""One clip from a Python caller: a path, or frames in memory, which are then sampled as a file's would be."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from vidcap.configs import limits
from vidcap.configs.recipe import DEFAULT_FPS, Preprocessing, Sampling
from vidcap.errors import UsageError, VidcapError
from vidcap.files import PathLike
from vidcap.media.images import fit
from vidcap.media.sampling import Frame, Merged, instants
from vidcap.pipeline.captioning.footage import Footage
from vidcap.workspace.catalogue import Catalogue, Clip
from vidcap.workspace.discovery import find_videos
from vidcap.workspace.workdir import Workdir

_WANTED = "Frames must be RGB, as a uint8 array or tensor of shape (T, H, W, 3)"


@dataclass(frozen=True, eq=False)
class Frames:
    """A whole clip, at a constant rate."""

    pixels: np.ndarray  # (T, H, W, 3) uint8
    fps: Fraction

    def sampled(self, sampling: Sampling) -> Iterator[Frame]:
        """The frame on screen at each sampling instant."""
        for time in instants(len(self.pixels) / self.fps, sampling):
            yield Frame(float(time), np.ascontiguousarray(self.pixels[math.floor(time * self.fps)]))

    def footage(self, forms: tuple[Preprocessing, ...], rates: tuple[float, ...]) -> Footage:
        frames = {each.time: [fit(each.rgb, form) for form in forms] for each in self.sampled(Merged(rates=rates))}
        return Footage(np.array(list(frames)), list(frames.values()))


def as_frames(clip: Any, fps: Any, rates: tuple[float, ...]) -> Frames | None:
    """None if `clip` names a file. Without `fps`, frames are at the first of the model's `rates`."""
    first = clip[0] if isinstance(clip, list | tuple) and clip else clip
    if isinstance(first, str | os.PathLike):
        if fps is not None:
            raise UsageError(f"{first}: `fps` is for frames in memory. A video has its own.")
        return None
    fps = (*rates, DEFAULT_FPS)[0] if fps is None else fps
    if not isinstance(fps, Real) or not 0.001 <= float(fps) <= 1e6:
        raise UsageError(f"fps must be a number between 0.001 and 1,000,000, not {fps!r}.")
    frames = Frames(_pixels(clip), Fraction(float(fps)).limit_denominator(100_000))
    if len(frames.pixels) / frames.fps > limits.HOURS.value * 3600:
        raise UsageError(f"At {fps} fps, these frames last longer than {limits.HOURS}.")
    return frames


def _pixels(clip: Any) -> np.ndarray:
    try:
        pixels = np.asarray(clip.detach().cpu() if hasattr(clip, "detach") else clip)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{_WANTED}, and these cannot be made one ({error}).") from error
    shape = pixels.shape
    if not shape:
        raise UsageError(f"Pass a video's path, or its frames, and not a {type(clip).__name__}. {_WANTED}.")
    if len(shape) != 4 or shape[3] != 3 or 0 in shape:
        hint = " Move the channels last." if len(shape) == 4 and 3 in shape[:2] and shape[3] > 4 else ""
        hint += " For one picture, pass `frames[None]`." if len(shape) == 3 and shape[2] == 3 else ""
        raise UsageError(f"{_WANTED}, not {shape}.{hint}")
    if pixels.dtype != np.uint8:
        raise UsageError(f"{_WANTED}, not {pixels.dtype}. Scale their levels to 0-255, and convert them.")
    return pixels


def one_clip(path: PathLike, workdir: Workdir) -> Clip:
    videos, unfound = find_videos([Path(path)], workdir.root)
    if len(videos) > 1:
        raise VidcapError(f"{path}: there are several clips here. Name one.")
    clips, unread = Catalogue(workdir).identify(videos)
    for file, cause in (unfound | unread).items():
        raise VidcapError(f"{file}: {cause}")
    return clips[0]
