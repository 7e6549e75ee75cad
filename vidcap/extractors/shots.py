"""From a video's transitions to its shots, and from a stream of frames to segments, holding only the open one."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from vidcap.extractors.transitions import Transition

T = TypeVar("T")
_ONE_CUT = 0.1  # seconds; transitions that are closer are one
_BLANK_IN_CUT, _BLANK_IN_FADE = 0.4, 2.0  # a longer blank is a shot of its own
_SHORTEST = 0.45  # of a segment; a shorter shot joins the next
_SHORTEST_REST = 1.0  # of what is left after segments of one length
_PIECE, _LONGEST = 10.0, 15.0  # a shot that reaches the second length gives up a piece of the first
_MOST_KEPT = 96  # frames of one segment; a longer one is thinned as it grows
_SLACK = 6e-4  # Matroska rounds its times to milliseconds


class Shot(NamedTuple):
    """In frames. Those from `first` up to `last` are its own, and the others are mixed with a neighbour's or faded."""

    start: int
    first: int
    last: int


def shots_between(transitions: Iterable[Transition], blank: np.ndarray, times: np.ndarray) -> list[Shot]:
    """`blank` is for each frame, and `times` also has the end of the last."""
    shots, start, first = [], 0, 0
    for change in _joined(transitions, blank, times):
        # A video may open with a fade, or end in one, and has no other shot there.
        opens = change.first == 0 or (change.kind == "fade" and _is_passing(0, change.first, True, blank, times))
        if opens:
            first = change.last
            continue
        shots.append(Shot(start, first, change.first))
        if change.kind == "fade" and _is_passing(change.last, len(blank), True, blank, times):
            return shots
        start, first = change.middle, change.last
    return [*shots, Shot(start, first, len(blank))]


def _joined(transitions: Iterable[Transition], blank: np.ndarray, times: np.ndarray) -> Iterator[Transition]:
    """Make one of those that touch, or that have only a moment of blank between them."""
    groups: list[list[Transition]] = []
    end = 0
    for each in sorted(transitions):
        kinds = [member.kind for member in [*(groups[-1] if groups else []), each]]
        is_second_cut = kinds[-2:] == ["dissolve", "cut"] and "cut" in kinds[:-2]  # and that was a short, restless shot
        if not groups or is_second_cut or not _is_passing(end, each.first, "fade" in kinds, blank, times):
            groups.append([])
        groups[-1].append(each)
        end = max(end, each.last)
    for group in groups:
        kind = max(each.kind for each in group)  # by their names, a fade comes last and a cut first
        middles = [each.middle for each in group if each.kind == kind]
        sharpest = max(group, key=lambda each: each.strength)
        middle = sharpest.middle if sharpest.kind == "cut" else (middles[0] + middles[-1] + 1) // 2
        yield Transition(group[0].first, middle, max(each.last for each in group), kind)


def _is_passing(first: int, last: int, fades: bool, blank: np.ndarray, times: np.ndarray) -> bool:
    """Whether these frames are too few to be a shot."""
    longest = _ONE_CUT if not blank[first:last].all() else _BLANK_IN_FADE if fades else _BLANK_IN_CUT
    return bool(times[last] - times[first] < longest)


class Moment(NamedTuple, Generic[T]):
    time: float
    frame: T


class Segment(NamedTuple, Generic[T]):
    start: float
    moments: list[Moment[T]]


def lasting(starts: Sequence[float], seconds: float) -> list[float]:
    """Of the times at which a video's shots start, the cuts that leave each segment long enough to be read."""
    cuts = [0.0]
    for start in starts:
        if min(start - cuts[-1], seconds - start) >= _SHORTEST:
            cuts.append(start)
    return cuts[1:]


def segments(moments: Iterable[Moment[T]], how: Sequence[float] | float) -> Iterator[Segment[T]]:
    """At these cuts, or else every so many seconds. A short remainder stays with the segment before it."""
    if isinstance(how, Sequence):
        cuts, piece, longest = iter(how), _PIECE, _LONGEST
    else:
        cuts, piece, longest = iter(()), how, how + min(_SHORTEST_REST, how / 2)
    held: list[Moment[T]] = []
    start, cut = 0.0, next(cuts, math.inf)
    for moment in moments:
        while moment.time > cut - _SLACK:
            if held:
                yield Segment(start, held)
            held, start, cut = [], cut, next(cuts, math.inf)
        held.append(moment)
        if moment.time - start > longest - _SLACK:
            at = sum(each.time < start + piece - _SLACK for each in held)
            yield Segment(start, held[:at])
            held, start = held[at:], start + piece
        if len(held) > _MOST_KEPT:
            held = _thinned(held, start + piece)
    if held:
        yield Segment(start, held)


def _thinned(held: list[Moment[T]], spared_from: float) -> list[Moment[T]]:
    """Drop the frame whose neighbours are closest. The first stays, as do any that may open the next segment."""
    inner = [number for number in range(1, len(held) - 1) if held[number].time < spared_from - _SLACK]
    dropped = min(inner, key=lambda number: held[number + 1].time - held[number - 1].time, default=None)
    return [moment for number, moment in enumerate(held) if number != dropped]
