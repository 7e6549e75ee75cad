"""Turn records with named fields, from a table or from JSON, into rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from vidcap.data.annotations.columns import PREDICTION, Columns, choose_columns, names_captions
from vidcap.data.annotations.languages import keep_language
from vidcap.data.annotations.layouts import COCO_RESULTS, Layout, find_layout
from vidcap.data.annotations.rows import (
    SAMPLE,
    BadAnnotations,
    NotCaptions,
    Place,
    ReadOptions,
    Row,
    Sheet,
    as_captions,
    as_label,
    as_name,
    as_split,
    unpacked,
)
from vidcap.data.annotations.times import check_unused
from vidcap.data.names import clip_id
from vidcap.errors import some
from vidcap.text.formats import span_suffix

Fields = dict[str, Any]  # by plain name
Record = tuple[Place, Fields]


@dataclass(frozen=True)
class Table:
    names: Sequence[str]
    records: Iterator[Record]  # read once, so that a large file is never held whole
    unit: str  # what the places count: line, item


def read_table(table: Table, path: Path, form: str, options: ReadOptions) -> Sheet:
    """`form` names the layout, unless the columns are those of a known one."""
    head = list(islice(table.records, SAMPLE))
    sheet = Sheet(path, form, relative=path.stem.lower() == "metadata")
    if not head:
        return sheet
    sample = {name: [fields.get(name) for _, fields in head] for name in table.names if name}
    known = find_layout({*sample, *_inner_keys(head[0][1])})
    layout = known or Layout("Hugging Face videofolder" if sheet.relative else form, "")
    if layout.refusal:
        raise NotCaptions(f"{layout.refusal}.")
    own_output = set(sample) - {"start", "end"} == {"id", "path", "caption"} and all(_id_ends_path(f) for _, f in head)
    if own_output and not options.video_column:
        options = replace(options, video_column="id")
    columns = choose_columns(sample, layout, options, any_heading=sheet.relative)
    unused = {name: cells for name, cells in sample.items() if name not in columns.used}
    if columns.captions and not (columns.timing or layout.spans or layout.cut):
        check_unused(unused, sample[columns.video])

    sheet.layout = COCO_RESULTS if set(sample) == {"imageid", "caption"} and not sheet.relative else layout.name
    sheet.predictions = own_output or sheet.layout == COCO_RESULTS or any(map(PREDICTION.fullmatch, columns.captions))
    sheet.headed = bool(known) or names_captions(columns.captions, options)
    sheet.fill(chain(head, table.records), _reader(columns, layout), table.unit, forgiving=bool(known))
    if "language" in columns.details:
        keep_language(sheet, options.language)
    if layout.note and layout.captions in columns.captions:
        sheet.notes.append(layout.note)
    left = [name for name in unused if not (own_output or name in layout.signature.split())]
    if left or (columns.captions and not sheet.headed and not sheet.predictions):
        sheet.notes.append(
            f"videos from '{columns.video}'"
            + (f", captions from '{some(columns.captions)}'" if columns.captions else "")
            + (f"; not used: {some(left, 20)}" if left else "")
        )
    return sheet


def _inner_keys(fields: Fields) -> set[str]:
    first = unpacked(fields.get("captions"))
    return set(first[0]) if isinstance(first, list) and first and isinstance(first[0], dict) else set()


def _id_ends_path(fields: Fields) -> bool:
    path, name = f"/{fields.get('path')}", f"/{fields.get('id')}".replace("/'", "/", 1)
    return name in (path[-len(name) :], clip_id(path)[-len(name) :])


def _reader(columns: Columns, layout: Layout) -> Callable[[Fields], list[Row]]:
    """All that can be decided once is decided here, as the function that this returns may run a million times."""
    texts = [(name, layout.texts if name == layout.captions else _listed) for name in columns.captions]
    details = [(role, name, as_split if role == "split" else as_label) for role, name in columns.details.items()]
    spans_in = layout.spans or (columns.timing and columns.timing.spans)

    def rows_in(fields: Fields) -> list[Row]:
        row = Row(as_name(layout.video(fields) if layout.video else fields.get(columns.video)))
        row.labelled_by = layout.labelled_by
        for role, name, check in details:
            setattr(row, role, check(fields.get(name)))
        spans = spans_in(fields) if spans_in else None
        if spans is not None and len(spans) != 1:
            cells = [read(fields.get(name)) for name, read in texts]
            if len(cells) != 1 or not isinstance(cells[0], list) or len(cells[0]) != len(spans):
                raise BadAnnotations("its times and its captions must be lists of one length.")
            return [
                replace(row, captions=as_captions(text), start=start, end=end)
                for (start, end), text in zip(spans, cells[0], strict=True)
            ]
        for name, read in texts:
            row.captions += as_captions(read(fields.get(name)))
        if spans:
            row.start, row.end = spans[0]
            if "@" in row.video:
                row.video = row.video.removesuffix(span_suffix(row.start, row.end))
        return [row]

    return rows_in


def _listed(cell: Any) -> Any:
    """`[1]` is a caption like any other."""
    return cell if not isinstance(cell, str) or "[" not in cell or cell.strip("[ ")[:1].isdigit() else unpacked(cell)
