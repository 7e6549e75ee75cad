"""CSV, TSV and xlsx tables, as people save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from vidcap.data.annotations.columns import is_header, names_captions, plain
from vidcap.data.annotations.records import Record, read_records
from vidcap.data.annotations.rows import BadAnnotations, ReadOptions, Sheet
from vidcap.data.annotations.source import Grid
from vidcap.data.names import has_video_extension
from vidcap.data.splits import split_named

_DELIMITERS = {"\t": "TSV", ";": "CSV with semicolons", ",": "CSV", "|": "table with bars"}
_HEAD_ROWS = 50  # how far down a header may be
Header = tuple[int, list[str]]  # the position of the first data row in the grid, and the columns' plain names


def read_delimited(text: str, path: Path, options: ReadOptions) -> Sheet | None:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    heads = {delimiter: _parse(text, delimiter, strict=False, rows=_HEAD_ROWS) for delimiter in _DELIMITERS}
    for find in _HEADER_FINDERS:
        for delimiter, head in heads.items():
            if header := find(head, options):
                records = _records(_whole(text, delimiter), header, "line")
                _check_quotes(records, delimiter)
                return read_records(records, path, _DELIMITERS[delimiter], options)
    return None


def read_workbook(grids: dict[str, Grid], path: Path, options: ReadOptions) -> Sheet:
    """Every sheet that has a table of captions. A sheet named for a split gives its rows that split."""
    for find in _HEADER_FINDERS:
        headers = {title: find(grid[:_HEAD_ROWS], options) for title, grid in grids.items()}
        if any(headers.values()):
            break
    else:
        raise BadAnnotations("no sheet has columns headed video and caption. Name yours with `--video-column`.")
    book = Sheet(path, "xlsx", [])
    for title, grid in grids.items():
        if header := headers.get(title):
            split = {"split": title} if split_named(title) else {}
            records = [(where, split | fields) for where, fields in _records(grid, header, f"sheet '{title}', row")]
            sheet = read_records(records, path, "xlsx", options)
            book.rows += sheet.rows
            book.notes += sheet.notes
        if grid and len(grids) > 1:
            book.notes.append(f"sheet '{title}' {'was read' if header else 'has no table of captions'}")
    return book


def _parse(text: str, delimiter: str, strict: bool, rows: int | None = None, quoting: Any = csv.QUOTE_MINIMAL) -> Grid:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict, quoting=quoting)
    grid, line = [], 1
    try:
        for cells in islice(reader, rows):
            grid.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadAnnotations(
            f'line {line}: a quote is not closed where its cell ends. Write a quote inside a cell as "".'
        ) from error
    return grid


def _whole(text: str, delimiter: str) -> Grid:
    try:
        return _parse(re.sub(r'" +$', '"', text, flags=re.MULTILINE), delimiter, strict=True)
    except BadAnnotations:
        if delimiter != "\t":
            raise
        return _parse(text, delimiter, strict=True, quoting=csv.QUOTE_NONE)  # much TSV knows no quoting


def _texts(cells: list[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _candidates(head: Grid, options: ReadOptions) -> Iterator[Header]:
    """Rows that name a video column, above any row of data. Other rows up there are titles."""
    for at, (_, cells) in enumerate(head):
        texts = _texts(cells)
        if is_header(texts, options):
            yield at + 1, [plain(text) for text in texts]
        elif sum(map(bool, texts)) > 1 and has_video_extension(next(filter(None, texts))):
            return


def _full_header(head: Grid, options: ReadOptions) -> Header | None:
    return next((header for header in _candidates(head, options) if names_captions(header[1], options)), None)


def _partial_header(head: Grid, options: ReadOptions) -> Header | None:
    """Only the video column has a known name. A comment, or a caption of a clip called `video`, can look like that."""
    for first, names in _candidates(head, options):
        header, *rows = (_texts(cells) for _, cells in head[first - 1 :])
        is_table = sum(len(texts) > 1 for texts in rows) >= sum(len(texts) == 1 and bool(texts[0]) for texts in rows)
        if is_table and not header[0].startswith("# ") and all(len(text.split()) <= 3 for text in header):
            return first, names
    return None


def _implied_header(head: Grid, options: ReadOptions) -> Header | None:
    """Columns told by their content: a video, a caption and perhaps a split, under no header or a foreign one."""
    rows = [(at, _texts(cells)) for at, (_, cells) in enumerate(head) if any(_texts(cells))]
    rows = [(at, texts) for at, texts in rows if not texts[0].startswith("#")]
    if not rows or options.video_column:
        return None
    first, last = rows[0][1], rows[-1][1]
    body = [texts for _, texts in rows[1:] or rows]
    if len(first) < 2 or len(last) < 2:
        return None
    files = all(has_video_extension(texts[0]) for texts in body)
    ids = all(" " not in texts[0] and "\t" not in texts[0] for texts in body) and any(
        " " in "".join(texts) for texts in body
    )
    if not (files or ids):
        return None
    splits = all(len(texts) == 3 and split_named(texts[2]) for texts in body)
    names = ["video", "caption", "split"] if splits else ["video", "caption"]
    if len(first) != len(names):
        return None
    headed = not (has_video_extension(first[0]) if files else " " in first[1] and " " not in first[0])
    if headed and not files:  # a header, or a clip with a one-word caption?
        return None
    return rows[0][0] + headed, names


_HEADER_FINDERS = (_full_header, _partial_header, _implied_header)


def _records(grid: Grid, header: Header, unit: str) -> list[Record]:
    first, names = header
    keys = list(names)
    for at, name in enumerate(names):
        if name and name in names[:at]:
            if not names_captions([name], ReadOptions()):
                raise BadAnnotations(f"two columns are headed '{name}'. Rename one.")
            keys[at] = f"{name}{1000 + at}"
    last_named = max(at for at, name in enumerate(names) if name)
    records = []
    for number, cells in grid[first:]:
        texts = _texts(cells)
        if _is_decoration(texts) or _repeats(texts, names):
            continue
        if any(texts[last_named + 1 :]):
            raise BadAnnotations(
                f"{unit} {number}: it has more cells than the header. Put quotes around a caption that holds the "
                "separator, or give the extra column a name."
            )
        records.append((f"{unit} {number}", dict(zip(keys, cells + [None] * len(keys), strict=False))))
    return records


def _is_decoration(texts: list[str]) -> bool:
    """An empty row, a rule, a Markdown fence, a comment, or a spreadsheet's row of totals."""
    first, *rest = [text for text in texts if text] or [""]
    if all(re.fullmatch(r"[-=_*:` ]*", text) for text in (first, *rest)):
        return True
    is_total = plain(first) in ("total", "sum") and not any(re.search(r"[^\W\d]", text) for text in rest)
    return is_total or (first.startswith("# ") and not rest)


def _repeats(texts: list[str], names: list[str]) -> bool:
    """Joining files leaves their headers behind."""
    return len(texts) == len(names) and all(
        len(text) < 40 and plain(text) == name for text, name in zip(texts, names, strict=True)
    )


def _check_quotes(records: list[Record], delimiter: str) -> None:
    """Two stray quotes make valid CSV in which one caption has swallowed the rows between them."""
    for where, fields in records:
        for cell in filter(None, fields.values()):
            starts = (line.partition(delimiter) for line in cell.split("\n")[1:])
            if any(rest and (has_video_extension(name) or " " not in name + rest[0]) for name, _, rest in starts):
                raise BadAnnotations(f"{where}: a quote opens here and closes some rows later. Close it.")
