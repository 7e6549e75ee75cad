"""The frames of clips and spans, decoded from a file or given by a Python caller, and sampled alike.

`data.examples.span` is the rule for which frames a span has.
"""

import math
import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from vidcap.configs import limits
from vidcap.configs.recipe import DEFAULT_FPS, Preprocessing, Sampling
from vidcap.data.examples import Example, nearest, span
from vidcap.errors import UsageError, VidcapError, VideoError
from vidcap.files import PathLike
from vidcap.media.images import fit
from vidcap.media.jobs import Chunk, Done, Failed, Form
from vidcap.media.sampling import Frame, Merged, instants
from vidcap.pipeline.decoding import Decoding, announce, stream_frames
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue, Clip
from vidcap.workspace.discovery import find_videos

TINY = Preprocessing((8, 8), 1.0, "squash", "bilinear", (0, 0, 0), (1, 1, 1))  # where no frame is needed
_WANTED = "Frames must be RGB, as a uint8 array or tensor of shape (T, H, W, 3)"


@dataclass(frozen=True, eq=False)
class Footage:
    """A span of video, in memory."""

    times: np.ndarray  # (T,) seconds from the start of the video
    frames: Sequence[Sequence[np.ndarray]]  # each in all of a describer's `forms`

    def sampled(self, sampling: Sampling) -> np.ndarray:
        """The numbers of the frames that this span has under `sampling`."""
        first, last, fps = self.times[0], self.times[-1], sampling.fps
        grid = np.arange(math.floor(first * fps), math.ceil(last * fps) + 1) / fps
        return np.unique(nearest(self.times, grid[span(grid, first, last + 1e-5, sampling.max_frames)]))


Seen = tuple[Example, Footage, float]  # with its video's length in seconds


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


def length_of(clip: Clip, workdir: Workdir) -> float:
    """In seconds. Raises VideoError for a bad file."""
    *_, (_, last) = stream_frames([clip], workdir, Sampling(max_frames=1), Decoding(), Form(TINY))
    if isinstance(last, Failed):
        raise VideoError(last.cause)
    assert isinstance(last, Done)
    return last.seconds


def frames_of(
    examples: list[Example], form: Preprocessing, most: int, workdir: Workdir, failed: dict[Path, str]
) -> Generator[Seen, None, None]:
    """Up to `most` frames of each. A whole clip is decoded only there, and a video's spans share one pass over it."""
    wholes = [example for example in examples if example.start is None]
    yield from _decode(dict.fromkeys(wholes, range(most)), Sampling(max_frames=most), form, workdir, failed)
    spans, lengths = dict[Example, Sequence[int]](), dict[str, float]()
    for example in examples:
        if example.start is None or example.end is None:
            continue
        try:
            length = lengths[example.digest] = lengths.get(example.digest) or length_of(Clip.of(example), workdir)
            if example.start > length + 0.5:
                raise VideoError("it has no frames at that time.")
            times = np.arange(max(1, math.ceil(length * DEFAULT_FPS - 1e-6))) / DEFAULT_FPS
            spans[example] = span(times, example.start, example.end, most).tolist()
        except VideoError as error:
            failed |= announce({Path(example.path): str(error)})
    yield from _decode(spans, Sampling(), form, workdir, failed)


def _decode(
    wanted: dict[Example, Sequence[int]],
    sampling: Sampling,
    form: Preprocessing,
    workdir: Workdir,
    failed: dict[Path, str],
) -> Generator[Seen, None, None]:
    """`wanted` has the numbers of each example's frames."""
    examples, frames = defaultdict(list), defaultdict[str, list[Chunk | None]](list)
    for example in wanted:
        examples[example.digest].append(example)
    clips = [Clip.of(first) for first, *_ in examples.values()]
    with closing(stream_frames(clips, workdir, sampling, Decoding(), Form(form), 0.25)) as events:
        for digest, event in events:
            if isinstance(event, Chunk):
                needed = any(len(frames[digest]) in wanted[example] for example in examples[digest])
                frames[digest].append(event if needed else None)
                continue
            decoded = frames.pop(digest, [])
            for example in examples[digest]:
                if isinstance(event, Failed):
                    failed |= announce({Path(example.path): event.cause})
                else:
                    own = [each for n in wanted[example] if n < len(decoded) and (each := decoded[n])]
                    footage = Footage(np.array([each.times[0] for each in own]), [each.pixels for each in own])
                    yield example, footage, event.seconds
