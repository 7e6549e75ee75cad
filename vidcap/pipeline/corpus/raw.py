"""Join captions to videos that were never extracted, to score a model that reads raw video."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vidcap.data.annotations.manifest import merge
from vidcap.data.annotations.rows import ReadOptions
from vidcap.data.examples import Example
from vidcap.data.matching import ClipIndex
from vidcap.data.names import clip_id
from vidcap.errors import VidcapError, count, some
from vidcap.pipeline.corpus.caption_files import read_sheets, report_notes
from vidcap.pipeline.corpus.gather import Corpus, join, labellers, mark_model_output, sheets_beside
from vidcap.pipeline.decoding import identify
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.discovery import absolute, find_videos
from vidcap.workspace.workdir import Workdir


def gather_raw(paths: Sequence[Path], captions: Sequence[Path], options: ReadOptions, workdir: Workdir) -> Corpus:
    """Either may be left out, and is then looked for beside the other."""
    places = list(paths) or list({file if file.is_dir() else file.parent for file in captions if file.exists()})
    videos, unfound = find_videos(places, workdir.root) if places else ([], {})
    videos = [replace(video, path=Path(absolute(video.path))) for video in videos]
    options = replace(options, videos=frozenset(clip_id(video.path.name) for video in videos))
    by_name = ClipIndex([Example(video.id, str(video.path), "") for video in videos])
    roots = {str(video.path): Path(absolute(video.root)) for video in videos}
    sheets = (
        read_sheets(captions, options, workdir) if captions or not videos else sheets_beside(roots, by_name, options)
    )
    report_notes(sheets)
    mark_model_output(sheets, Catalogue(workdir))

    # A folder may hold far more videos than the captions name, and only those need be read.
    names = {Path(clip.path).stem.casefold() for _, clip in by_name.match(merge(sheets)).found}
    named = [video for video in videos if video.path.stem.casefold() in names]
    clips, failed = identify(named, unfound if paths else {}, workdir)
    if failed:
        raise VidcapError(f"{count(len(failed), 'path')} could not be read, and a score on the rest would mislead.")
    files = [str(sheet.path) for sheet in sheets]
    if not (examples := list(join(sheets, ClipIndex([clip.example for clip in clips]), needs="video"))):
        raise VidcapError(
            f"{some(files)}: it captions no video in {some(list(map(str, places)))}. Name the videos' folder too."
        )
    return Corpus([], sorted(examples, key=lambda example: example.id), files, labellers(sheets), None, [])
