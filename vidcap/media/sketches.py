"""Every frame of a video as a tiny picture, and now and then as a larger one, to find and judge its shots by."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from vidcap.configs.recipe import DEFAULT_FPS, Sampling
from vidcap.media import sequence
from vidcap.media.pyav import timed_frames
from vidcap.media.pyav.container import open_video
from vidcap.media.pyav.picture import Screen
from vidcap.media.pyav.probe import probe
from vidcap.media.pyav.source import Source, read_source
from vidcap.media.sampling import Beat

_LOOK_SIDE = 384  # at most
_LOOK_EVERY = 0.5  # seconds
_BATCH_SECONDS, _BATCHES_AHEAD = 2.5, 10


class Sketch(NamedTuple):
    time: float  # when the frame comes on screen
    pixels: np.ndarray  # (side, side, 3) uint8: the whole frame, squashed
    look: np.ndarray | None  # the larger picture, in its own shape


class Sketched(NamedTuple):
    frames: Iterator[Sketch]
    seconds: float
    rate: Fraction  # at which a copy of the video would be written
    size: tuple[int, int]


def sketch_video(path: Path, side: int, threads: int, beat: Beat) -> Sketched:
    if path.is_dir():
        images = sequence.read(path, Sampling())
        small = (Image.fromarray(each.rgb).resize((side, side), Image.Resampling.BOX) for each in images.frames)
        frames = (Sketch(number / DEFAULT_FPS, np.asarray(each), None) for number, each in enumerate(small))
        return Sketched(frames, images.seconds, Fraction(DEFAULT_FPS), (0, 0))
    source = read_source(path, probe(path, beat))
    sketches = _sketches(source, side, threads, beat)
    return Sketched(_ahead(sketches) if threads > 1 else sketches, source.timeline.length, source.rate, source.size)


def _ahead(sketches: Iterator[Sketch]) -> Iterator[Sketch]:
    """Made in another thread, or the decoder would stand idle whenever the caller judges a stretch of them."""
    batches = (list(batch) for _, batch in groupby(sketches, lambda sketch: sketch.time // _BATCH_SECONDS))
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(lambda: next(batches, None)) for _ in range(_BATCHES_AHEAD))
        while batch := coming.popleft().result():
            coming.append(thread.submit(lambda: next(batches, None)))
            yield from batch


def _sketches(source: Source, side: int, threads: int, beat: Beat) -> Iterator[Sketch]:
    scale, rounding = min(1, _LOOK_SIDE / max(source.size)), float(source.timeline.rounding)
    width, height = (max(8, round(scale * length)) for length in source.size)
    screens, latest, next_look = None, 0.0, 0.0
    with open_video(source.path) as stream:
        for start, frame in timed_frames(stream, source.timeline, None, beat, threads):
            if screens is None:
                screen = Screen(frame, stream)
                screens = screen.resized(side, side), screen.resized(width, height)
            look, latest = None, max(latest, float(start) + rounding)
            if latest >= next_look:
                look, next_look = screens[1].show(frame), latest + _LOOK_EVERY
            yield Sketch(latest, screens[0].show(frame), look)
