"""Cut a stream of frames into segments, holding only the one that is open."""

import math
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")
LEAST_CHANGE = 0.3  # between two samples, for a cut: MSVD clips pass it at 99% of joins and 5% of other steps
_SHORTEST = 1.0  # seconds; of two cuts closer than this, the plainer one counts
_PIECE, _LONGEST = 10.0, 15.0  # a shot that reaches the second length gives up a piece of the first
_MOST_KEPT = 96  # frames of one segment; a longer one is thinned as it grows
_SLACK = 1e-6


class Moment(NamedTuple, Generic[T]):
    time: float
    change: float  # from the moment before
    frame: T


def change(before: np.ndarray | None, after: np.ndarray) -> float:
    """The cosine distance between two frames' features."""
    if before is None:
        return 0.0
    return 1 - float(before @ after / max(np.linalg.norm(before) * np.linalg.norm(after), 1e-12))


def segments(moments: Iterable[Moment[T]], seconds: float | None) -> Iterator[list[Moment[T]]]:
    """By shots, or else every so many `seconds`. A short remainder stays with the segment before it."""
    piece, longest = (_PIECE, _LONGEST) if seconds is None else (seconds, seconds + min(_SHORTEST, seconds / 2))
    held: list[Moment[T]] = []
    start, cut = 0.0, None  # `cut` is a moment in `held`, which a plainer one may yet replace
    for moment in moments:
        if cut and moment.time - cut.time > _SHORTEST - _SLACK:
            done, held = _parted(held, cut.time)
            yield done
            start, cut = cut.time, None
        if moment.change > (cut.change if cut else LEAST_CHANGE) and moment.time - start > _SHORTEST - _SLACK:
            cut = moment
        held.append(moment)
        if not cut and moment.time - start > longest - _SLACK:
            done, held = _parted(held, start := start + piece)
            yield done
        if len(held) > _MOST_KEPT:
            held = _thinned(held, min(start + piece, cut.time if cut else math.inf))
    if held:
        yield held


def _parted(held: list[Moment[T]], time: float) -> tuple[list[Moment[T]], list[Moment[T]]]:
    at = sum(moment.time < time - _SLACK for moment in held)
    return held[:at], held[at:]


def _thinned(held: list[Moment[T]], spared_from: float) -> list[Moment[T]]:
    """Drop the frame whose neighbours are closest. The first stays, as do any that may open the next segment."""
    inner = [number for number in range(1, len(held) - 1) if held[number].time < spared_from - _SLACK]
    dropped = min(inner, key=lambda number: held[number + 1].time - held[number - 1].time, default=None)
    return [moment for number, moment in enumerate(held) if number != dropped]
