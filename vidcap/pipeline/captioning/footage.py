"""The decoded frames of clips and spans. `data.frames.span` is the rule for which frames a span has."""

import math
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vidcap.configs.recipe import DEFAULT_FPS, Preprocessing, Sampling
from vidcap.data.examples import Example
from vidcap.data.frames import nearest, span
from vidcap.errors import VideoError
from vidcap.media.jobs import Chunk, Done, Failed, Form
from vidcap.pipeline.decoding import Decoding, announce, stream_frames
from vidcap.workspace.catalogue import Clip
from vidcap.workspace.workdir import Workdir

Seen = tuple[Example, list[np.ndarray], float]  # with its frames, and its video's length in seconds
_SKIPPED = np.zeros(0)
_TINY = Form(Preprocessing((8, 8), 1.0, "squash", "bilinear", (0, 0, 0), (1, 1, 1)))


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


def length_of(clip: Clip, workdir: Workdir) -> float:
    """In seconds. Raises VideoError for a bad file."""
    *_, (_, last) = stream_frames([clip], workdir, Sampling(max_frames=1), Decoding(), _TINY)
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
    examples, frames = defaultdict(list), defaultdict[str, list[np.ndarray]](list)
    for example in wanted:
        examples[example.digest].append(example)
    clips = [Clip.of(first) for first, *_ in examples.values()]
    with closing(stream_frames(clips, workdir, sampling, Decoding(), Form(form), 0.25)) as events:
        for digest, event in events:
            if isinstance(event, Chunk):
                needed = any(len(frames[digest]) in wanted[example] for example in examples[digest])
                frames[digest].append(event.pixels[0] if needed else _SKIPPED)
                continue
            decoded = frames.pop(digest, [])
            for example in examples[digest]:
                if isinstance(event, Failed):
                    failed |= announce({Path(example.path): event.cause})
                else:
                    yield example, [decoded[n] for n in wanted[example] if n < len(decoded)], event.seconds
