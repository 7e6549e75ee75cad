"""Scripts and ratings. They are the user's own data: lines are only ever added, and `clean` leaves them.

Files with the same coded picture are versions of one video, and share its script.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from vidcap.files import append_bytes, dump_record, locked, parse_record
from vidcap.media import stamp_of
from vidcap.workspace import Workdir
from vidcap.workspace.scripts import Change, Script
from vidcap.workspace.scripts.corrections import Correction, migrated

log = logging.getLogger(__name__)
T = TypeVar("T")
Where = tuple[str, float | None, float | None]  # a video's digest, and a segment's start and end
_SAME_LENGTH = 0.5  # seconds; containers round times differently, and some cannot hide a few frames at the start


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class _Edit:
    """A change to the script of this video."""

    id: str
    path: str
    digest: str
    change: Change
    when: str = field(default_factory=_now)


@dataclass(frozen=True)
class Rating:
    """How much a caption would help a blind viewer, from 1 to 5."""

    id: str
    digest: str
    model: str
    weights: str  # tells this model from a later one of the same name
    caption: str
    score: int
    when: str = field(default_factory=_now)
    undoes: bool = False  # it takes back the rating of this model on this video


@dataclass(frozen=True)
class Picture:
    """The fingerprint of a file that was corrected, or that is a version of one."""

    digest: str
    opening: str
    whole: str  # empty if it could not be read
    seconds: float

    def matches(self, other: "Picture") -> bool:
        return bool(self.whole) and self.whole == other.whole and abs(self.seconds - other.seconds) <= _SAME_LENGTH


_FORMATS: dict[type, int] = {Correction: 2, _Edit: 3, Rating: 2, Picture: 1}  # the first two share a file


class _Scripts:
    """What a working folder's files held when they had these `stamps`. Each table is by a file's digest."""

    def __init__(self, workdir: Workdir) -> None:
        self.workdir, self.stamps = workdir, _stamps(workdir)
        self.pictures = {each.digest: each for each in _read(workdir.pictures, lambda _: Picture)}
        self.versions: dict[str, list[str]] = {}  # the digests of all that video's files, oldest first
        alike = defaultdict[str, list[Picture]](list)
        for picture in self.pictures.values():
            twin = next(filter(picture.matches, alike[picture.whole]), None)
            self.versions[picture.digest] = self.versions[twin.digest] if twin else []
            self.versions[picture.digest].append(picture.digest)
            alike[picture.whole].append(picture)
        self.lines: dict[str, list[Correction | _Edit]] = {}  # about any of those
        for line in _read(workdir.corrections, _kind_of_line):
            for digest in self.versions.get(line.digest, [line.digest]):
                self.lines.setdefault(digest, []).append(line)
        self._scripts: dict[str, Script] = {}

    def script(self, digest: str) -> Script:
        if not (lines := self.lines.get(digest)):
            return Script()
        if digest not in self._scripts:
            script = Script()
            earlier = migrated([line for line in lines if isinstance(line, Correction)])
            for change in (*earlier, *(line.change for line in lines if isinstance(line, _Edit))):
                script.apply(change)
            self._scripts.setdefault(digest, script)  # an edit on another thread may have come first
        return self._scripts[digest]

    def note(self, edits: list[_Edit], script: Script) -> None:
        """What this process has just written, so that a save need not read the file again."""
        for digest in self.versions.get(edits[0].digest, [edits[0].digest]):
            self._scripts[digest] = script
            self.lines = self.lines | {digest: [*self.lines.get(digest, []), *edits]}
        self.stamps = stamp_of(self.workdir.corrections), self.stamps[1]


_latest: _Scripts | None = None


def _load(workdir: Workdir) -> _Scripts:
    global _latest
    if not ((found := _latest) and found.workdir == workdir and found.stamps == _stamps(workdir)):
        found = _latest = _Scripts(workdir)
    return found


def _stamps(workdir: Workdir) -> tuple[str | None, str | None]:
    return stamp_of(workdir.corrections), stamp_of(workdir.pictures)


def script_of(digest: str, workdir: Workdir) -> Script:
    return _load(workdir).script(digest)


@contextmanager
def editing(name: str, path: Path, digest: str, workdir: Workdir) -> Iterator[Script]:
    """A video's script, which nobody else can change meanwhile. Its changes are stored if the block succeeds."""
    with locked(workdir.corrections):
        known = _load(workdir)
        before = known.script(digest)
        yield (script := before.copy())
        if edits := [_Edit(name, str(path), digest, step.change) for step in script.steps[before.version :]]:
            append_bytes(workdir.corrections, b"".join(map(_line, edits)))
            known.note(edits, script)


def record(entry: Correction | Rating | Picture, workdir: Workdir) -> None:
    path = {Correction: workdir.corrections, Rating: workdir.ratings, Picture: workdir.pictures}[type(entry)]
    with locked(path):
        append_bytes(path, _line(entry))


def corrections(workdir: Workdir) -> dict[Where, Correction]:
    """`corrections_of` every video, each once. Cues that have the same times are one."""
    found: dict[Where, Correction] = {}
    for first in dict.fromkeys(versions(digest, workdir)[0] for digest in corrected(workdir)):
        for each in corrections_of(first, workdir):
            twin = found.get(where := (each.digest, each.start, each.end))
            found[where] = replace(each, caption=f"{twin.caption} {each.caption}") if twin else each
    return found


def corrections_of(digest: str, workdir: Workdir) -> list[Correction]:
    """What a person wrote in a video's script, oldest first."""
    known = _load(workdir)
    if not (own := known.script(digest).own()):
        return []
    last = known.lines[digest][-1]
    return [Correction(last.id, last.path, last.digest, e.start, e.end, e.caption, hides=e.hides) for e in own]


def corrected(workdir: Workdir) -> Collection[str]:
    """The digests of the files whose scripts were ever edited."""
    return _load(workdir).lines.keys()


def pictures(workdir: Workdir) -> Mapping[str, Picture]:
    """By digest."""
    return _load(workdir).pictures


def versions(digest: str, workdir: Workdir) -> list[str]:
    """The digests of the files that share a script with this one, oldest first. Its own is among them."""
    return _load(workdir).versions.get(digest, [digest])


def ratings(workdir: Workdir) -> list[Rating]:
    """The latest of each model on each video, unless it was taken back."""
    latest = {(each.digest, each.weights): each for each in _read(workdir.ratings, lambda _: Rating)}
    return [each for each in latest.values() if not each.undoes]


def _line(entry: object) -> bytes:
    return f"{dump_record(entry, _FORMATS[type(entry)])}\n".encode()


def _kind_of_line(line: bytes) -> type[Correction | _Edit]:
    fields = json.loads(line)
    return Correction if isinstance(fields, dict) and fields.get("format") in (1, 2) else _Edit


def _read(path: Path, kind_of: Callable[[bytes], type[T]]) -> list[T]:
    entries = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            entries += [parse_record(line, kind := kind_of(line), _FORMATS[kind], path)] if line.strip() else []
        except ValueError as error:
            log.warning("%s: line %d cannot be read, and is passed over (%s).", path, number, error)
    return entries
