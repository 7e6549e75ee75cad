"""A timed line of text: a model's description, a person's correction of it, or a line of a script."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

Span = tuple[float, float]  # seconds
WHOLE: Span = (0.0, math.inf)  # all of a video, however long it is


@dataclass(frozen=True)
class Cue:
    """Caches store it by these field names."""

    start: float
    end: float
    caption: str
    vector: tuple[float, ...] = ()  # in the model's joint space, if it has one
    corrected: bool = False  # the words are a person's

    @property
    def span(self) -> Span:
        return self.start, self.end


def shown_times(span: Span) -> Span | tuple[None, None]:
    """To a user, a line about the whole video has no times."""
    return (None, None) if span == WHOLE else span


def one_at_a_time(cues: Iterable[Cue], between: str = "\n") -> Iterator[Cue]:
    """The same words at every moment, in cues that never overlap. Those that show together are joined in order."""
    waiting, showing = sorted(cues, key=lambda cue: cue.start)[::-1], list[Cue]()
    for start, end in pairwise(sorted({edge for cue in waiting for edge in cue.span})):
        while waiting and waiting[-1].start <= start:
            showing.append(waiting.pop())
        if showing := [cue for cue in showing if cue.end > start]:
            yield Cue(start, end, between.join(dict.fromkeys(cue.caption for cue in showing)))
