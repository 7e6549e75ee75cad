"""Generated clips in which shapes appear one after another. No single frame, nor their mean, gives the order."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

FPS = 12
_SIZE = 128
_FRAMES_PER_EVENT = 8  # two samples at 3 fps
_COLOURS = {"red": (220, 40, 40), "green": (40, 180, 60), "blue": (50, 80, 230), "yellow": (235, 215, 50)}
_SHAPES = ("circle", "square", "triangle")


@dataclass(frozen=True)
class Event:
    colour: str
    shape: str


@dataclass(frozen=True)
class Scene:
    events: tuple[Event, ...]
    seed: int

    @property
    def caption(self) -> str:
        return " then ".join(f"a {event.colour} {event.shape}" for event in self.events)

    def frames(self) -> Iterator[np.ndarray]:
        rng = random.Random(self.seed)
        grey = rng.randint(15, 60)
        for event in self.events:
            radius, x, y = rng.uniform(28, 38), rng.uniform(52, 76), rng.uniform(52, 76)
            across, down = rng.uniform(-1, 1), rng.uniform(-1, 1)
            for step in range(_FRAMES_PER_EVENT):
                image = Image.new("RGB", (_SIZE, _SIZE), (grey, grey, grey))
                _draw(image, event, x + across * step, y + down * step, radius)
                yield np.asarray(image)


def _draw(image: Image.Image, event: Event, x: float, y: float, radius: float) -> None:
    pen, fill = ImageDraw.Draw(image), _COLOURS[event.colour]
    if event.shape == "circle":
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill)
    else:
        pen.regular_polygon((x, y, 1.2 * radius), 4 if event.shape == "square" else 3, fill=fill)


def scenes() -> Iterator[Scene]:
    """Every sequence of three different events once, in a fixed random order: no two clips share a caption."""
    events = [Event(colour, shape) for colour in _COLOURS for shape in _SHAPES]
    sequences = list(itertools.permutations(events, 3))
    random.Random(0).shuffle(sequences)
    return (Scene(sequence, seed) for seed, sequence in enumerate(sequences))
