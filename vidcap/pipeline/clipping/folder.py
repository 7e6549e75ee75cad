"""A training set's folder: which clips it is to have, and which of those are made. Several commands may share it.

Its records lie in a hidden folder inside it, so that they go wherever the set does.
"""

import base64
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from vidcap.configs.shapes import Framing, Shape
from vidcap.errors import UsageError, some
from vidcap.extractors.quality import THUMB, Seen
from vidcap.extractors.survey import Survey
from vidcap.files import locked, read_cached, write_record, writing
from vidcap.media.pyav.excerpts import Excerpt
from vidcap.pipeline.clipping import file_stem
from vidcap.pipeline.clipping.selection import Candidate, Rejection, Selection
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Clip
from vidcap.workspace.discovery import absolute

FORMAT = 1
_OVERLAP = 0.02  # seconds that two clips may seem to share, as their times are rounded
_CLUTTER = ("thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Piece:
    """A clip of the set."""

    name: str
    start: float
    end: float
    frames: int
    rate: str  # a fraction
    framing: Framing
    shot: int
    thumbs: str  # in base 64


@dataclass(frozen=True)
class Record:
    """What one video gave."""

    source: str
    shape: str
    pieces: list[Piece]
    rejected: list[Rejection]


@dataclass(frozen=True)
class SetFolder:
    root: Path

    @property
    def state(self) -> Path:
        return self.root / ".vidcap-clips"

    def video(self, piece: Piece) -> Path:
        return self.root / f"{piece.name}.mp4"

    def preview(self, piece: Piece) -> Path:
        """It comes just after the video, and stays if the user deletes that, who then does not get it back."""
        return self.state / f"{piece.name}.preview"

    def record(self, digest: str) -> Record | None:
        return read_cached(self.state / f"{digest}.video", Record, FORMAT)

    def records(self) -> dict[str, Record]:
        """By digest, in the order of their sources."""
        found = {path.stem: record for path in self.state.glob("*.video") if (record := self.record(path.stem))}
        return dict(sorted(found.items(), key=lambda pair: (pair[1].source, pair[0])))

    def unmade(self, digest: str) -> list[Piece]:
        record = self.record(digest)
        return [piece for piece in (record.pieces if record else []) if not self.preview(piece).exists()]

    def check(self, shape: Shape, workdir: Workdir) -> None:
        """Refuse a place that is not this set's. It writes nothing."""
        if self.state.is_dir():
            shapes = {record.shape for record in self.records().values() if record.pieces} - {str(shape)}
            if shapes and not self._was_emptied():
                raise UsageError(
                    f"{self.root}: its clips have {min(shapes)}, and these would have {shape}. "
                    "Give the same options as before, or another folder."
                )
        elif self.root.is_dir():
            others = (path for path in self.root.iterdir() if absolute(path) != absolute(workdir.root))
            names = sorted(each.name for each in others if each.name[0] != "." and each.name.lower() not in _CLUTTER)
            if names and not self.state.is_dir():  # another shard may just have begun
                raise UsageError(
                    f"{self.root}: this folder holds files that `clips` did not make ({some(names, 3)}), and a "
                    "trainer would take them for part of the set. Name a new or an empty folder."
                )
        elif os.path.lexists(self.root):
            raise UsageError(f"{self.root}: this is not a folder. Name a new or an empty one.")

    def _was_emptied(self) -> bool:
        return any(self.state.glob("*.preview")) and not any(self.root.glob("*.mp4"))

    @contextmanager
    def planning(self, shape: Shape, keep: Collection[str], workdir: Workdir) -> Iterator["Planner"]:
        """One command at a time, so that no two take the same footage."""
        with locked(self.state / "set"):
            self.check(shape, workdir)
            if self._was_emptied():
                for path in [*self.state.glob("*.video"), *self.state.glob("*.preview")]:
                    path.unlink()
            yield Planner(self, shape, keep)

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        """A folder for unfinished clips, out of any trainer's sight. What a kill leaves goes with the next command."""
        folder = self.state / f"cutting-{name}"
        with locked(folder):
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def excerpt(self, piece: Piece, scratch: Path) -> Excerpt:
        video, preview = scratch / f"{piece.name}.cut", scratch / self.preview(piece).name
        start = Fraction(piece.start).limit_denominator(1_000_000)
        return Excerpt(video, start, piece.frames, Fraction(piece.rate), piece.framing, preview)

    def take_in(self, piece: Piece, scratch: Path) -> None:
        with writing(self.video(piece)):
            self.excerpt(piece, scratch).path.replace(self.video(piece))
            (scratch / self.preview(piece).name).replace(self.preview(piece))


class Planner:
    """Adds to a set's records. What they have already stays, so a video that is given again adds nothing."""

    def __init__(self, folder: SetFolder, shape: Shape, keep: Collection[str]) -> None:
        self._folder, self._shape, self._keep, self._seen = folder, shape, keep, Seen()
        for digest, record in folder.records().items():
            for piece in record.pieces:
                thumbs = np.frombuffer(base64.b64decode(piece.thumbs), np.uint8).reshape(-1, THUMB)
                self._seen.add(piece.name, (digest, piece.shot), thumbs)

    def add(self, copies: list[Clip], survey: Survey) -> Record:
        """Of files with equal content."""
        clip, paths, before = copies[0], [absolute(each.path) for each in copies], self._folder.record(copies[0].digest)
        source = before.source if before and Path(before.source).exists() else paths[0]
        earlier, pieces, rejected = before.pieces if before else [], [], []
        for found in Selection(source, survey, self._shape, self._keep):
            if isinstance(found, Rejection):
                rejected += [] if _overlaps(found, earlier) else [found]
            elif not _overlaps(found, earlier):
                shot = clip.digest, found.shot
                if "duplicate" not in self._keep and (name := self._seen.like(shot, found.thumbs)):
                    times = round(found.start, 3), round(found.end, 3)
                    rejected.append(Rejection(source, *times, "duplicate", f"like {name}.mp4"))
                else:
                    pieces.append(_piece(clip, found))
                    self._seen.add(pieces[-1].name, shot, found.thumbs)
        whole = Rejection(source, 0, round(float(survey.times[-1]), 3), "duplicate", f"a copy of {source}")
        rejected += [replace(whole, source=path) for path in paths if path != source]
        record = Record(source, str(self._shape), sorted(earlier + pieces, key=lambda piece: piece.start), rejected)
        if record != before:
            write_record(self._folder.state / f"{clip.digest}.video", record, FORMAT)
        return record


def _overlaps(found: Candidate | Rejection, pieces: list[Piece]) -> bool:
    shared = (min(found.end, piece.end) - max(found.start, piece.start) for piece in pieces)
    return any(seconds > min(_OVERLAP, (found.end - found.start) / 2) for seconds in shared)


def _piece(clip: Clip, found: Candidate) -> Piece:
    name = f"{file_stem(clip.id)}-{clip.digest[:6]}-{round(1000 * found.start):08}"
    start, end, thumbs = round(found.start, 6), round(found.end, 6), base64.b64encode(found.thumbs.tobytes()).decode()
    return Piece(name, start, end, found.frames, str(found.rate), found.framing, found.shot, thumbs)
