"""Corrections and ratings. They are the user's own data: lines are only ever added, and `clean` leaves them."""

import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from vidcap.files import append_bytes, dump_record, locked, parse_record
from vidcap.workspace.workdir import Workdir

log = logging.getLogger(__name__)
FORMAT = 1
T = TypeVar("T")
Place = tuple[str, float | None, float | None]  # a video's digest, and a segment's start and end


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Correction:
    id: str
    path: str
    digest: str
    start: float | None
    end: float | None
    caption: str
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


def record(entry: Correction | Rating, workdir: Workdir) -> None:
    path = workdir.corrections if isinstance(entry, Correction) else workdir.ratings
    with locked(path):
        append_bytes(path, f"{dump_record(entry, FORMAT)}\n".encode())


def corrections(workdir: Workdir) -> dict[Place, Correction]:
    """The latest for each clip or segment."""
    return {(each.digest, each.start, each.end): each for each in _read(workdir.corrections, Correction)}


def ratings(workdir: Workdir) -> list[Rating]:
    return _read(workdir.ratings, Rating)


def _read(path: Path, kind: type[T]) -> list[T]:
    entries = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            entries += [parse_record(line, kind, FORMAT, path)] if line.strip() else []
        except ValueError as error:
            log.warning("%s: line %d cannot be read, and is passed over (%s).", path, number, error)
    return entries
