"""The catalogue's record of which video was seen at which path, and what has become of each since."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from vidcap.console import progress
from vidcap.errors import VidcapError
from vidcap.media import digest_of, stamp_of
from vidcap.workspace import Workdir, feedback, versions
from vidcap.workspace.database import FORMAT, SCHEMA, Change, Database, put
from vidcap.workspace.migration import first_rows
from vidcap.workspace.places import Place, State, folder_mark, is_missing, is_same_folder
from vidcap.workspace.uploads import is_upload

_FORGET = "UPDATE places SET folder = NULL WHERE path = ? AND digest = ?"
_REVISE = "UPDATE revision SET value = value + 1 WHERE total_changes() > 0"


class Sighting(NamedTuple):
    """A row of the table `places`."""

    path: str
    digest: str
    stamp: str | None
    folder: str | None


class Sightings:
    def __init__(self, workdir: Workdir) -> None:
        self._database = Database(workdir.catalogue, FORMAT, SCHEMA, lambda old: first_rows(old, workdir))
        self._workdir, self._stored, self._full = workdir, workdir.stored_path, workdir.full_path

    def _write(self, *changes: Change, unlisted: Sequence[Change] = ()) -> None:
        """The `unlisted` ones alter no list of videos, so they leave the revision as it is."""
        if any(rows for _, rows in (*changes, *unlisted)):
            self._database.write(*changes, (_REVISE, [()]), *unlisted)

    def digests(self, paths: Iterable[Path]) -> tuple[dict[Path, str], dict[Path, str]]:
        """The digests, and the causes. A file is read only if it was touched since it was last read."""
        paths = list(paths)
        return self._look(paths, self._latest(paths))

    def last_read(self, paths: Iterable[Path]) -> dict[Path, tuple[str | None, str]]:
        """The stamp and the digest that each file had then."""
        return {path: (seen.stamp, seen.digest) for path, seen in self._latest(paths).items()}

    def places(self, digest: str | None = None) -> list[Place]:
        """Of every video that any command has read, or of one."""
        rows = self._of_places("SELECT * FROM places", digest)
        return [place for _, place in self._survey(rows) if digest in (None, place.digest)]

    def give_up(self, places: Iterable[Place]) -> None:
        """They are gone from now on, unless their videos are seen there again."""
        self._write((_FORGET, [(self._stored(place.path), place.digest) for place in places]))

    def _of_places(self, query: str, digest: str | None) -> list[Any]:
        """Its rows for the paths that have had one video, or else all, which must then be known to be all."""
        if digest:
            return self._database.rows(f"{query} WHERE path IN (SELECT path FROM places WHERE digest = ?)", digest)
        self._database.check()
        return self._database.rows(query)

    def _latest(self, paths: Iterable[Path]) -> dict[Path, Sighting]:
        keys = {path: self._stored(path) for path in paths}
        found = self._database.lookup("SELECT * FROM places WHERE path = ? AND stamp IS NOT NULL", keys.values())
        return {path: Sighting(*found[key][0]) for path, key in keys.items() if key in found}

    def _survey(self, rows: list[tuple[str, str, str | None, str | None]]) -> list[tuple[str, Place]]:
        """Each stored path with each of its places as they are now, given all the rows of those paths."""
        paths = {row[0]: self._full(row[0]) for row in rows}
        now, _ = self._look(paths.values(), {paths[row[0]]: Sighting(*row) for row in rows if row[2] is not None})
        places = [(key, Place(path, now[path], State.PRESENT)) for key, path in paths.items() if path in now]
        absent = {key: path for key, digest, *_ in rows if now.get(path := paths[key]) != digest}
        same = cache(is_same_folder)
        for key, own in self._database.lookup("SELECT digest, folder FROM places WHERE path = ?", absent).items():
            path = absent[key]
            places += [
                (key, Place(path, digest, self._absence(path, folder, path in now, same)))
                for digest, folder in own
                if digest != now.get(path)
            ]
        return places

    def _absence(self, path: Path, folder: str | None, replaced: bool, same: Callable[[Path, str], bool]) -> State:
        if folder is None:
            return State.FORGOTTEN
        if (replaced or is_missing(path)) and (same(path.parent, folder) or is_upload(path, self._workdir)):
            return State.GONE
        return State.OUT_OF_REACH

    def _look(self, paths: Iterable[Path], last: Mapping[Path, Sighting]) -> tuple[dict[Path, str], dict[Path, str]]:
        stamps = {path: stamp_of(path) for path in paths}
        digests = {path: seen.digest for path, seen in last.items() if seen.stamp == stamps[path]}
        touched, failed = [path for path in stamps if path not in digests], {}
        try:
            with progress("Reading", len(touched), "files") as advance:
                for path in touched:
                    try:
                        digest = digest_of(path)
                        if stamp_of(path) != stamps[path]:
                            raise OSError(0, "It is still being written. Run the command again when it is whole")
                        digests[path] = digest
                    except OSError as error:
                        failed[path] = f"{error.strerror}."
                    advance(1)
        finally:
            with suppress(VidcapError):  # a folder that is read-only may do without
                self._follow_corrections(digests, last)  # first, as a file is new only until it is noted
                self._note(digests, stamps, last)
        return digests, failed

    def _follow_corrections(self, digests: Mapping[Path, str], last: Mapping[Path, Sighting]) -> None:
        if not (corrected := feedback.corrected(self._workdir)):
            return
        if wanted := set(corrected).difference(feedback.pictures(self._workdir)):
            rows = self._database.lookup("SELECT * FROM places WHERE digest = ? AND stamp IS NOT NULL", wanted)
            known = (Sighting(*row) for own in rows.values() for row in own)
            files = {path: seen.digest for seen in known if stamp_of(path := self._full(seen.path)) == seen.stamp}
            versions.record_pictures(files | {p: d for p, d in digests.items() if d in wanted}, self._workdir)
        new = {path: digest for path, digest in digests.items() if path not in last or last[path].digest != digest}
        versions.recognise(new, self._workdir)
        for path in new.keys() & last.keys():
            versions.warn_if_left_behind(path, last[path].digest, new[path], self._workdir)

    def _note(
        self, digests: Mapping[Path, str], stamps: Mapping[Path, str | None], last: Mapping[Path, Sighting]
    ) -> None:
        mark = cache(lambda folder: folder_mark(str(self._full(folder))))
        changed, remounted = [], set()
        for path, digest in digests.items():
            key = seen.path if (seen := last.get(path)) else self._stored(path)
            if (now := Sighting(key, digest, stamps[path], mark(os.path.split(key)[0]))) != seen:
                changed.append(now)
                if seen and seen.digest == digest and seen.folder not in (None, now.folder):
                    remounted.add((now.folder, seen.folder))  # the video shows that this is still its folder
        self._write(
            ("UPDATE places SET folder = ? WHERE folder = ?", list(remounted)),
            (
                "UPDATE places SET stamp = NULL, folder = nullif(folder, ?) WHERE path = ?",
                [(now.folder, now.path) for now in changed],
            ),
            put("places", changed),
            (_FORGET, self._moved(changed)),
        )

    def _moved(self, found: list[Sighting]) -> list[tuple[str, str]]:
        """Where these very files were before their folders were renamed. A copy has a stamp of its own."""
        if not (stamps := {(seen.digest, seen.stamp) for seen in found}):
            return []
        twins = self._database.lookup("SELECT path, digest, stamp FROM places WHERE digest = ?", dict(stamps))
        rows = (row for own in twins.values() for row in own)
        return [
            (path, digest) for path, digest, stamp in rows if (digest, stamp) in stamps and is_missing(self._full(path))
        ]
