"""Choose how and when each description is spoken: briefly, in order, in a pause, and near what it describes.

A cue that takes all of a pause can crowd out the next two, so all are placed together, by dynamic programming. After
each cue, a schedule is kept unless another is both cheaper and silent sooner. Times are seconds of the original film.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from vidcap.text.cues import Span
from vidcap.text.english import dangles, keywords, sentence_ends, without_preamble
from vidcap.text.tokens import words

MARGIN = 0.25  # between narration and dialogue, or more narration
_REACH = 1.8  # how far from its span a cue may be spoken
_TEMPOS = (1.0, 1.08, 1.16, 1.25)
_LATELY = 30.0  # for how long after its span a description is not said again
_GRID = 0.25  # between the early starts that are tried
# Costs, where 1 is that of starting a second early.
_LATE, _OVERRUN, _TOO_FAR = 0.3, 0.5, 4.0  # for each second
_HURRY = 10.0  # for each unit of tempo
_AFTER, _SHORTER, _HOLD, _INTERRUPT, _DROP = 3.0, 8.0, 6.0, 6.0, 1000.0
_DROP_OWN = 100 * _DROP  # a person's cue is never dropped to make room for a model's
_USUAL, _FEWEST = 15, 4  # words; people write 11 to 15
_LEAST_NEW = 0.25  # of a caption's key words
_DIRECTIONS = frozenset("up down out off over under no not".split())  # stop words that change what happened
_VERB = re.compile(r"\b(?:is|are) \w+ \w|ing (?:an?|the) \w|\b(?:stand|sit|walk|run|hold|look)(?:s|t?ing|ning)\b")
# "And" and commas also join adjectives, as in "a long, black and white dog", so what follows them must open a phrase.
_PHRASE = re.compile(
    r"(?:,| and|, and) (?=(?:an?|the|he|she|they|\w+ing) )"
    r"|,? (?=(?:while|with|which|who|as|in|on|near|next to|against|under|surrounded by) )"
)


@dataclass(frozen=True)
class Take:
    """One wording, as the voice says it."""

    text: str
    seconds: float

    @cached_property
    def gist(self) -> frozenset[str]:
        return _gist(self.text)


@dataclass(frozen=True)
class Voiced:
    """A cue's times, with the ways in which the voice can say it."""

    start: float
    end: float
    takes: tuple[Take, ...]  # the fullest first
    own: bool  # a person wrote it or it is a title, so it is said even if it repeats, or outlasts its span


@dataclass(frozen=True, slots=True)
class Placed:
    number: int  # the cue's
    take: Take
    start: float
    tempo: float = 1.0
    held: bool = False  # the film stops at `start` for as long as this takes

    @property
    def seconds(self) -> float:
        return self.take.seconds / self.tempo


class Schedule(NamedTuple):
    placed: list[Placed]
    dropped: list[int]  # for want of room; the cues that are in neither list said nothing new


class Obstacle(Enum):
    """Why a cue was dropped."""

    LENGTH = "the words take longer to say than their time allows"
    DIALOGUE = "the dialogue leaves no room"
    OTHERS = "other descriptions take up its time"


class _State(NamedTuple):
    free: float  # when the next cue can start
    cost: float
    last: Placed | None
    before: "_State | None"

    def history(self) -> Iterator[Placed]:
        """The latest first."""
        state = self
        while state.last and state.before:
            yield state.last
            state = state.before


def place(
    cues: Sequence[Voiced],
    speech: Sequence[Span],
    length: float,
    quietest: Callable[[float, float], float] | None = None,
) -> Schedule:
    """`cues` and `speech` are in order. With `quietest`, which finds a break between words, the film may be held.

    Every cue is then spoken, even one that repeats another.
    """
    edges = [-MARGIN, *(edge for span in speech for edge in span), math.inf]
    pauses = [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < length]
    states = [_State(0.0, 0.0, None, None)]
    for number, cue in enumerate(cues):
        first = bisect_right(pauses, cue.start - _REACH, key=lambda pause: pause[1])
        near = pauses[first : bisect_left(pauses, cue.end + _REACH, key=lambda pause: pause[0])]
        found = []
        for state in states:
            takes, needed = (cue.takes, True) if quietest else _news(cue, cues, state)
            if not quietest:
                found.append(state._replace(cost=state.cost + (_DROP_OWN if cue.own else _DROP) * needed))
            for take in takes:
                cost = state.cost + _SHORTER * (take != cue.takes[0])
                for start, tempo, extra in _fits(cue, take, near, state.free, length):
                    placed = Placed(number, take, start, tempo)
                    found.append(_State(start + placed.seconds + MARGIN, cost + extra, placed, state))
                for start, extra in _holds(cue, near, state.free, length, quietest) if quietest else ():
                    found.append(_State(start, cost + extra, Placed(number, take, start, held=True), state))
        states = _best(found, cues[number + 1].start - _REACH if number + 1 < len(cues) else math.inf)
    return _schedule(cues, states[-1])


def obstacle(cue: Voiced, speech: Sequence[Span], length: float) -> Obstacle:
    """Found by placing the cue alone, first in silence and then among the dialogue."""
    if place([cue], [], length).dropped:
        return Obstacle.LENGTH
    return Obstacle.DIALOGUE if place([cue], speech, length).dropped else Obstacle.OTHERS


def _news(cue: Voiced, cues: Sequence[Voiced], state: _State) -> tuple[Sequence[Take], bool]:
    """The takes that would repeat nothing, and whether it would be a loss to say none."""
    takes = list(cue.takes)
    for said in () if cue.own else state.history():
        if cues[said.number].end < cue.start - _LATELY:
            break
        takes = [take for take in takes if not _repeats(take.gist, said.take.gist)]
    return takes, len(takes) == len(cue.takes)


def _fits(
    cue: Voiced, take: Take, pauses: list[Span], free: float, length: float
) -> Iterator[tuple[float, float, float]]:
    """Each start and tempo that is worth trying, with its cost."""
    for tempo in _TEMPOS:
        seconds = take.seconds / tempo
        last = cue.end + _REACH if cue.own else min(cue.end, cue.end + _REACH - seconds)
        for opens, closes in pauses:
            earliest = max(free, opens + MARGIN, cue.start - _REACH)
            latest = min(last, min(closes - MARGIN, length) - seconds)
            if earliest > latest:
                continue
            on_time = max(earliest, min(cue.start, latest))
            for step in range(math.ceil((on_time - earliest) / _GRID) + 1):
                start = max(earliest, on_time - step * _GRID)
                overrun = max(0.0, start + seconds - cue.end)
                cost = _OVERRUN * overrun + _TOO_FAR * max(0.0, overrun - _REACH) + _HURRY * (tempo - 1)
                yield start, tempo, _untimely(cue, start) + cost


def _holds(
    cue: Voiced, pauses: list[Span], free: float, length: float, quietest: Callable[[float, float], float]
) -> Iterator[tuple[float, float]]:
    """Each time at which to stop the film, with its cost: in any pause however short, or else between two words."""
    last = min(cue.end + _REACH, length)
    for opens, closes in pauses:
        margin = min(MARGIN, (closes - opens) / 2)
        earliest, latest = max(free, opens + margin, cue.start - _REACH), min(last, closes - margin)
        if earliest <= latest + 1e-9:
            start = max(earliest, min(cue.start, latest))
            yield start, _HOLD + _untimely(cue, start) + _AFTER * (start < cue.start)  # it would show the shot before
    start = max(free, quietest(cue.start, min(cue.start + _REACH, cue.end, length)))
    if start <= cue.end + _REACH:
        yield min(start, length), _HOLD + _INTERRUPT + _untimely(cue, start)


def _untimely(cue: Voiced, start: float) -> float:
    return max(cue.start - start, _LATE * (start - cue.start)) + _AFTER * (start > cue.end)


def _best(states: list[_State], needed_from: float) -> list[_State]:
    """From the soonest silent to the cheapest. All that are silent by `needed_from` count as equally soon."""
    kept: list[_State] = []
    for state in sorted(states, key=lambda state: (max(state.free, needed_from), state.cost)):
        if not kept or state.cost < kept[-1].cost:
            if len(kept) > 1 and state.free - kept[-2].free < _GRID / 2:
                kept.pop()  # or their number would grow without bound
            kept.append(state)
    return kept


def _schedule(cues: Sequence[Voiced], state: _State | None) -> Schedule:
    placed, dropped = [], []
    for number in reversed(range(len(cues))):
        assert state
        if state.last and state.last.number == number:
            placed.append(state.last)
            state = state.before
        elif _news(cues[number], cues, state)[1]:
            dropped.append(number)
    return Schedule(placed[::-1], dropped[::-1])


def wordings(caption: str) -> list[str]:
    """One or two ways to say a caption, the fuller first. It is shortened only by leaving out its end."""
    caption = without_preamble(caption)
    phrases = (caption[: found.start()] for found in _PHRASE.finditer(caption))
    cuts = [f"{text}." for text in phrases if _VERB.search(text) and not dangles(text) and text[-1] not in ".!?"]
    cuts += [caption[:end] for end in sentence_ends(caption)]
    options = sorted({caption, *(text for text in cuts if len(text.split()) >= _FEWEST)}, key=len)
    fuller = next((text for text in reversed(options) if len(text.split()) <= _USUAL), options[0])
    return list(dict.fromkeys([fuller, options[0]]))


def _gist(text: str) -> frozenset[str]:
    return frozenset(keywords(found := words(text))) | _DIRECTIONS.intersection(found)


def _repeats(new: frozenset[str], said: frozenset[str]) -> bool:
    """Whether one gist adds next to nothing to another."""
    return len(new - said) < _LEAST_NEW * len(new)
