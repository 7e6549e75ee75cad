"""However a table is saved, it reads like the clean one; and no bytes at all give a traceback."""

import csv
import io
import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import openpyxl
from hypothesis import given
from hypothesis import strategies as st

from tests.data.test_layouts import CASES
from vidcap.data.annotations import read_sheet
from vidcap.data.annotations.manifest import merge
from vidcap.data.annotations.rows import BadAnnotations

names = st.from_regex(r"[a-cé_-][a-c0-9 .]{0,4}[0-9]", fullmatch=True)
pieces = st.sampled_from(["dog", "crêpe", "1,5", "a;b", '"so"', '6"', "it's", "x|y", "video", "caption", "#1", "[x]"])
captions = st.lists(pieces, min_size=1, max_size=4).map(" ".join)
tables = st.lists(st.tuples(names, captions), min_size=1, max_size=5)
headers = st.tuples(
    st.sampled_from(["video", "File Name", " VIDEO_ID "]), st.sampled_from(["caption", "Description", "Text"])
)
titles = st.sampled_from([[], [["Clips shot in May", ""]], [["My video, list"], []]])


def read(name):
    return {clip.id: clip.captions for clip in merge([read_sheet(Path(name))])}


def clean(table):
    expected = defaultdict(list)
    for name, caption in table:
        expected[name].append(caption)
    return expected


def laid_out(table, header, title, extension, swapped):
    rows = [list(header), *(row for name, caption in table for row in ([name + extension, caption], ["", ""]))]
    return title + [row[::-1] if swapped else row for row in rows]


@given(
    tables,
    headers,
    titles,
    st.sampled_from(["", ".mp4", ".MOV"]),
    st.booleans(),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv(table, header, title, extension, swapped, delimiter, encoding, line_end, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    writer.writerows(laid_out(table, header, title, extension, swapped))
    Path("a.csv").write_bytes(text.getvalue().encode(encoding))
    assert read("a.csv") == clean(table)


@given(tables, headers, titles, st.booleans())
def test_xlsx(table, header, title, swapped):
    book = openpyxl.Workbook()
    book.active.append(["About this workbook"])
    sheet = book.create_sheet("clips")
    for row in laid_out(table, header, title, ".mp4", swapped):
        sheet.append(row)
    book.save("a.xlsx")
    assert read("a.xlsx") == clean(table)


def test_xlsx_with_numeric_ids_and_merged_cells():
    book = openpyxl.Workbook()
    for row in (["id", "caption"], [7.0, "a dog"], [None, "a puppy"]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save("a.xlsx")
    assert read("a.xlsx") == {"7": ["a dog", "a puppy"]}


@given(
    tables, headers, st.booleans(), st.booleans(), st.sampled_from([None, 2]), st.sampled_from(["utf-8-sig", "utf-16"])
)
def test_json(table, header, as_lines, escaped, indent, encoding):
    records = [dict(zip(header, row, strict=True)) for row in table]
    text = "\r\n".join(
        json.dumps(each, ensure_ascii=escaped, indent=indent) for each in (records if as_lines else [records])
    )
    Path("a.json").write_bytes(text.encode(encoding))
    assert read("a.json") == clean(table)


SAMPLES = [
    (Path(name).name, content if isinstance(content, str) else json.dumps(content))
    for files, _ in CASES.values()
    for name, content in files.items()
    if isinstance(content, str | list | dict)
]
KEYS = [
    "videos",
    "sentences",
    "images",
    "annotations",
    "database",
    "timestamps",
    "segment",
    "id",
    "caption",
    "video_id",
]
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
)


def assert_read_or_refused(name):
    with suppress(BadAnnotations):
        for clip, found in read(name).items():
            assert clip and all(text == text.strip() and "\n" not in text for text in found)


@given(st.integers(0, 400), st.integers(0, 9), st.text('",;\t\n{}[]:1 ', max_size=3))
def test_a_mangled_file_is_read_or_refused(at, cut, inserted):
    for name, text in SAMPLES:
        start = at % len(text)
        Path(name).write_text(text[:start] + inserted + text[start + cut :], encoding="utf-8")
        assert_read_or_refused(name)


@given(st.lists(values, min_size=10, max_size=10))
def test_any_json_is_read_or_refused(documents):
    for document in documents:
        Path("a.json").write_text(json.dumps(document))
        assert_read_or_refused("a.json")
