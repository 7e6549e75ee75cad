"""An SQLite file that outlives kills, damage and commands at once, and the catalogue's tables. All use of sqlite3.

Machines may share it over a network file system. So it keeps the rollback journal, since WAL needs shared memory, and
every call has a connection of its own, since such a file system shows others' writes only when a file is opened.

A path inside the working folder is stored relative to it, so that the folder can be moved. SQLite checks only its
own structure, so each text is stored with a checksum.
"""

import errno
import logging
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, TypeVar
from urllib.parse import quote

from vidcap.errors import DamagedEntry, VidcapError, brief
from vidcap.files import check_version, locked, replacing, set_aside

log = logging.getLogger(__name__)
T = TypeVar("T")
_Row = tuple[Any, ...]
Change = tuple[str, Sequence[_Row]]  # a statement, and the values for each time that it runs
Tables = Mapping[str, list[_Row]]
_PATIENCE = 600  # seconds to wait for another command's transaction
# With sound statements, only a damaged file gives these. SQLITE_ERROR is what a misspelt table or column gives.
_DAMAGE = {f"SQLITE_{name}" for name in ("CORRUPT", "NOTADB", "ERROR", "CONSTRAINT", "MISMATCH", "SCHEMA", "TOOBIG")}
FORMAT = 3  # 1 was library.json
SCHEMA = """
-- Each video that was seen at each path. `stamp` is the file's when it was read, or null if it has since had other
-- bytes. `folder` is its folder's mark, or null once the video is known not to be there.
CREATE TABLE places (path, digest, stamp, folder, PRIMARY KEY (path, digest)) WITHOUT ROWID;
CREATE INDEX places_by_digest ON places (digest);
CREATE INDEX places_by_folder ON places (folder);
-- The paths given to `index`, or to `extract` or `caption` (`described`), oldest first, and how each was last cut.
CREATE TABLE library (path PRIMARY KEY, id, indexed, described, segments);
-- The videos that some command has read to the end, and what stays with them wherever they go.
CREATE TABLE videos (digest PRIMARY KEY, described, segments) WITHOUT ROWID;
-- The videos given to `extract`, as they were then. `root` is the folder that was extracted.
CREATE TABLE extracted (path PRIMARY KEY, id, root, digest);
CREATE INDEX extracted_by_digest ON extracted (digest);
-- `digest` is of the bytes that failed, or null if they could not be read.
CREATE TABLE failures (path PRIMARY KEY, digest, cause);
-- The features that `train` uses, in the order that it fuses them, and whether their clips are those of `imports`.
CREATE TABLE in_use (recipe PRIMARY KEY, imported);
CREATE TABLE imports (store, id, digest, PRIMARY KEY (store, id));
-- Files that vidcap wrote among the user's own, by content, with the model whose words they hold.
CREATE TABLE written (digest PRIMARY KEY, model) WITHOUT ROWID;
CREATE TABLE weights_files (digest PRIMARY KEY, path) WITHOUT ROWID;
CREATE TABLE revision (value);
INSERT INTO revision VALUES (random());

-- The rest only saves time: the feature files known to be whole, and the recipe of `extract`'s options.
CREATE TABLE verified (entry PRIMARY KEY, stamp) WITHOUT ROWID;
CREATE TABLE recipes (request PRIMARY KEY, recipe) WITHOUT ROWID;
"""


class _Outdated(Exception):
    """The file has an earlier format, and these tables."""


@dataclass(frozen=True)
class Database:
    path: Path
    version: int
    schema: str
    first_rows: Callable[[Tables], list[Change]]  # what a new file starts with, given any earlier format's tables
    derived: bool = False  # from other files, so that a damaged one is not worth keeping

    def rows(self, query: str, *values: Any) -> list[_Row]:
        return self._read(lambda connection: _fetch(connection, query, values))

    def lookup(self, query: str, keys: Iterable[str]) -> dict[str, list[_Row]]:
        """The rows for each key that has any."""
        wanted = list(keys)
        return self._read(lambda connection: {k: rows for k in wanted if (rows := _fetch(connection, query, [k]))})

    def write(self, *changes: Change) -> None:
        """All of them, or none."""
        self._alone(lambda connection: _apply(connection, changes))

    def check(self) -> None:
        """Look at all of it, as damage to its structure can hide a row from a query."""

        def work(connection: sqlite3.Connection) -> None:
            if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != b"ok":
                raise ValueError(verdict.decode().splitlines()[-1])

        self._read(work)

    def _read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        if self.path.exists():
            try:
                with suppress(DamagedEntry):
                    return self._transaction(work)
            except _Outdated as old:
                if not os.access(self.path.parent, os.W_OK):
                    with closing(self._migrated(*old.args)) as connection:
                        return work(connection)
        elif not (first := self.first_rows({})) or not os.access(self.path.parent, os.W_OK):
            with closing(self._in_memory(first)) as connection:  # merely looking makes no folder
                return work(connection)
        return self._alone(work)

    def _alone(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Under a lock, so that only one command writes, makes the file, upgrades it or sets it aside."""
        with locked(self.path):
            damage = None
            try:
                if self.path.exists():
                    return self._upgraded(work)
            except DamagedEntry as error:
                damage = error
            with closing(self._in_memory(self.first_rows({}))) as connection:
                with connection:
                    result = work(connection)  # first: what fails here too was not the file's fault
                if damage and self.derived:
                    log.warning("%s It is built again.", damage)
                elif damage:
                    kept = set_aside(self.path)
                    log.warning("%s It is kept as %s. `vidcap extract` finds its stored features again.", damage, kept)
                self._save(connection)
            return result

    def _upgraded(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return self._transaction(work)
        except _Outdated as old:
            with closing(self._migrated(*old.args)) as connection:
                self._save(connection)
        return self._transaction(work)

    def _migrated(self, old: Tables) -> sqlite3.Connection:
        try:
            return self._in_memory(self.first_rows(old))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise self._damaged(error) from error

    def _in_memory(self, rows: list[Change]) -> sqlite3.Connection:
        connection = _connect(":memory:")
        connection.executescript(f"PRAGMA page_size = 1024; PRAGMA user_version = {self.version}; {self.schema}")
        with connection:
            _apply(connection, rows)
        return connection

    def _save(self, connection: sqlite3.Connection) -> None:
        # An old file's journal would be rolled back into the new one.
        self.path.with_name(f"{self.path.name}-journal").unlink(missing_ok=True)
        try:
            with replacing(self.path) as temporary, closing(sqlite3.connect(temporary)) as file:
                file.execute("PRAGMA journal_mode = OFF")
                connection.backup(file)
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _transaction(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            with closing(_connect(address(self.path.absolute()))) as connection, connection:
                connection.execute("BEGIN")
                ((version,),) = connection.execute("PRAGMA user_version")
                if not 1 < version < 256:
                    raise ValueError("it has no format version")
                check_version(version, self.version, self.path)
                if version < self.version:
                    raise _Outdated(_unchecked_tables(connection))
                return work(connection)
        except sqlite3.Error as error:
            raise self._damaged(error) if self._is_damage(error) else self._unusable(error) from error
        except (ValueError, MemoryError) as error:  # a damaged length can ask for any amount
            raise self._damaged(error) from error

    def _is_damage(self, error: sqlite3.Error) -> bool:
        name = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        if name == "SQLITE_READONLY":  # as is any file whose header names an unknown version of SQLite
            with self.path.open("rb") as file:
                return file.read(19)[-1] > 2
        return name in _DAMAGE or not self.path.exists()

    def _damaged(self, error: Exception) -> DamagedEntry:
        return DamagedEntry(f"{self.path} is damaged ({brief(error)}).")

    def _unusable(self, error: sqlite3.Error) -> Exception:
        if getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
            return OSError(errno.ENOSPC, "")  # `locked` words it as any full disk
        return VidcapError(f"{self.path}: {error}. Check that this folder can be read, written and locked.")


def address(path: PurePath) -> str:
    """A URI that opens the file and never makes it. All is quoted, since SQLite refuses a UNC path's host name."""
    return f"file:{quote(os.fsencode(path), safe='')}?mode=rw"


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, timeout=_PATIENCE, uri=True)
    connection.text_factory = bytes
    connection.execute("PRAGMA secure_delete = ON")  # a removed upload's name must not stay in a free page
    return connection


def _apply(connection: sqlite3.Connection, changes: Iterable[Change]) -> None:
    for statement, rows in changes:
        if rows:
            connection.executemany(statement, map(_encoded, rows))


def _fetch(connection: sqlite3.Connection, query: str, values: Sequence[Any]) -> list[_Row]:
    rows = connection.execute(query, _encoded(values))
    return [tuple([unsealed(value) if isinstance(value, bytes) else value for value in row]) for row in rows]


def _encoded(values: Sequence[Any]) -> list[Any]:
    return [sealed(value) if isinstance(value, str) else value for value in values]


def sealed(text: str) -> bytes:
    """With its checksum, and as bytes: sqlite3 refuses the surrogates that stand for non-UTF-8 file names."""
    content = text.encode(errors="surrogatepass")
    return content + zlib.crc32(content).to_bytes(4)


def unsealed(stored: bytes) -> str:
    if zlib.crc32(content := stored[:-4]).to_bytes(4) != stored[-4:]:
        raise ValueError("a checksum is wrong")
    return content.decode(errors="surrogatepass")


def _unchecked_tables(connection: sqlite3.Connection) -> Tables:
    """Format 2's, which had no checksums."""

    def rows(query: str) -> list[_Row]:
        found = connection.execute(query)
        return [tuple(v.decode(errors="surrogatepass") if isinstance(v, bytes) else v for v in row) for row in found]

    names = rows("SELECT name FROM sqlite_master WHERE type = 'table'")
    return {name: rows(f'SELECT * FROM "{name}"') for (name,) in names}


def put(table: str, rows: Iterable[_Row]) -> Change:
    """Add whole rows, in place of any with the same keys."""
    rows = list(rows)
    return f"REPLACE INTO {table} VALUES ({', '.join('?' * len(rows[0]))})" if rows else "", rows
