"""Read captions in any known layout, recognised by content, into one neutral manifest."""

from pathlib import Path

from vidcap.data.annotations import corpora, lines, sidecars, tables
from vidcap.data.annotations.rows import BadAnnotations, ReadOptions, Sheet
from vidcap.data.annotations.source import is_workbook, read_text, workbook_grids

ANNOTATION_EXTENSIONS = frozenset(
    {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".srt", ".vtt", ".gt"}
)

# Most particular first. Each returns None for text that is not in its layout.
_READERS = (sidecars.read_subtitles, sidecars.read_sidecar, corpora.read_json, lines.read_lsmdc, tables.read_delimited)


def read_sheet(path: Path, options: ReadOptions = ReadOptions()) -> Sheet:  # noqa: B008 (it is frozen)
    """One file's rows. An error names the file, and the line where there is one."""
    try:
        sheet = _read(path, options)
    except BadAnnotations as error:
        raise BadAnnotations(f"{path}: {error}") from error
    except OSError as error:
        raise BadAnnotations(f"{path}: {error.strerror}.") from error
    return sheet


def _read(path: Path, options: ReadOptions) -> Sheet:
    notes: list[str] = []
    if is_workbook(path):
        sheet = tables.read_workbook(workbook_grids(path), path, options)
    else:
        text, notes = read_text(path, options.encoding)
        found = (reader(text, path, options) for reader in _READERS)
        sheet = next(filter(None, found), None) or lines.read_lines(text, path, options)
    if not (sheet.rows or sheet.aliases or sheet.optional):
        raise BadAnnotations("it names no clips.")
    sheet.notes.extend(notes)
    return sheet
