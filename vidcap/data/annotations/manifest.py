"""Merge the rows of any number of files into one entry a clip."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from vidcap.data.annotations.rows import Sheet, within_memory
from vidcap.data.names import MSVD_ID, VIDEO_EXTENSIONS, clip_id, names_video
from vidcap.data.splits import split_in_name, split_named
from vidcap.text.formats import span_suffix

_CUT_FROM_YOUTUBE = re.compile(MSVD_ID)  # VATEX's ids have the same form


@dataclass(slots=True)
class Annotation:
    id: str
    video: str  # as the file wrote it
    folder: Path  # what `video` may be relative to
    start: float | None = None
    end: float | None = None
    captions: list[str] = field(default_factory=list)
    splits: tuple[str, ...] = ()  # more than one is a leak
    category: str | None = None
    source: str | None = None
    key: str | None = None  # another id by which predictions may name it
    alias: str | None = None  # another name that its video file may have
    model_captions: tuple[str, ...] = ()  # those of `captions` that a model wrote

    @property
    def split(self) -> str | None:
        return self.splits[0] if self.splits else None


def merge(sheets: Sequence[Sheet]) -> list[Annotation]:
    """In order of first mention. Repeated captions are kept: they are part of the benchmarks."""
    sheets = list({sheet.path.absolute(): sheet for sheet in sheets}.values())
    return within_memory(lambda: _merge(sheets), [sheet.path for sheet in sheets])


def _merge(sheets: Sequence[Sheet]) -> list[Annotation]:
    real_names = {alias: name for sheet in sheets for alias, name in sheet.aliases.items()}
    aliases = {name: alias for alias, name in real_names.items()}
    folders = [Path(os.path.abspath(sheet.path.parent)) for sheet in sheets]  # noqa: PTH100
    base = Path(os.path.commonpath(folders or [Path("/")]))
    renamed = [_renamed(sheet, folder, base, real_names) for sheet, folder in zip(sheets, folders, strict=True)]
    twins = _twins(
        names[video][0] if video in names else video
        for sheet, names in zip(sheets, renamed, strict=True)
        for video in _videos(sheet)
    )
    clips: dict[str, Annotation] = {}
    for sheet, own_folder, names in zip(sheets, folders, renamed, strict=True):
        # A file that gives some rows a split has said all that it has to say about splits.
        implied = None if sheet.optional or any(row.split for row in sheet.rows) else split_in_name(sheet.path.stem)
        for written, rows in groupby(sheet.rows, attrgetter("video")):
            name, folder = names.get(written) or (written, own_folder)
            video = name if (stem := clip_id(name)) in twins else stem
            usual_split = (sheet.relative and not sheet.optional and _by_folder(written, own_folder)) or implied
            for row in rows:
                whole_id = video if row.start is None else video + span_suffix(row.start, row.end)
                if (clip := clips.get(whole_id)) is None:
                    clip = clips[whole_id] = Annotation(whole_id, name, folder, row.start, row.end, list(row.captions))
                    clip.alias, clip.source = aliases.get(video), row.source or _source_in(video, row.start)
                else:
                    clip.captions += row.captions
                    clip.source = clip.source or row.source
                clip.category, clip.key = clip.category or row.category, clip.key or row.key
                if row.labelled_by:
                    clip.model_captions += row.captions
                if (split := row.split or usual_split) and split not in clip.splits:
                    clip.splits += (split,)
    for clip in clips.values():
        if clip.start is not None and not clip.splits and (whole := clips.get(clip.id.rpartition("@")[0])):
            clip.splits = whole.splits  # a split list names videos, not their segments
    return list(clips.values())


def _videos(sheet: Sheet) -> Iterator[str]:
    return (video for video, _ in groupby(row.video for row in sheet.rows))


def _renamed(sheet: Sheet, folder: Path, base: Path, real_names: dict[str, str]) -> dict[str, tuple[str, Path]]:
    """The videos that go by another name than the file's, each with the folder that this name starts from."""
    prefix = "" if folder == base else f"{folder.relative_to(base).as_posix()}/"
    names = {}
    for video in set(_videos(sheet)) if prefix or real_names else ():
        if prefix and not video.startswith("/") and (sheet.relative or names_video(folder / video)):
            names[video] = prefix + video, base  # train/a.mp4 and test/a.mp4 may each be plain a.mp4 in their own file
        elif clip_id(video) in real_names:
            names[video] = real_names[clip_id(video)], folder
    return names


def _twins(names: Iterable[str]) -> set[str]:
    """a.mp4 and a are one clip, unless there is an a.mov too. These are the ids that have several extensions."""
    by_extension = defaultdict(list)
    for name in names:
        if (extension := name.rpartition(".")[2].lower()) in VIDEO_EXTENSIONS:
            by_extension[extension].append(name)
    if len(by_extension) < 2:
        return set()
    uses = Counter(stem for group in by_extension.values() for stem in set(map(clip_id, group)))
    return {stem for stem, number in uses.items() if number > 1}


def _by_folder(video: str, folder: Path) -> str | None:
    return split_named(video.rpartition("/")[0].partition("/")[0]) or split_named(folder.name)


def _source_in(video: str, start: float | None) -> str | None:
    if start is not None:
        return video
    found = _CUT_FROM_YOUTUBE.fullmatch(video)
    return found[1] if found else None


def leaks(clips: Sequence[Annotation]) -> tuple[list[str], list[str]]:
    """The clips, and the source videos, that lie in more than one split."""
    splits = defaultdict(set)
    for clip in clips:
        if clip.source and clip.split:
            splits[clip.source].add(clip.split)
    shared = [source for source, found in splits.items() if len(found) > 1]
    return [clip.id for clip in clips if len(clip.splits) > 1], shared
