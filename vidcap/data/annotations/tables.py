"""CSV, TSV and xlsx tables, as people save them."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import Any

from vidcap.data.annotations.columns import names_captions, plain
from vidcap.data.annotations.headers import HEADER_FINDERS, Header, cell_texts
from vidcap.data.annotations.records import Record, read_records
from vidcap.data.annotations.rows import BadAnnotations, ReadOptions, Sheet
from vidcap.data.annotations.source import Grid
from vidcap.data.names import has_video_extension
from vidcap.data.splits import split_named

_DELIMITERS = {"\t": "TSV", ";": "CSV with semicolons", ",": "CSV", "|": "table with bars"}
_HEAD_ROWS = 50  # how far down a header may be


def read_delimited(text: str, path: Path, options: ReadOptions) -> Sheet | None:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    heads = {delimiter: _parse(text, delimiter, strict=False, rows=_HEAD_ROWS) for delimiter in _DELIMITERS}
    for find in HEADER_FINDERS:
        for delimiter, head in heads.items():
            if header := find(head, options):
                records = _records(_whole(text, delimiter), header, "line")
                _check_quotes(records, delimiter)
                return read_records(records, path, _DELIMITERS[delimiter], options)
    return None


def read_workbook(grids: dict[str, Grid], path: Path, options: ReadOptions) -> Sheet:
    """Every sheet that has a table of captions. A sheet named for a split gives its rows that split."""
    for find in HEADER_FINDERS:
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
        texts = cell_texts(cells)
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
