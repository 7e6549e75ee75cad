"""The work that a server has taken on and not finished, so that the next one goes on with it."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from vidcap.configs.options import Segments, parse_segments
from vidcap.workspace import Workdir
from vidcap.workspace.database import Database

Need = Literal["description", "sight", "speech", "text"]
NEEDS: tuple[Need, ...] = get_args(Need)
FORMAT = 2  # the least that a Database takes
# Oldest first. `segments` is how a description is to be cut, or empty for the way that suits the video.
_SCHEMA = "CREATE TABLE steps (digest, need, segments, PRIMARY KEY (digest, need, segments));"


class Step(NamedTuple):
    """One thing that is to be made for one video."""

    digest: str
    need: Need
    segments: Segments | None = None


class Backlog:
    def __init__(self, workdir: Workdir) -> None:
        self._database = Database(workdir.backlog, FORMAT, _SCHEMA, lambda _: [], derived=True)

    def steps(self) -> list[Step]:
        rows = self._database.rows("SELECT * FROM steps ORDER BY rowid")
        return [Step(digest, need, parse_segments(segments or None)) for digest, need, segments in rows]

    def add(self, steps: Iterable[Step]) -> None:
        if rows := _rows(steps):
            self._database.write(("INSERT OR IGNORE INTO steps VALUES (?, ?, ?)", rows))

    def remove(self, steps: Iterable[Step]) -> None:
        if (rows := _rows(steps)) and self._database.path.exists():
            self._database.write(("DELETE FROM steps WHERE digest = ? AND need = ? AND segments = ?", rows))


def _rows(steps: Iterable[Step]) -> list[tuple[str, str, str]]:
    return [(step.digest, step.need, str(step.segments or "")) for step in steps]
