"""The edits that a user can make to a script. Each changes only the cues that it names, so cues may overlap."""

import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from vidcap.errors import UsageError, VidcapError
from vidcap.text.cues import Cue, Span
from vidcap.text.english import sentence_ends
from vidcap.text.tokens import one_line, words
from vidcap.workspace.scripts import WHOLE_ID, Action, Change, Script, ScriptCue, Step, uncovered

LONGEST = 2000  # characters in a cue
_SHORTEST_HALF = 0.1  # seconds, of a cue that is split


class Stale(VidcapError):
    """An edit was made with something in mind that has since changed."""


class Draft(NamedTuple):
    """A model's cues."""

    cues: Sequence[Cue] = ()
    unfinished: bool = False  # more are coming


@dataclass
class Editor:
    script: Script
    seen: int  # the version that the user had before them
    read_draft: Callable[[], Draft] = Draft  # a complete script seldom needs it

    def add(self, span: Span, caption: str) -> None:
        self._adopt()
        self._commit("add", [self._new(span, caption)])

    def edit(self, name: str, span: Span | None, caption: str | None) -> None:
        """What is None stays. The words count as the user's from now on."""
        self._adopt()
        cue = self._named(name)
        new = self._new(span or cue.span, cue.caption if caption is None else caption)
        self._commit("edit", [replace(new, id=name)])

    def edit_whole(self, caption: str) -> None:
        self._check(WHOLE_ID)
        if not self.script.complete and self._draft.cues:  # or these words would take the place of its first cue
            self._adopt()
        self._commit("edit", [self._new(None, caption)])

    def delete(self, name: str) -> None:
        self._adopt()
        self._commit("delete", [], [self._named(name)])

    def split(self, name: str, time: float) -> None:
        self._adopt()
        cue = self._named(name)
        start, end = cue.span
        if not start + _SHORTEST_HALF <= time <= end - _SHORTEST_HALF:
            raise UsageError("A cue is split at a time inside it. Move the playhead further from its ends.")
        first, second = _halves(cue.caption, (time - start) / (end - start))
        halves = self._new((start, time), first), self._new((time, end), second)
        self._commit("split", [replace(halves[0], id=name, by=cue.by), replace(halves[1], by=cue.by)])

    def merge(self, name: str, other: str) -> None:
        if name == other:
            raise UsageError("A cue is merged with another cue.")
        self._adopt()
        first, second = sorted((self._named(name), self._named(other)), key=lambda cue: cue.span)
        span = first.span[0], max(first.span[1], second.span[1])
        new = self._new(span, " ".join(dict.fromkeys([first.caption, second.caption])))
        self._commit("merge", [replace(new, id=first.id, by=first.by if first.by == second.by else "person")], [second])

    def redraft(self) -> None:
        """Keep what a person wrote, and let the model's draft show around it again."""
        if self.seen != self.script.version:
            raise Stale("The script was changed elsewhere, so this was not done. Look at it again.")
        drafted = dict.fromkeys(cue.id for cue in self.script.cues.values() if cue.by != "person")
        self.script.apply(Change(_new_key(), "redraft", drafted, 0))

    def correct(self, span: Span | None, caption: str) -> None:
        """Name a time and not a cue. Cues give way there, though a person's is lost only if it has just these times."""
        put, gone = [self._new(span, caption)], []
        for cue in self.script.cues.values():
            if not span or cue.start is None or cue.end is None or cue.start >= span[1] or cue.end <= span[0]:
                continue
            parts = list(uncovered(cue.span, [span]))
            if cue.span == span:
                put[0] = replace(put[0], hides=cue.hides)
            if parts or cue.by != "person" or cue.span == span:
                put += [replace(cue, id=_new_key(), start=start, end=end) for start, end in parts]
                gone.append(cue)
        self._commit("edit", put, gone)

    def undo(self, key: str) -> None:
        """Take back one change, unless its cues were changed again. To undo an undoing is to redo."""
        script = self.script
        step = next((step for step in reversed(script.steps) if step.change.key == key), None)
        if not step or step.change.action == "adopt" or not (key in script.standing or step.change.undoes):
            raise Stale("That change has been undone already.")
        if step.change.undoes and step.draft_from_before != 0:
            self._adopt()
        same = all(script.cues.get(name) == cue for name, cue in step.change.cues.items())
        if not same or (step.moves_draft and script.draft_from != step.change.draft_from):
            raise Stale("That cannot be taken back, as its cues have been changed since.")
        draft_from = step.draft_from_before if step.moves_draft else script.draft_from
        if step.change.undoes:
            action = next(each.change.action for each in script.steps if each.change.key == step.change.undoes)
            script.apply(Change(_new_key(), action, step.cues_before, draft_from))
        else:
            script.apply(Change(_new_key(), "undo", step.cues_before | self._uncovered_by(step), draft_from, key))
            self._release()

    def _uncovered_by(self, step: Step) -> dict[str, ScriptCue | None]:
        """The model's words that a correction hid, if the draft has since been adopted without them."""
        if step.draft_from_before != 0 or self.script.draft_from == 0:
            return {}
        freed = [span for cue in step.change.cues.values() if cue and cue.end for span in (cue.span, cue.hides) if span]
        left = {name: cue for name, cue in (self.script.cues | step.cues_before).items() if cue}
        lines = (line for line in Script(left).lines(*self._draft) if line.id not in left)
        return {line.id: line for line in lines if any(a < line.span[1] and line.span[0] < b for a, b in freed)}

    @cached_property
    def _draft(self) -> Draft:
        return self.read_draft()

    def _adopt(self) -> None:
        """Take the cues that show into the list. What a model has yet to describe may still join them."""
        script = self.script
        if script.complete:
            return
        cues, unfinished = self._draft
        shown = {line.id: line for line in script.lines(cues, unfinished)}
        timed = [name for name in script.cues | shown if name != WHOLE_ID]
        changed = {name: shown.get(name) for name in timed if shown.get(name) != script.cues.get(name)}
        draft_from = max(script.draft_from or 0, cues[-1].end if cues else 0) if unfinished else None
        if changed or draft_from != script.draft_from:
            script.apply(Change(_new_key(), "adopt", changed, draft_from))

    def _release(self) -> None:
        """Once every edit is undone, a later model may draft again. No cue may look different for that now."""
        step = next(reversed(self.script.standing.values()), None)
        if not step or step.change.action != "adopt":
            return
        change = Change(_new_key(), "undo", step.cues_before, step.draft_from_before, step.change.key)
        (released := self.script.copy()).apply(change)
        if list(released.lines(*self._draft)) == list(self.script.lines(*self._draft)):
            self.script.apply(change)

    def _named(self, name: str) -> ScriptCue:
        if name == WHOLE_ID:
            raise UsageError("The description of the whole video has no times. Only its words can be changed.")
        if name not in self.script.cues:
            raise Stale("That cue is no longer in the script, so nothing was changed.")
        self._check(name)
        return self.script.cues[name]

    def _check(self, name: str) -> None:
        if not self.script.changed_at(name) <= self.seen <= self.script.version:
            raise Stale("That description was changed elsewhere in the meantime, so nothing was changed.")

    def _new(self, span: Span | None, caption: str) -> ScriptCue:
        if not words(caption := one_line(caption)):
            raise UsageError("A caption needs at least one word.")
        if len(caption) > LONGEST:
            raise UsageError(f"A caption has at most {LONGEST:,} characters.")
        start, end = span or (None, None)
        return ScriptCue(_new_key() if span else WHOLE_ID, start, end, caption, version=self.script.version + 1)

    def _commit(self, action: Action, put: Sequence[ScriptCue], gone: Sequence[ScriptCue] = ()) -> None:
        cues: dict[str, ScriptCue | None] = {cue.id: None for cue in gone}
        cues |= {cue.id: cue for cue in put}
        self.script.apply(Change(_new_key(), action, cues, self.script.draft_from))


def _new_key() -> str:
    return secrets.token_hex(8)


def _halves(caption: str, share: float) -> tuple[str, str]:
    """Cut near that share of it: between sentences, or else between words. A single word goes to both."""
    for places in (list(sentence_ends(caption)), [found.start() for found in re.finditer(" ", caption)]):
        for at in sorted(places, key=lambda at: abs(at - share * len(caption))):
            if words(caption[:at]) and words(caption[at:]):
                return caption[:at], caption[at:]
    return caption, caption
