"""Merge the rows of any number of files into one entry a clip."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from vidcap.data.annotations.rows import Row, Sheet
from vidcap.data.names import MSVD_ID, clip_id, has_video_extension, names_video
from vidcap.data.splits import split_in_name, split_named
from vidcap.text.formats import span_suffix


@dataclass
class Annotation:
    id: str
    video: str  # as the file wrote it
    folder: Path  # what `video` may be relative to
    start: float | None = None
    end: float | None = None
    captions: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)  # more than one is a leak
    category: str | None = None
    source: str | None = None
    key: str | None = None  # another id by which predictions may name it
    alias: str | None = None  # another name that its video file may have

    @property
    def split(self) -> str | None:
        return self.splits[0] if self.splits else None


def merge(sheets: Sequence[Sheet]) -> list[Annotation]:
    """In order of first mention. Repeated captions are kept: they are part of the benchmarks."""
    sheets = list({sheet.path.absolute(): sheet for sheet in sheets}.values())
    real_names = {alias: name for sheet in sheets for alias, name in sheet.aliases.items()}
    aliases = {name: alias for alias, name in real_names.items()}
    base = Path(os.path.commonpath([os.path.abspath(sheet.path.parent) for sheet in sheets] or ["/"]))  # noqa: PTH100
    named = [item for sheet in sheets for item in _named_rows(sheet, base, real_names)]

    # a.mp4 and a are one clip, unless there is an a.mov too.
    spellings = defaultdict(set)
    for name, *_ in named:
        if has_video_extension(name):
            spellings[clip_id(name)].add(name.lower())
    clips: dict[str, Annotation] = {}
    for name, folder, split, row in named:
        video = name if len(spellings[clip_id(name)]) > 1 else clip_id(name)
        whole_id = video + span_suffix(row.start, row.end)
        if whole_id not in clips:
            clips[whole_id] = Annotation(whole_id, name, folder, row.start, row.end, alias=aliases.get(video))
        clip = clips[whole_id]
        clip.captions += row.captions
        clip.splits += [split] if split and split not in clip.splits else []
        clip.category, clip.key = clip.category or row.category, clip.key or row.key
        clip.source = clip.source or row.source or _source_in(video, row)
    return list(clips.values())


def _named_rows(sheet: Sheet, base: Path, real_names: dict[str, str]) -> list[tuple[str, Path, str | None, Row]]:
    """Each row with its video's name, the folder that the name starts from, and its split."""
    folder = Path(os.path.abspath(sheet.path.parent))  # noqa: PTH100
    prefix = "" if folder == base else f"{folder.relative_to(base).as_posix()}/"
    # A file that gives some rows a split has said all that it has to say about splits.
    implied = None if sheet.optional or any(row.split for row in sheet.rows) else split_in_name(sheet.path.stem)

    @cache
    def locate(video: str) -> tuple[str, Path]:
        if prefix and not video.startswith("/") and (sheet.relative or names_video(folder / video)):
            return prefix + video, base  # train/a.mp4 and test/a.mp4 may each be plain a.mp4 in their own file
        return real_names.get(clip_id(video), video), folder

    def split_of(row: Row) -> str | None:
        by_folder = (
            sheet.relative
            and not sheet.optional
            and (split_named(row.video.rpartition("/")[0].partition("/")[0]) or split_named(folder.name))
        )
        return row.split or by_folder or implied

    return [(*locate(row.video), split_of(row), row) for row in sheet.rows]


def _source_in(video: str, row: Row) -> str | None:
    if row.start is not None:
        return video
    found = re.fullmatch(MSVD_ID, video)  # VATEX's ids have the same form
    return found[1] if found else None


def leaks(clips: Sequence[Annotation]) -> tuple[list[str], list[str]]:
    """The clips, and the source videos, that lie in more than one split."""
    splits = defaultdict(set)
    for clip in clips:
        if clip.source and clip.split:
            splits[clip.source].add(clip.split)
    shared = [source for source, found in splits.items() if len(found) > 1]
    return [clip.id for clip in clips if len(clip.splits) > 1], shared
