"""Timed descriptions: decode a video once, cut it into segments, and caption each as it closes."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from vidcap.configs.recipe import Preprocessing, Recipe, Sampling
from vidcap.configs.segments import Segments
from vidcap.errors import VideoError
from vidcap.extractors.batching import Vectors, embed
from vidcap.extractors.shots import Moment, change, segments
from vidcap.files import key_of, read_cached, write_record
from vidcap.media.jobs import Chunk, Done, Failed, Form
from vidcap.pipeline.captioning.describer import Describer, Footage
from vidcap.pipeline.decoding import Decoding, stream_frames
from vidcap.pipeline.features.backbones import Backbone, load_backbone
from vidcap.workspace.catalogue import Clip
from vidcap.workspace.workdir import Workdir

FORMAT = 1
_Frame = tuple[np.ndarray, ...]
# Cuts come from a small backbone of their own: one threshold then suits every model, trained or pretrained.
_WHOLE = Preprocessing((128, 128), 1.0, "squash", "bilinear", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_CUT_RECIPE = Recipe(Sampling(), "resnet18.a1_in1k", "", _WHOLE, "float32")


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    caption: str
    vector: tuple[float, ...] = ()  # see Said


@dataclass(frozen=True)
class _Cues:
    cues: list[Cue]


def cached_cues(describer: Describer, clip: Clip, how: Segments, beam: int | None) -> list[Cue] | None:
    found = read_cached(_entry(describer, clip, how, beam), _Cues, FORMAT)
    return found.cues if found else None


def cues(describer: Describer, clip: Clip, how: Segments, beam: int | None) -> Iterator[Cue]:
    """They cover the whole video. Neighbours with equal captions are one cue. Raises VideoError for a bad file."""
    if known := cached_cues(describer, clip, how, beam):
        yield from known
        return
    found: list[Cue] = []
    with closing(Watch(clip, describer.forms, describer.fps, how, describer.workdir)) as watch:
        for segment in watch.segments:
            start = segment[0].time
            footage = Footage(np.array([each.time - start for each in segment]), [each.frame for each in segment])
            said = describer.describe_footage(footage, beam)
            if found and said.caption in ("", found[-1].caption):
                continue
            if found:
                found[-1] = replace(found[-1], end=round(start, 3))
                yield found[-1]
            found.append(Cue(round(start, 3), math.inf, said.caption, said.vector))
    found[-1] = replace(found[-1], end=max(round(watch.seconds, 3), found[-1].start + 0.001))
    write_record(_entry(describer, clip, how, beam), _Cues(found), FORMAT)
    yield found[-1]


class Watch:
    """One pass over a video. `seconds` is its length, once the segments have run out."""

    def __init__(
        self, clip: Clip, forms: tuple[Preprocessing, ...], fps: float, how: Segments, workdir: Workdir
    ) -> None:
        self.seconds = 0.0
        self._frames = stream_frames([clip], workdir, Sampling(fps), Decoding(), Form(_WHOLE, also=forms))
        self._events = embed(self._frames, cut_finder(workdir).runtime) if how == "shots" else self._frames
        self.segments = segments(self._moments(), None if how == "shots" else how)

    def _moments(self) -> Iterator[Moment[_Frame]]:
        before = None
        for _, event in self._events:
            if isinstance(event, Vectors):
                yield Moment(event.times[0], change(before, event.vectors[0]), event.also[0])
                before = event.vectors[0]
            elif isinstance(event, Chunk):
                yield Moment(event.times[0], 0, event.also[0])
            elif isinstance(event, Done):
                self.seconds = event.seconds
            else:
                raise VideoError(event.cause)

    def close(self) -> None:
        self._events.close()
        self._frames.close()


@lru_cache(maxsize=1)
def cut_finder(workdir: Workdir) -> Backbone:
    return load_backbone(_CUT_RECIPE, None, "cpu", workdir)


def length_of(video: Path, workdir: Workdir) -> float:
    """In seconds. Raises VideoError for a bad file."""
    *_, (_, last) = stream_frames([Clip("", video, "")], workdir, Sampling(max_frames=1), Decoding(), Form(_WHOLE))
    if isinstance(last, Failed):
        raise VideoError(last.cause)
    assert isinstance(last, Done)
    return last.seconds


def _entry(describer: Describer, clip: Clip, how: Segments, beam: int | None) -> Path:
    return describer.cache(beam) / f"{key_of(clip.digest, how, FORMAT)}.json"
