"""The working folder's memory of videos: their ids, their digests, and what was done with them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from vidcap.configs.options import Segments, parse_segments
from vidcap.configs.recipe import Recipe
from vidcap.data.examples import Example
from vidcap.errors import count, some
from vidcap.files import dump_record, parse_record
from vidcap.media import stamp_of
from vidcap.workspace.database import FORMAT, Change, put
from vidcap.workspace.discovery import Video, fuller_id
from vidcap.workspace.places import Place, State, out_of_reach
from vidcap.workspace.sightings import Sightings

_TABLES_OF_PATHS = "library", "extracted", "failures", "places"
_ADD_PATH = """INSERT INTO library VALUES (?, ?, ?, ?, ?) ON CONFLICT (path) DO UPDATE SET id = excluded.id,
    indexed = indexed OR excluded.indexed, described = described OR excluded.described,
    segments = coalesce(excluded.segments, segments)"""
_CAPTIONED = """INSERT INTO videos VALUES (?, true, ?) ON CONFLICT (digest) DO UPDATE SET described = true,
    segments = coalesce(excluded.segments, segments)"""


@dataclass(frozen=True)
class Clip:
    id: str
    path: Path
    digest: str  # of the file's bytes

    @classmethod
    def of(cls, example: Example) -> "Clip":
        return cls(example.id, Path(example.path), example.digest)

    @property
    def example(self) -> Example:
        """The whole clip, with no captions."""
        return Example(self.id, str(self.path), self.digest)


@dataclass(frozen=True)
class Entry:
    """A video of the library: one that was given to `extract`, `caption` or `index`, in any of its places."""

    clip: Clip  # at the first of its places that is present, or else at the likeliest to come back
    segments: Segments | None  # how it was last cut
    indexed: bool = False  # it was given to `index`
    described: bool = True  # it was given to `extract` or `caption`, so a search says what a model makes of it
    copies: tuple[Clip, ...] = ()  # at its other places that are present
    places: tuple[Place, ...] = ()  # all of them, in that order

    @property
    def state(self) -> State:
        return self.places[0].state if self.places else State.PRESENT


class _Given(NamedTuple):
    """What the library knows of a path."""

    order: int
    id: str
    indexed: bool
    described: bool
    segments: str | None
    failed: str | None  # the digest of any bytes that failed there


class Catalogue(Sightings):
    """A call about some videos costs the same however many others there are."""

    def revision(self) -> int:
        """It rises by one with each write, by any command, that may change the list of videos."""
        rows = self._database.rows("SELECT value FROM revision") if self._database.path.exists() else []
        return rows[0][0] if rows else 0

    def identify(self, videos: list[Video]) -> tuple[list[Clip], dict[Path, str]]:
        """Each readable video with its digest, and the cause for each of the others."""
        digests, failed = self.digests(video.path for video in videos)
        return [Clip(video.id, video.path, digests[video.path]) for video in videos if video.path in digests], failed

    # The library

    def add_extracted(self, videos: list[Video], clips: list[Clip]) -> None:
        """A video that moved leaves its old entry. One that was only deleted keeps it: its features still train."""
        roots, digests = {video.path: self._stored(video.root) for video in videos}, {clip.digest for clip in clips}
        twins = self._database.lookup("SELECT path FROM extracted WHERE digest = ?", digests)
        missing = (path for rows in twins.values() for (path,) in rows if stamp_of(self._full(path)) is None)
        found = self._database.lookup("SELECT * FROM places WHERE path = ?", missing)
        old = self._survey([row for rows in found.values() for row in rows])
        moved = [(key, place.digest) for key, place in old if place.digest in digests and place.state >= State.GONE]
        self._write(
            ("DELETE FROM extracted WHERE path = ? AND digest = ?", moved),
            put("extracted", ((self._stored(clip.path), clip.id, roots[clip.path], clip.digest) for clip in clips)),
            *self._joining(clips, False, None),
        )

    def extracted(self) -> dict[Clip, Path]:
        """Each clip as it was then, with the folder that was extracted."""
        rows = sorted(self._database.rows("SELECT path, id, digest, root FROM extracted"))
        return {Clip(name, self._full(path), digest): self._full(root) for path, name, digest, root in rows}

    def add_captioned(self, clips: list[Clip], segments: Segments | None) -> None:
        """Without `segments`, a video stays cut as it was."""
        cut, digests = None if segments is None else str(segments), {clip.digest for clip in clips}
        known = self._database.lookup("SELECT described, segments FROM videos WHERE digest = ?", digests)
        same = {digest for digest, ((described, was),) in known.items() if described and cut in (None, was)}
        self._write(*self._joining(clips, False, cut), (_CAPTIONED, [(digest, cut) for digest in digests - same]))

    def add_indexed(self, clips: list[Clip]) -> None:
        self._write(*self._joining(clips, True, None), unlisted=[_sound(clip.digest for clip in clips)])

    def add_to_be_indexed(self, clips: list[Clip]) -> None:
        """One that then fails before anything has read it leaves the library again."""
        self._write(*self._joining(clips, True, None))

    def _joining(self, clips: list[Clip], indexed: bool, cut: str | None) -> list[Change]:
        """Only what would change, as a write makes a server look through the whole library."""
        keys = {self._stored(clip.path): clip for clip in clips}
        known, rows = self._database.lookup("SELECT * FROM library WHERE path = ?", keys), []
        for key, clip in keys.items():
            _, name, was_indexed, described, was_cut = known[key][0] if key in known else (key, clip.id, 0, 0, None)
            fuller, is_listed = fuller_id(name, clip.id), was_indexed if indexed else described
            if fuller != name or not is_listed or cut not in (None, was_cut):
                rows.append((key, fuller, indexed, not indexed, cut))
        unread = "INSERT INTO places SELECT ?1, ?2, ?3, ?3 WHERE NOT EXISTS (SELECT 1 FROM places WHERE path = ?1)"
        return [(_ADD_PATH, rows), (unread, [(key, keys[key].digest, "") for key, *_ in rows])]

    def library(self, digest: str | None = None) -> list[Entry]:
        """Those of `videos` that are present."""
        return [video for video in self.videos(digest) if video.state is State.PRESENT]

    def videos(self, digest: str | None = None) -> list[Entry]:
        """By id: all of the library, or the video that has `digest`. It leaves out what has only ever failed."""
        rows = self._of_places(
            """SELECT p.*, l.rowid, id, indexed, described, segments, f.digest
            FROM library l JOIN places p USING (path) LEFT JOIN failures f USING (path)""",
            digest,
        )
        given, places = {row[0]: _Given(*row[4:]) for row in rows}, defaultdict(list)
        replaced = {row[:2] for row in rows if row[2] is None}
        for key, place in self._survey([row[:4] for row in rows]):
            if digest in (None, place.digest) and (place.state < State.GONE or (key, place.digest) not in replaced):
                places[place.digest].append((place, given[key]))
        query = "SELECT digest, described, segments FROM videos" + (" WHERE digest = ?" if digest else "")
        sound = {row[0]: row[1:] for row in self._database.rows(query, *filter(None, [digest]))}
        entries = (
            _entry(own, *sound.get(key, (False, None)))
            for key, own in places.items()
            if key in sound or all(path.failed != key for _, path in own)
        )
        return sorted(entries, key=lambda entry: (entry.clip.id, entry.clip.path))

    def forget(self, paths: Iterable[Path], digests: Iterable[str] = ()) -> None:
        """Leave no record of these paths, nor of how these videos were cut or why they failed."""
        keys, videos = [(self._stored(path),) for path in paths], [(digest,) for digest in digests]
        self._write(
            *((f"DELETE FROM {table} WHERE path = ?", keys) for table in _TABLES_OF_PATHS),
            *((f"DELETE FROM {table} WHERE digest = ?", videos) for table in ("videos", "failures")),
        )

    # Failures

    def set_failures(self, clips: list[Clip], failed: Mapping[Path, str]) -> None:
        """Forget those of `clips`, and remember these. A folder that was empty once is no lasting failure."""
        digests = {clip.path: clip.digest for clip in clips}
        lasting = [path for path in failed if path in digests or os.path.isfile(path)]  # noqa: PTH113
        self._write(
            ("DELETE FROM failures WHERE path = ?", [(self._stored(path),) for path in digests]),
            put("failures", ((self._stored(path), digests.get(path), failed[path]) for path in lasting)),
            unlisted=[_sound(clip.digest for clip in clips if clip.path not in failed)],
        )

    def add_sound(self, clips: list[Clip]) -> None:
        self._write(unlisted=[_sound(clip.digest for clip in clips)])

    def failures(self) -> dict[Path, str]:
        """The cause for each file that is still as it was when it failed."""
        rows = sorted(self._database.rows("SELECT path, digest, cause FROM failures"))
        found = {self._full(path): rest for path, *rest in rows if stamp_of(self._full(path))}
        now, _ = self.digests(found)
        return {path: cause for path, (digest, cause) in found.items() if now.get(path) == digest}

    # Features

    def use(self, recipe: Recipe, add: bool = False, imported: bool = False) -> None:
        """Make these the features that `train` uses; with `add`, beside those that it uses now, if they came alike."""
        self._write(
            ("DELETE FROM in_use WHERE imported != ? OR NOT ?", [(imported, add)]),
            ("INSERT OR IGNORE INTO in_use VALUES (?, ?)", [(dump_record(recipe, FORMAT), imported)]),
        )

    def in_use(self) -> list[Recipe]:
        return list(dict.fromkeys(self._recipes("SELECT recipe FROM in_use ORDER BY rowid")))

    def uses_imports(self) -> bool:
        return bool(self._database.rows("SELECT 1 FROM in_use WHERE imported"))

    def recipe_for(self, request: str) -> Recipe | None:
        """What `extract` made when it was last given the options that have this key."""
        return next(iter(self._recipes("SELECT recipe FROM recipes WHERE request = ?", request)), None)

    def add_recipe(self, request: str, recipe: Recipe, weights_file: Path | None) -> None:
        files = [(recipe.weights, self._stored(weights_file))] if weights_file else []
        self._write(put("recipes", [(request, dump_record(recipe, FORMAT))]), put("weights_files", files))

    def _recipes(self, query: str, *values: str) -> list[Recipe]:
        rows = self._database.rows(query, *values)
        return [parse_record(text, Recipe, FORMAT, self._database.path) for (text,) in rows]

    def weights_file(self, recipe: Recipe) -> str | None:
        """Where its backbone's weights were, if they were local."""
        rows = self._database.rows("SELECT path FROM weights_files WHERE digest = ?", recipe.weights)
        return str(self._full(rows[0][0])) if rows else None

    def verified(self, store: str, digests: Iterable[str]) -> dict[str, str]:
        """By digest: the stamp that each feature file had when it was last known to be whole."""
        found = self._database.lookup("SELECT stamp FROM verified WHERE entry = ?", (f"{store}/{d}" for d in digests))
        return {entry.partition("/")[2]: stamp for entry, ((stamp,),) in found.items()}

    def add_verified(self, store: str, stamps: Mapping[str, str | None]) -> None:
        self._write(unlisted=[put("verified", ((f"{store}/{digest}", stamp) for digest, stamp in stamps.items()))])

    def imports(self, store: str) -> dict[str, str]:
        """Each imported clip's digest, by id."""
        return dict(self._database.rows("SELECT id, digest FROM imports WHERE store = ? ORDER BY rowid", store))

    def add_imports(self, store: str, digests: Mapping[str, str]) -> None:
        self._write(put("imports", ((store, *clip) for clip in digests.items())))

    # Files among the user's own

    def add_written(self, digests: Iterable[str], model: str) -> None:
        """`model` is whose words they hold, or else empty."""
        known = self.written_by(digests := set(digests))
        self._write(unlisted=[put("written", ((digest, model) for digest in digests if known.get(digest) != model))])

    def written_by(self, digests: Iterable[str]) -> dict[str, str]:
        """The model, for each of these contents that vidcap wrote."""
        found = self._database.lookup("SELECT model FROM written WHERE digest = ?", digests)
        return {digest: model for digest, ((model,),) in found.items()}


def _sound(digests: Iterable[str]) -> Change:
    """These were read to the end, so no later refusal takes them out of the library."""
    return "INSERT OR IGNORE INTO videos VALUES (?, false, NULL)", [(digest,) for digest in digests]


def _entry(places: list[tuple[Place, _Given]], described: bool, cut: str | None) -> Entry:
    """What was done with a video in one place holds for it in all."""
    places = sorted(places, key=lambda pair: (pair[0].state, pair[1].order))
    first, *others = (Clip(given.id, place.path, place.digest) for place, given in places)
    return Entry(
        first,
        parse_segments(cut or next((given.segments for _, given in places if given.segments), None)),
        any(given.indexed for _, given in places),
        bool(described) or any(given.described for _, given in places),
        tuple(clip for clip, (place, _) in zip(others, places[1:], strict=True) if place.state is State.PRESENT),
        tuple(place for place, _ in places),
    )


def absences(videos: list[Entry]) -> list[str]:
    """A sentence about those that are out of reach, and one about those that are gone, if there are any."""
    away = [place for video in videos if video.state is State.OUT_OF_REACH for place in video.places]
    gone = [video.clip.id for video in videos if video.state is State.GONE]
    lines = []
    if away:
        remedy = "Connect the drive, or run `vidcap index` on the new place, or `vidcap clean --forget` on the old."
        lines.append(f"{out_of_reach(away)}. {remedy}")
    if gone:
        remedy = "Run `vidcap index` on the new place, or else `vidcap clean`."
        lines.append(f"{count(len(gone), 'video')} moved or deleted: {some(gone, 3)}. {remedy}")
    return lines
