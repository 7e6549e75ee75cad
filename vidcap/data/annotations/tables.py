"""CSV and TSV tables, as people save them."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from vidcap.data.annotations.columns import names_captions, plain
from vidcap.data.annotations.headers import HEAD_ROWS, HEADER_FINDERS, Header, cell_texts, implied_header
from vidcap.data.annotations.records import Record, Table, read_table
from vidcap.data.annotations.rows import BadAnnotations, ReadOptions, Sheet
from vidcap.data.annotations.source import lines_of
from vidcap.data.names import has_video_extension

Cells = Iterable[tuple[int, list[Any]]]  # each row's number and its cells
_DELIMITERS = {"\t": "TSV", ";": "CSV with semicolons", ",": "CSV", "|": "table with bars"}


def read_delimited(text: str, path: Path, options: ReadOptions) -> Sheet | None:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    start = text[:2_000_000]  # with the wrong separator, one quote may swallow all the rest
    heads = {delimiter: list(islice(_parse(start, delimiter, strict=False), HEAD_ROWS)) for delimiter in _DELIMITERS}
    for find in HEADER_FINDERS:
        for delimiter, head in heads.items():
            if header := find(head, options):
                table = under_header(_whole(text, delimiter), header, "line")
                sheet = read_table(table, path, _DELIMITERS[delimiter], options)
                sheet.headed &= find is not implied_header
                return sheet
    return None


def _parse(text: str, delimiter: str, strict: bool = True, quoting: Any = csv.QUOTE_MINIMAL) -> Cells:
    reader = csv.reader(lines_of(text), delimiter=delimiter, skipinitialspace=True, strict=strict, quoting=quoting)
    line = 1
    try:
        for cells in reader:
            if strict and reader.line_num > line:
                _check_quotes(cells, delimiter, line)
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadAnnotations(
            f'line {line}: a quote is not closed where its cell ends. Write a quote inside a cell as "".'
        ) from error


def _whole(text: str, delimiter: str) -> Cells:
    trimmed = re.sub(r'" +$', '"', text, flags=re.MULTILINE)
    if delimiter == "\t" and '"' in text:
        try:
            deque(_parse(trimmed, delimiter), maxlen=0)
        except BadAnnotations:
            return _parse(text, delimiter, quoting=csv.QUOTE_NONE)  # much TSV knows no quoting
    return _parse(trimmed, delimiter)


def _check_quotes(cells: list[str], delimiter: str, line: int) -> None:
    """Two stray quotes make valid CSV in which one caption has swallowed the rows between them."""
    for at, cell in enumerate(cells):
        starts = (text.partition(delimiter) for text in cell.split("\n")[1:] if text.count(delimiter) >= at)
        if any(rest and (has_video_extension(name) or " " not in name + rest[0]) for name, _, rest in starts):
            raise BadAnnotations(f"line {line}: a quote opens here and closes some rows later. Close it.")


def under_header(grid: Cells, header: Header, unit: str) -> Table:
    first, names = header
    keys = list(names)
    for at, name in enumerate(names):
        if name and name in names[:at]:
            if not names_captions([name], ReadOptions()):
                raise BadAnnotations(f"two columns are headed '{name}'. Rename one.")
            keys[at] = f"{name}{1000 + at}"
    width = max(at for at, name in enumerate(names) if name) + 1
    # What lies under a blank heading is named like any other column that is not used. The first is pandas' index.
    keys = [key or (f"column{at + 1}" if at else "") for at, key in enumerate(keys[:width])]
    return Table(keys, _records(islice(grid, first, None), keys, names, unit), unit)


def _records(body: Cells, keys: list[str], names: list[str], unit: str) -> Iterator[Record]:
    width, suspects = len(keys), {"total", "sum", names[0]}
    for number, cells in body:
        lead = cells[0] if len(cells) == width and isinstance(cells[0], str) else ""
        if not lead[:1].isalnum() or (len(lead) < 40 and plain(lead) in suspects):  # few rows need a closer look
            texts = cell_texts(cells)
            if _is_decoration(texts) or _repeats(texts, names):
                continue
            if any(texts[width:]):
                raise BadAnnotations(
                    f"{unit} {number}: it has more cells than the header. Put quotes around a caption that holds the "
                    "separator, or give the extra column a name."
                )
        yield number, dict(zip(keys, cells))  # noqa: B905 (a short row lacks its last fields)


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
