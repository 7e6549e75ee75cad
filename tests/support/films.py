"""Generated shots, each a pan across a scene of its own, and ways to join them."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageFilter

from vidcap.media.pyav import write_video

FPS, WIDTH, HEIGHT = 24, 128, 72


def shot(seed, frames=48, speed=1):
    rng, wide = np.random.default_rng(seed), WIDTH + speed * frames
    coarse = Image.fromarray(rng.integers(40, 200, (4, wide // 20, 3), np.uint8)).resize((wide, HEIGHT), 3)
    fine = Image.fromarray(rng.integers(0, 60, (9, wide // 8), np.uint8)).resize((wide, HEIGHT), 0)
    scene = (np.asarray(coarse, int) + np.asarray(fine)[..., None] - 20).clip(30, 255).astype(np.uint8)
    return [scene[:, speed * number :][:, :WIDTH] for number in range(frames)]


def plain(level, frames=48):
    return [np.full((HEIGHT, WIDTH, 3), level, np.uint8)] * frames


def blurred(frames):
    return [np.asarray(Image.fromarray(frame).filter(ImageFilter.GaussianBlur(4))) for frame in frames]


def dissolved(before, after, frames):
    shares = np.linspace(0, 1, frames + 2)[1:-1]
    mixed = [(1 - share) * old + share * new for share, old, new in zip(shares, before[-frames:], after, strict=False)]
    return [*before[:-frames], *(each.round().astype(np.uint8) for each in mixed), *after[frames:]]


def faded(before, after, frames, level=0):
    """Each way takes so many frames, and one blank frame lies between."""
    return dissolved(dissolved(before, plain(level, 2 * frames + 1), frames), after, frames)


def film(path, *shots, fps=FPS):
    write_video(Path(path), (np.ascontiguousarray(frame) for each in shots for frame in each), fps)
    return Path(path)


def frames_in(path):
    """And their rate."""
    with av.open(f"file:{path}") as container:
        rate = Fraction(container.streams.video[0].average_rate)
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]), rate
