"""Open a captions file as text, JSON or a workbook, within the limits."""

import codecs
import json
import re
import warnings
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from bs4 import UnicodeDammit

from vidcap.configs import limits
from vidcap.data.annotations.rows import BadAnnotations

Grid = list[tuple[int, list[Any]]]  # each row's number and its cells
_USUAL_ENCODINGS = ["utf-8", "windows-1252"]  # tried in this order, after a byte-order mark
_EMPTY = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # UnicodeDammit takes no text for failure


def _check_size(size: int) -> None:
    if size > limits.ANNOTATION_MEGABYTES.value * 1e6:
        raise BadAnnotations(f"its {size / 1e6:.3g} MB are over {limits.ANNOTATION_MEGABYTES}.")


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """The text with plain line ends, and a note if its encoding had to be assumed."""
    _check_size(path.stat().st_size)
    content = path.read_bytes()
    if content in _EMPTY:
        return "", []
    try:
        given: Any = content.decode(encoding) if encoding else content  # text is passed through as it is
        read = UnicodeDammit(given, user_encodings=_USUAL_ENCODINGS)
    except (LookupError, UnicodeError) as error:
        raise BadAnnotations(f"cannot be read as {encoding}: {error}.") from error
    text, assumed, notes = read.unicode_markup or "", read.original_encoding or "utf-8", []
    if read.contains_replacement_characters or not assumed.startswith("utf"):
        sample = next((line for line in text.split("\n") if not line.isascii()), "")
        notes.append(f"not UTF-8, so read as {assumed}. If {sample[:200]!r} looks wrong, pass `--encoding`")
    if "\0" in text:
        raise BadAnnotations("it holds NUL bytes, so it is not plain text. Save it as UTF-8, or pass `--encoding`.")
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff")), notes


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that are not blank. Not `splitlines`, which also breaks at characters found inside captions."""
    return [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def json_values(text: str) -> list[tuple[int, Any]]:
    """Each top-level value with its line number: one for JSON, many for JSON Lines."""
    _check_nesting(text)
    decoder, gap = json.JSONDecoder(object_pairs_hook=_without_repeats), re.compile(r"\s*")
    values, at, line = [], 0, 1
    while (start := gap.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except ValueError as error:
            raise BadAnnotations(f"not valid JSON: {error}.") from error
        values.append((line, value))
        line += text.count("\n", start, at)
    return values


def _check_nesting(text: str) -> None:
    brackets = re.sub(r'"(?:[^"\\]++|\\.?)*+"?|[^][{}"]+', "", text).encode()
    depth = np.where(np.isin(np.frombuffer(brackets, np.uint8), list(b"[{")), 1, -1).cumsum().max(initial=0)
    if depth > min(limits.NESTING.value, 500):  # beyond that, Python's parser runs out of stack
        raise BadAnnotations(f"its JSON is nested {depth} deep, over {limits.NESTING}.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise BadAnnotations(f"the key '{key}' comes twice in one JSON object. Put its values in a list.")
    return found


def workbook_grids(path: Path) -> dict[str, Grid]:
    """The cells of each visible sheet. A merged cell's value fills the first column of its range."""
    import openpyxl  # slow to import, and seldom needed

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, data_only=True)
    except BadAnnotations:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile and the XML parser raise
        raise BadAnnotations(f"not a readable xlsx workbook ({error}). Save it as CSV.") from error
    return {sheet.title: _grid(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _grid(sheet: Any) -> Grid:
    # Only the cells that exist: one formatted cell in a far corner would make iter_rows create billions.
    values = {place: cell.value for place, cell in sheet._cells.items() if cell.value is not None}
    rows: dict[int, dict[int, Any]] = {}
    for (row, column), value in sorted(values.items()):
        rows.setdefault(row, {})[column] = value
    for merged in sheet.merged_cells.ranges:
        for row in rows.keys() & range(merged.min_row + 1, merged.max_row + 1):
            rows[row][merged.min_col] = values.get((merged.min_row, merged.min_col))
    return [(row, [cells.get(column) for column in range(1, max(cells) + 1)]) for row, cells in rows.items()]
