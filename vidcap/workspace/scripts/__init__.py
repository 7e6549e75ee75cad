"""A video's script: a list of cues that have identities, and the changes that made it.

The model's draft shows only from `draft_from` on, and only around the script's own cues. The first edit takes the
draft into the list, so that from then on a cue changes only when a change names it.
"""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from vidcap.files import key_of
from vidcap.text.cues import WHOLE, Cue, Span

WHOLE_ID = "whole"  # names the one description that has no times
Action = Literal["adopt", "add", "edit", "delete", "split", "merge", "redraft", "undo"]
_SHORTEST = 0.999  # seconds; what is left of a cue that gave way is not worth showing for less
_NEARLY_ALL = 0.9  # of a video; a person's cue that lasts so long describes all of it


@dataclass(frozen=True)
class ScriptCue:
    id: str
    start: float | None
    end: float | None
    caption: str
    by: Literal["model", "person", "whole"] = "person"  # the last is a person's words for the whole video, as a cue
    version: int = 0  # of the script, when it was written
    hides: Span | None = None  # of the draft, beside its own time

    @property
    def span(self) -> Span:
        return WHOLE if self.start is None or self.end is None else (self.start, self.end)

    @property
    def cue(self) -> Cue:
        return Cue(*self.span, self.caption, corrected=self.by != "model")


@dataclass(frozen=True)
class Change:
    key: str
    action: Action
    cues: dict[str, ScriptCue | None]  # as they are afterwards, by id; None for one that is gone
    draft_from: float | None  # as it is afterwards
    undoes: str | None = None  # another change's key


@dataclass(frozen=True)
class Step:
    """A change, with what it takes to reverse it."""

    change: Change
    version: int  # that it made
    cues_before: dict[str, ScriptCue | None]
    draft_from_before: float | None

    @property
    def moves_draft(self) -> bool:
        return self.change.draft_from != self.draft_from_before


@dataclass
class Script:
    """Readers share one, so only a `copy` is ever changed."""

    cues: dict[str, ScriptCue] = field(default_factory=dict)
    draft_from: float | None = 0.0  # seconds; None if no draft shows
    steps: list[Step] = field(default_factory=list)
    standing: dict[str, Step] = field(default_factory=dict)  # those that can be undone, by key, oldest first
    _touched: dict[str, tuple[Step, ...]] = field(default_factory=dict)  # by a cue's id

    @property
    def version(self) -> int:
        return len(self.steps)

    @property
    def complete(self) -> bool:
        """Whether it needs no model."""
        return self.draft_from is None

    def copy(self) -> "Script":
        return Script(dict(self.cues), self.draft_from, list(self.steps), dict(self.standing), dict(self._touched))

    def apply(self, change: Change) -> None:
        step = Step(change, self.version + 1, {name: self.cues.get(name) for name in change.cues}, self.draft_from)
        self.steps.append(step)
        undone = self.standing.pop(change.undoes, None) if change.undoes else None
        if change.action != "undo":
            self.standing[change.key] = step
        self.draft_from = change.draft_from
        for name, cue in change.cues.items():
            if cue:
                self.cues[name] = cue
            else:
                self.cues.pop(name, None)
            if (undone or step).change.action != "adopt":  # which leaves every cue as it was shown
                self._touched[name] = (*self._touched.get(name, ()), step)

    # History

    def changed_at(self, name: str) -> int:
        """The version in which that cue was last changed."""
        return steps[-1].version if (steps := self._touched.get(name)) else 0

    def last_step(self) -> Step | None:
        """The latest that a user can undo."""
        return next((step for step in reversed(self.standing.values()) if step.change.action != "adopt"), None)

    def last_step_of(self, cue: ScriptCue) -> Step | None:
        """The one that made this cue what it is, unless it only gave way to another."""
        steps = (step for step in reversed(self._touched.get(cue.id, ())) if step.change.key in self.standing)
        step = next(steps, None)
        made_it = step and step.change.cues[cue.id] and (len(step.change.cues) == 1 or step.version == cue.version)
        return step if made_it else None

    # What it says

    def own(self) -> list[ScriptCue]:
        """What a person wrote, oldest first."""
        return sorted(
            (cue for cue in self.cues.values() if cue.by == "person"), key=lambda cue: (cue.version, cue.span)
        )

    def whole(self, seconds: float) -> ScriptCue | None:
        """A person's words for all of a video of this length, which is 0 if it is not known."""
        least = _NEARLY_ALL * seconds or math.inf
        long = (cue for cue in self.cues.values() if cue.end is None or cue.end - (cue.start or 0) >= least)
        return max((cue for cue in long if cue.by == "person"), key=lambda cue: cue.version, default=None)

    def taken(self) -> list[Span]:
        """The times at which the draft does not show, in order, and apart from each other."""
        spans = [span for cue in self.cues.values() for span in (cue.span, cue.hides) if span and span != WHOLE]
        if self.draft_from != 0:
            spans.append((0, self.draft_from or math.inf))
        joined: list[Span] = []
        for start, end in sorted(spans):
            if joined and start <= joined[-1][1]:
                joined[-1] = joined[-1][0], max(end, joined[-1][1])
            else:
                joined.append((start, end))
        return joined

    def lines(self, draft: Iterable[Cue], unfinished: bool = False) -> Iterator[ScriptCue]:
        """The timed cues in order, as the draft's come. A complete script does not read the draft.

        Words for the whole video open the draft, in place of its first cue. No cue outlasts a finished draft.
        """
        timed = (cue for cue in self.cues.values() if cue.id != WHOLE_ID)
        waiting, last = deque(sorted(timed, key=lambda cue: (cue.span, cue.id))), math.inf
        taken, opening = self.taken(), self.cues.get(WHOLE_ID)
        for number, cue in enumerate(() if self.complete else draft):
            last = math.inf if unfinished else cue.end
            for start, end in uncovered(cue.span, overlapping(taken, cue.span)):
                while waiting and waiting[0].span[0] < start:
                    yield waiting.popleft()
                if opening and not number:
                    yield self._drafted(start, end, opening.caption, "whole")
                else:
                    yield self._drafted(start, end, cue.caption, "model")
        for line in waiting:
            if line.span[0] < last:
                yield replace(line, end=last) if line.span[1] > last else line

    def _drafted(self, start: float, end: float, caption: str, by: Literal["model", "whole"]) -> ScriptCue:
        """Its id comes from what it says and when, so an edit of a draft that has since changed names nothing."""
        name = key_of(float(start), float(end), caption)
        while name in self.cues:  # that cue was moved away
            name = key_of(name)
        return ScriptCue(name, start, end, caption, by)


def overlapping(spans: list[Span], span: Span) -> list[Span]:
    """Of spans that are in order and apart."""
    first = bisect_right(spans, span[0], key=lambda each: each[1])
    return spans[first : bisect_left(spans, span[1], key=lambda each: each[0])]


def uncovered(span: Span, covers: Iterable[Span]) -> Iterator[Span]:
    """What the covers leave of a span, less any sliver: a part that is under a second, and under half of it."""
    start, end = span
    shortest = min(_SHORTEST, (end - start) / 2)
    for first, last in [*sorted(cover for cover in covers if cover[0] < end and cover[1] > start), (end, end)]:
        if first - start >= shortest:
            yield start, first
        start = max(start, last)
