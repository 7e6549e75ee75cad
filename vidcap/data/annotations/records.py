"""Turn records with named fields, from a table or from JSON, into rows."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vidcap.data.annotations.columns import Columns, choose_columns, plain
from vidcap.data.annotations.rows import (
    COCO_RESULTS,
    BadAnnotations,
    ReadOptions,
    Row,
    Sheet,
    as_captions,
    as_name,
    as_span,
    as_split,
    is_blank,
)
from vidcap.data.names import clip_id
from vidcap.errors import count, some
from vidcap.text.formats import span_suffix

Record = tuple[str, dict[str, Any]]  # where it is in the file, and its fields by plain name


def as_record(value: Any, where: str) -> Record:
    if not isinstance(value, dict):
        raise BadAnnotations(f"{where}: expected an object with a video and a caption, not {value!r:.40}.")
    fields = {plain(key): item for key, item in value.items()}
    if len(fields) < len(value):
        raise BadAnnotations(f"{where}: two of its keys differ only in case or punctuation.")
    return where, fields


def read_records(records: Sequence[Record], path: Path, layout: str, options: ReadOptions) -> Sheet:
    sheet = Sheet(path, layout, [], relative=path.stem.lower() == "metadata")
    names = list(dict.fromkeys(name for _, fields in records for name in fields if name))
    if not records:
        return sheet
    columns = choose_columns(names, options)
    own_output = set(names) - {"start", "end"} == {"id", "path", "caption"} and all(
        _id_ends_path(fields) for _, fields in records
    )
    video = "id" if own_output and not options.video_column else columns.videos[0]
    msvd = {"videoid", "start", "end", "description", "language"} <= set(names)
    particular = {
        "MSVD corpus": msvd,
        "VATEX": bool({"encap", "chcap"} & set(columns.captions)),
        COCO_RESULTS: set(names) == {"imageid", "caption"},
        "Hugging Face videofolder": sheet.relative,
    }
    sheet.layout = next((name for name, fits in particular.items() if fits), layout)
    sheet.predictions = own_output or sheet.layout == COCO_RESULTS

    kept = _in_language(records, columns.others.get("language"), options.language, sheet)
    sheet.rows = [(_msvd_row if msvd else _row)(fields, where, video, columns) for where, fields in kept]
    if column := columns.others.get("model"):
        sheet.labelled_by = tuple(
            {str(fields[column]).strip() for _, fields in kept if not is_blank(fields.get(column))}
        )
    if empty := [
        where for (where, _), row in zip(kept, sheet.rows, strict=True) if columns.captions and not row.captions
    ]:
        sheet.notes.append(f"no caption at {some(empty)}")
    if not columns.captions:
        sheet.notes.append("it has no column of captions, so it gives only splits")
    used = {video, *columns.captions, *columns.others.values()}
    if layout == sheet.layout and not own_output and (unused := [name for name in names if name not in used]):
        sheet.notes.append(f"videos from '{video}', captions from '{some(columns.captions)}'; not used: {some(unused)}")
    return sheet


def _id_ends_path(fields: dict[str, Any]) -> bool:
    path, name = f"/{fields.get('path')}", f"/{fields.get('id')}".replace("/'", "/", 1)
    return name in (path[-len(name) :], clip_id(path)[-len(name) :])


def _row(fields: dict[str, Any], where: str, video: str, columns: Columns) -> Row:
    other = {role: fields.get(name) for role, name in columns.others.items()}
    start, end = as_span(other.get("start"), other.get("end"), where)
    return Row(
        video=as_name(fields.get(video), where).removesuffix(span_suffix(start, end)),
        captions=tuple(text for name in columns.captions for text in as_captions(_unpacked(fields.get(name)), where)),
        split=as_split(other.get("split"), where),
        start=start,
        end=end,
        category=None if is_blank(other.get("category")) else str(other["category"]).strip(),
        source=None if is_blank(other.get("source")) else str(other["source"]),
    )


def _msvd_row(fields: dict[str, Any], where: str, video: str, columns: Columns) -> Row:
    """Start and End are part of the clip's name: the clip is cut already."""
    parts = [as_name(fields.get(name), where) for name in (video, "start", "end")]
    return Row("_".join(parts), as_captions(fields.get("description"), where), as_split(fields.get("split"), where))


def _unpacked(cell: Any) -> Any:
    """pandas writes a list of captions into a cell as ['one', 'two']."""
    if isinstance(cell, str) and re.fullmatch(r"""\[\s*(['"].*['"]\s*)?\]""", cell.strip(), re.DOTALL):
        try:
            return ast.literal_eval(re.sub(r"""(['"])\s+(['"])""", r"\1, \2", cell.strip()))  # numpy omits the commas
        except (ValueError, SyntaxError, RecursionError, MemoryError):
            pass
    return cell


def _in_language(records: Sequence[Record], column: str | None, wanted: str | None, sheet: Sheet) -> Sequence[Record]:
    if column is None:
        return records
    languages = [str(fields.get(column) or "").strip().casefold() for _, fields in records]
    present = sorted(set(languages) - {""})
    if len(present) <= 1 and not wanted:
        return records
    spellings = {"en", "eng", "english"}
    if wanted and wanted.casefold() not in spellings:
        spellings = {wanted.casefold()}
    kept = [record for record, language in zip(records, languages, strict=True) if language in spellings]
    if not kept:
        raise BadAnnotations(
            f"it has no captions in {wanted or 'English'}. Pick one of {some(present, 20)} with `--language`."
        )
    if len(kept) < len(records):
        sheet.notes.append(
            f"left out {count(len(records) - len(kept), 'row')} not in {wanted or 'English'} (`--language`)"
        )
    return kept
