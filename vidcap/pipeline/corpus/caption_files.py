"""Read the captions files that the user names, or find them beside the videos."""

import logging
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from vidcap.data.annotations import read_sheet
from vidcap.data.annotations.layouts import CLIP_SET
from vidcap.data.annotations.manifest import merge
from vidcap.data.annotations.rows import BadAnnotations, NotCaptions, ReadOptions, Sheet, subtags
from vidcap.data.matching import ClipIndex
from vidcap.data.names import ANNOTATION_EXTENSIONS
from vidcap.errors import VidcapError, count, some
from vidcap.workspace import Workdir
from vidcap.workspace.discovery import walk

log = logging.getLogger(__name__)
_MOST_NOTES = 10
_USUAL_FOLDERS = (".", "annotations", "captions")
_NOT_CAPTIONS = re.compile(r"(readme|licen[cs]e|notes|requirements|~\$).*|rejected\.csv", re.IGNORECASE)


def read_sheets(paths: Sequence[Path], options: ReadOptions, workdir: Workdir) -> list[Sheet]:
    """A folder stands for the captions files in it."""
    sheets = []
    for path in paths:
        sheets += _read_folder(path, options, workdir) if path.is_dir() else [read_sheet(path, options)]
    _note_mixed_languages(sheets)
    return sheets


def _read_folder(folder: Path, options: ReadOptions, workdir: Workdir) -> list[Sheet]:
    sheets, others = [], []
    for file in _candidates(walk(folder, workdir.root, {})):
        try:
            sheets.append(read_sheet(file, options))
        except NotCaptions as error:
            others.append(str(error))
    if not sheets:
        raise VidcapError("\n".join([f"{folder}: this folder holds no captions files.", *others[:5]]))
    _report_unused(others)
    return _without_listings(sheets)


def _without_listings(sheets: Collection[Sheet]) -> list[Sheet]:
    """The list that `clips` writes repeats the sidecars beside it, and those are what users edit."""
    folders = {sheet.path.parent for sheet in sheets if sheet.optional}
    return [sheet for sheet in sheets if sheet.layout != CLIP_SET or sheet.path.parent not in folders]


def _report_unused(problems: Sequence[str]) -> None:
    for problem in problems[:_MOST_NOTES]:
        log.warning("Not using %s", problem)
    if len(problems) > _MOST_NOTES:
        log.warning("Nor %s.", count(len(problems) - _MOST_NOTES, "more file"))


def _note_mixed_languages(sheets: Sequence[Sheet]) -> None:
    if len(languages := {subtags(sheet.language)[0] for sheet in sheets if sheet.language}) > 1:
        log.warning("The subtitles are in several languages (%s). `--language` picks one.", some(sorted(languages)))


def report_notes(sheets: Sequence[Sheet]) -> None:
    notes = [f"{sheet.path}: {note}." for sheet in sheets for note in sheet.notes]
    for note in notes[:_MOST_NOTES]:
        log.info("%s", note)
    if len(notes) > _MOST_NOTES:
        log.info("And %d more such notes.", len(notes) - _MOST_NOTES)


def find_sheets(
    roots: set[Path], folders: set[Path], index: ClipIndex, options: ReadOptions, needed: bool = True
) -> list[Sheet]:
    """The files that speak of these clips: in their `folders` or, for clips with none there, just above `roots`."""
    inside = _files_in(folders | {root / name for root in roots for name in _USUAL_FOLDERS})
    outside = sorted(set(_files_in({root.parent / name for root in roots for name in _USUAL_FOLDERS})) - set(inside))
    problems: dict[Path, str] = {}
    readable = {}
    for path in inside + outside:
        try:
            readable[path] = read_sheet(path, options)
        except BadAnnotations as error:
            problems[path] = str(error)

    readable = {sheet.path: sheet for sheet in _without_listings(readable.values())}
    mappings = [sheet for sheet in readable.values() if sheet.aliases]
    chosen, captioned_by, outer = list(mappings), dict[str, Sheet](), set(outside)
    for path, sheet in readable.items():
        found = index.match(merge([sheet, *mappings])).found
        clips = {clip.path for annotation, clip in found if annotation.captions}
        rivals = {captioned_by[clip].path for clip in clips if clip in captioned_by} - {sheet.path}
        if found and sheet.predictions:
            problems[path] = f"{path}: it looks like a model's output. To train on it, name it with `--captions`."
        elif rivals and path in outer and not rivals & outer:
            log.info("Not using %s: these clips have captions in their own folder.", path)
        elif rivals:
            raise VidcapError(
                f"{path} and {min(rivals)} both caption the same clips. Name one, or both, with `--captions`."
            )
        elif found:
            chosen.append(sheet)
            captioned_by |= dict.fromkeys(clips, sheet)

    if needed and not captioned_by:
        unrelated = [str(path) for path in readable if path not in problems]
        reasons = [
            *list(problems.values())[:5],
            *([f"No caption of an extracted clip is in {some(unrelated)}."] if unrelated else []),
        ]
        raise VidcapError(
            "\n".join([f"No captions were found in or beside {some(sorted(map(str, roots)))}.", *reasons])
            + "\nPut a captions.csv with the columns video,caption there, "
            + "name a file with `--captions`, or have `vidcap label` write one."
        )
    _report_unused([problem for path, problem in problems.items() if path not in outer])
    _note_mixed_languages(chosen)
    return chosen


def _files_in(folders: set[Path]) -> list[Path]:
    files = []
    for folder in sorted(folders):
        with suppress(OSError):
            files += _candidates(sorted(path for path in folder.iterdir() if not path.name.startswith(".")))
    return files


def _candidates(files: Iterable[Path]) -> list[Path]:
    return [
        file
        for file in files
        if (file.suffix.lower() in ANNOTATION_EXTENSIONS) and not _NOT_CAPTIONS.fullmatch(file.name) and file.is_file()
    ]
