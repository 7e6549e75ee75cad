"""An SQLite file that outlives kills, damage and commands at once. All use of sqlite3.

Machines may share it over a network file system. So it keeps the rollback journal, since WAL needs shared memory, and
every call has a connection of its own, since such a file system shows others' writes only when a file is opened.
"""

import errno
import logging
import os
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from vidcap.errors import DamagedEntry, VidcapError
from vidcap.files import check_version, locked, replacing, set_aside

log = logging.getLogger(__name__)
T = TypeVar("T")
Row = tuple[Any, ...]
Change = tuple[str, Sequence[Row]]  # a statement, and the values for each time that it runs
_PATIENCE = 600  # seconds to wait for another command's transaction


@dataclass(frozen=True)
class Database:
    path: Path
    version: int
    schema: str
    first_rows: Callable[[], list[Change]]  # what a new file starts with

    def rows(self, query: str, *values: Any) -> list[Row]:
        return self._read(lambda connection: _fetch(connection, query, values))

    def lookup(self, query: str, keys: Iterable[str]) -> dict[str, list[Row]]:
        """The rows for each key that has any."""
        wanted = list(keys)
        return self._read(lambda connection: {k: rows for k in wanted if (rows := _fetch(connection, query, [k]))})

    def write(self, *changes: Change) -> None:
        """All of them, or none."""
        self._alone(lambda connection: _apply(connection, changes))

    def _read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        if self.path.exists():
            with suppress(DamagedEntry):
                return self._transaction(work)
        elif not (first := self.first_rows()) or not os.access(self.path.parent, os.W_OK):
            with closing(self._in_memory(first)) as connection:  # merely looking makes no folder
                return work(connection)
        return self._alone(work)

    def _alone(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Under a lock, so that only one command writes, makes the file or sets it aside."""
        journal = self.path.with_name(f"{self.path.name}-journal")
        with locked(self.path):
            if self.path.exists():
                try:
                    return self._transaction(work)
                except DamagedEntry as error:
                    kept = set_aside(self.path)
                    log.warning("%s It is kept as %s. `vidcap extract` finds its stored features again.", error, kept)
            journal.unlink(missing_ok=True)  # of the old file: SQLite would roll it back into the new one
            with closing(self._in_memory(self.first_rows())) as connection, replacing(self.path) as temporary:
                temporary.write_bytes(connection.serialize())
            return self._transaction(work)

    def _in_memory(self, rows: list[Change]) -> sqlite3.Connection:
        connection = sqlite3.connect(":memory:")
        connection.executescript(f"PRAGMA page_size = 1024; PRAGMA user_version = {self.version}; {self.schema}")
        with connection:
            _apply(connection, rows)
        return connection

    def _transaction(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            address = f"{self.path.absolute().as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, timeout=_PATIENCE, uri=True)) as connection, connection:
                connection.execute("BEGIN")
                ((version,),) = connection.execute("PRAGMA user_version")
                if not version:
                    raise DamagedEntry(f"{self.path} is damaged (it has no format version).")
                check_version(version, self.version, self.path)
                return work(connection)
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def _explained(self, error: sqlite3.Error) -> Exception:
        code = getattr(error, "sqlite_errorcode", 0)
        if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or not self.path.exists():
            return DamagedEntry(f"{self.path} is damaged ({error}).")
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
            return OSError(errno.ENOSPC, "")  # `locked` words it as any full disk
        return VidcapError(f"{self.path}: {error}. Check that this folder can be read, written and locked.")


def _apply(connection: sqlite3.Connection, changes: Iterable[Change]) -> None:
    for statement, rows in changes:
        if rows:
            connection.executemany(statement, map(_encoded, rows))


def _fetch(connection: sqlite3.Connection, query: str, values: Sequence[Any]) -> list[Row]:
    rows = connection.execute(query, _encoded(values))
    return [tuple(v.decode(errors="surrogatepass") if isinstance(v, bytes) else v for v in row) for row in rows]


def _encoded(values: Sequence[Any]) -> list[Any]:
    """Text is stored as bytes: sqlite3 refuses the surrogates that stand for non-UTF-8 file names."""
    return [value.encode(errors="surrogatepass") if isinstance(value, str) else value for value in values]
