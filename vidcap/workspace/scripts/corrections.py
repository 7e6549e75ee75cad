"""A person's words for a time, as formats 1 and 2 stored them, and the changes to a script that those amount to.

Those formats had no identities: of two corrections that overlapped, the later one took the time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from vidcap.files import key_of
from vidcap.text.cues import Span
from vidcap.workspace.scripts import WHOLE_ID, Change, ScriptCue, uncovered


@dataclass(frozen=True)
class Correction:
    id: str
    path: str
    digest: str
    start: float | None
    end: float | None
    caption: str
    when: str = field(default="", compare=False)
    hides: Span | None = None  # the model's cue that was edited, which stays hidden if this one is moved off it
    follows: Span | None = None  # the earlier correction that was edited
    undoes: bool = False  # it takes back the latest correction with these times

    @property
    def span(self) -> Span | None:
        """None for the whole video."""
        return None if self.start is None or self.end is None else (self.start, self.end)


@dataclass
class _Timed:
    """A correction of a span, with the cues that later ones have left of it."""

    key: str
    version: int
    span: Span
    line: Correction
    cues: dict[str, ScriptCue] = field(default_factory=dict)


def migrated(lines: list[Correction]) -> Iterator[Change]:
    """A change for each that was not undone, so each can still be. The same lines always give the same ids."""
    live, keys = list[_Timed](), set[str]()
    for version, line in enumerate(_not_undone(lines), 1):
        key = key_of(line.digest, line.when, line.span, line.caption)
        while key in keys:
            key = key_of(key)
        keys.add(key)
        if not line.span:
            yield Change(key, "edit", {WHOLE_ID: ScriptCue(WHOLE_ID, None, None, line.caption, version=version)}, 0)
            continue
        changed: dict[str, ScriptCue | None] = {}
        start, end = line.span
        if line.follows and (edited := [number for number, each in enumerate(live) if each.span == line.follows]):
            changed |= dict.fromkeys(live.pop(edited[-1]).cues)
            start, end = min(start, line.follows[0]), max(end, line.follows[1])
        live.append(_Timed(key, version, line.span, line))
        for number in [n for n, each in enumerate(live) if each.span[0] < end and each.span[1] > start]:
            changed |= _cut(live[number], [later.span for later in live[number + 1 :]])
        yield Change(key, "edit", changed, 0)


def _cut(timed: _Timed, later: list[Span]) -> dict[str, ScriptCue | None]:
    """Give it the cues that are left of it now. Returns those that changed."""
    before, timed.cues = timed.cues, {}
    for start, end in uncovered(timed.span, later):
        name = key_of(timed.key, start)
        timed.cues[name] = ScriptCue(name, start, end, timed.line.caption, "person", timed.version, timed.line.hides)
    return {name: timed.cues.get(name) for name in before | timed.cues if before.get(name) != timed.cues.get(name)}


def _not_undone(lines: list[Correction]) -> list[Correction]:
    done: list[Correction] = []
    for line in lines:
        if not line.undoes:
            done.append(line)
        elif found := [number for number, each in enumerate(done) if each.span == line.span]:
            del done[found[-1]]
    return done
