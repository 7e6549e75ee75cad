"""The catalogue's tables. A path inside the working folder is relative to it, so that the folder can be moved."""

from collections.abc import Iterable

from vidcap.workspace.database import Change, Row

FORMAT = 2  # 1 was library.json
SCHEMA = """
-- The videos given to `extract`, as they were then. `root` is the folder that was extracted.
CREATE TABLE extracted (path PRIMARY KEY, id, root, digest);
CREATE INDEX extracted_by_digest ON extracted (digest);
-- The videos given to `caption` or kept by the server, and how each was last cut.
CREATE TABLE captioned (path PRIMARY KEY, id, digest, segments);
CREATE INDEX captioned_by_digest ON captioned (digest);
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

-- The rest only saves time: each video's digest, the feature files known to be whole, and `extract`'s options' recipe.
CREATE TABLE digests (path PRIMARY KEY, stamp, digest) WITHOUT ROWID;
CREATE INDEX digests_by_digest ON digests (digest);
CREATE TABLE verified (entry PRIMARY KEY, stamp) WITHOUT ROWID;
CREATE TABLE recipes (request PRIMARY KEY, recipe) WITHOUT ROWID;
"""
# The videos given to `index`. The first such video adds the table, so a catalogue without it needs no upgrade.
INDEXED = [
    "CREATE TABLE IF NOT EXISTS indexed_videos (path PRIMARY KEY, id, digest)",
    "CREATE INDEX IF NOT EXISTS indexed_by_digest ON indexed_videos (digest)",
]


def put(table: str, rows: Iterable[Row]) -> Change:
    """Add whole rows, in place of any with the same keys."""
    rows = list(rows)
    return f"REPLACE INTO {table} VALUES ({', '.join('?' * len(rows[0]))})" if rows else "", rows
