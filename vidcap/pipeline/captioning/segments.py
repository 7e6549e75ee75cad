"""Timed descriptions: decode a video once, cut it into segments, and caption each as it closes."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from vidcap.configs.recipe import DEFAULT_FPS, Preprocessing, Recipe, Sampling
from vidcap.configs.segments import Segments
from vidcap.errors import VideoError
from vidcap.extractors.batching import Vectors, embed
from vidcap.extractors.shots import Moment, change, segments
from vidcap.media.jobs import Chunk, Done, Form
from vidcap.media.sampling import Merged
from vidcap.pipeline.captioning.describer import Describer
from vidcap.pipeline.captioning.footage import Footage
from vidcap.pipeline.decoding import Decoding, stream_frames
from vidcap.pipeline.features.backbones import Backbone, load_backbone
from vidcap.workspace.catalogue import Clip
from vidcap.workspace.workdir import Workdir

_Frame = tuple[np.ndarray, ...]
# Cuts come from a small backbone of their own: one threshold then suits every model, trained or pretrained.
_WHOLE = Preprocessing((128, 128), 1.0, "squash", "bilinear", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_CUT_RECIPE = Recipe(Sampling(), "resnet18.a1_in1k", "", _WHOLE, "float32")


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    caption: str
    vector: tuple[float, ...] = ()  # in the model's joint space, if it has one


def describe_segments(
    describer: Describer, clip: Clip, how: Segments, say: Callable[[Footage], str], workdir: Workdir
) -> Iterator[Cue]:
    """Cues that cover the whole video, each as soon as it closes. Neighbours with equal captions are one cue."""
    cue: Cue | None = None
    with closing(Segmenter(clip, describer.forms, describer.rates, how, workdir)) as segmenter:
        for segment in segmenter.segments:
            footage = Footage(np.array([each.time for each in segment]), [each.frame for each in segment])
            caption, start = say(footage), round(segment[0].time, 3)
            if cue and caption in ("", cue.caption):
                continue
            if cue:
                yield replace(cue, end=start)
            space = describer.joint_space
            cue = Cue(start, math.inf, caption, tuple(space.of_footage(footage).round(5).tolist()) if space else ())
    assert cue
    yield replace(cue, end=max(round(segmenter.seconds, 3), cue.start + 0.001))


class Segmenter:
    """One pass over a video. `seconds` is its length, once the segments have run out."""

    def __init__(
        self, clip: Clip, forms: tuple[Preprocessing, ...], rates: tuple[float, ...], how: Segments, workdir: Workdir
    ) -> None:
        self.seconds = 0.0
        others = tuple(sorted(set(rates) - {DEFAULT_FPS}))
        sampling = Merged(rates=others) if others else Sampling()
        self._frames = stream_frames([clip], workdir, sampling, Decoding(), Form(_WHOLE, also=forms))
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
