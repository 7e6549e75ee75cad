"""Find where a table starts, and what its columns are called."""

from collections.abc import Iterator
from typing import Any

from vidcap.data.annotations.columns import is_header, names_captions, plain
from vidcap.data.annotations.rows import ReadOptions
from vidcap.data.names import has_video_extension
from vidcap.data.splits import split_named

Grid = list[tuple[int, list[Any]]]  # each row's number and its cells
Header = tuple[int, list[str]]  # the position of the first data row in the grid, and the columns' plain names
HEAD_ROWS = 50  # how far down a header may be


def cell_texts(cells: list[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _candidates(head: Grid, options: ReadOptions) -> Iterator[Header]:
    """Rows that name a video column, above any row of data. Other rows up there are titles."""
    for at, (_, cells) in enumerate(head):
        texts = cell_texts(cells)
        if is_header(texts, options):
            yield at + 1, [plain(text) for text in texts]
        elif sum(map(bool, texts)) > 1 and has_video_extension(next(filter(None, texts))):
            return


def full_header(head: Grid, options: ReadOptions) -> Header | None:
    return next((header for header in _candidates(head, options) if names_captions(header[1], options)), None)


def partial_header(head: Grid, options: ReadOptions) -> Header | None:
    """Only the video column has a known name. A comment, or a caption of a clip called `video`, can look like that."""
    for first, names in _candidates(head, options):
        header, *rows = (cell_texts(cells) for _, cells in head[first - 1 :])
        is_table = sum(len(texts) > 1 for texts in rows) >= sum(len(texts) == 1 and bool(texts[0]) for texts in rows)
        if is_table and not header[0].startswith("# ") and all(len(text.split()) <= 3 for text in header):
            return first, names
    return None


def implied_header(head: Grid, options: ReadOptions) -> Header | None:
    """Columns told by their content: a video, a caption and perhaps a split, under no header or a foreign one."""
    every = ((at, cell_texts(cells)) for at, (_, cells) in enumerate(head))
    rows = {at: texts for at, texts in every if any(texts) and not texts[0].startswith("#")}
    if not rows or options.video_column:
        return None
    first, *body = rows.values()
    body = body or [first]
    has_splits = all(len(texts) == 3 and split_named(texts[2]) for texts in body)
    names = ["video", "caption", "split"] if has_splits else ["video", "caption"]
    if len(first) != len(names) or len(body[-1]) < 2:
        return None
    if all(has_video_extension(texts[0]) for texts in body):
        return min(rows) + (not has_video_extension(first[0])), names
    # With bare ids, only a whole sentence in the first row shows that it is no header.
    has_ids = all(len(texts[0].split()) == 1 for texts in rows.values())
    return (min(rows), names) if has_ids and " " in first[1] else None


HEADER_FINDERS = (full_header, partial_header, implied_header)  # the surest first
