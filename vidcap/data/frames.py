"""Choose which of a clip's frames a model reads."""

import math
from collections.abc import Sequence

import numpy as np

from vidcap.media.sampling import thin


def drop(frames: np.ndarray, chance: float, seed: int) -> np.ndarray:
    """Leave out each frame with that chance, but keep one."""
    luck = np.random.default_rng(seed).random(len(frames))
    return frames[luck >= min(chance, luck.max())]


def interleave(total: int, span: int, most_views: int) -> list[np.ndarray]:
    """Deal a long clip's frames into views of at most `span`, each running from its start to its end.

    An encoder that has only seen `span` frames at a time then reads nothing unfamiliar, and few frames are wasted.
    """
    frames = thin(total, span * most_views)
    views = math.ceil(len(frames) / span)
    return [frames[view::views] for view in range(views)]


def span(times: np.ndarray, start: float, end: float, most: int | None = None) -> np.ndarray:
    """The numbers of a span's frames among a video's samples. Training and every describer go by this.

    They are those from `start` up to `end` seconds, thinned to `most`, or the nearest if the span falls between two.
    """
    first, last = np.searchsorted(times, [start - 1e-6, end - 1e-6])
    if first < last:
        return first + thin(last - first, most)
    return nearest(times, np.array([(start + end) / 2]))


def nearest(times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each wanted time, the number of the closest among rising `times`. A tie goes to the earlier."""
    return np.searchsorted((times[1:] + times[:-1]) / 2, wanted)


def pad_frames(clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Features (B, T, D), and a mask (B, T) that is true on real frames."""
    lengths = np.array([len(clip) for clip in clips])
    mask = np.arange(lengths.max()) < lengths[:, None]
    features = np.zeros((*mask.shape, clips[0].shape[1]), np.float32)
    features[mask] = np.concatenate(clips)
    return features, mask
