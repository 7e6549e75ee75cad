"""Take a search's hits elsewhere: as videos of their own, or as a timeline that points at the originals."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Protocol

from vidcap.console import progress
from vidcap.data.names import has_sound_extension
from vidcap.errors import UsageError, VideoError, count, some
from vidcap.files import PathLike, file_digest
from vidcap.media.jobs import Done, Failed
from vidcap.media.sampling import Beat
from vidcap.pipeline.clipping import file_stem
from vidcap.pipeline.decoding import announce, identify, run_tasks
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Clip
from vidcap.workspace.discovery import Video, absolute
from vidcap.workspace.outputs import keeping_aside, remember, write_output

log = logging.getLogger(__name__)
ROOM = 0.5  # seconds before and after a hit
NO_RATE = "a folder of images has no frame rate, so it cannot be cut. Make a video of it first."
_TIMELINES = (".otio", ".edl", ".xml")


class Found(Protocol):
    """What is needed of a search's hit."""

    @property
    def id(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def start(self) -> float | None: ...
    @property
    def end(self) -> float | None: ...


def save_hit(clip: Clip, start: float | None, end: float | None, path: Path, workdir: Workdir) -> None:
    """Write an .mp4 file, with ROOM at each end, in place of any at `path`. Raises VideoError for a bad video.

    Without times, it is the whole video.
    """
    with closing(run_tasks([(clip, _work(clip, start, end, path))], workdir)) as events:
        for _, event in events:
            if isinstance(event, Failed):
                raise VideoError(event.cause)


def _work(clip: Clip, start: float | None, end: float | None, path: Path) -> Callable[[Path, Beat], Iterator[float]]:
    from vidcap.media.pyav.excerpt_sound import write_sound_moment  # slow to import
    from vidcap.media.pyav.excerpts import write_moment

    if clip.path.is_dir():
        raise VideoError(NO_RATE)
    write = write_sound_moment if has_sound_extension(clip.path.name) else write_moment
    return partial(write, path.absolute(), (start or 0) - ROOM, (end or math.inf) + ROOM)


class Export:
    """Where hits are to go, if anywhere. That is checked now, before the search."""

    def __init__(self, folder: PathLike | None, timeline: PathLike | None) -> None:
        self._folder, self._timeline = (None if path is None else Path(path) for path in (folder, timeline))
        if self._folder and os.path.lexists(self._folder) and not self._folder.is_dir():
            raise UsageError(f"{folder}: this is not a folder. `--clips` names one to save the videos in.")
        if self._timeline and (self._timeline.suffix.lower() not in _TIMELINES or self._timeline.is_dir()):
            raise UsageError(f"{timeline}: `-o` names a timeline's file, which ends in .otio, .edl or .xml.")

    def write(self, hits: Sequence[Found], workdir: Workdir) -> dict[Path, str]:
        """Returns the cause for each video whose hits had to be left out, which is announced."""
        if not (self._folder or self._timeline):
            return {}
        if not hits:
            log.warning("Nothing was found, so nothing is saved.")
            return {}
        videos = {Path(hit.path): Video(hit.id, Path(hit.path), Path()) for hit in hits}
        folders = {path: NO_RATE for path in videos if path.is_dir()}
        clips, failed = identify([video for video in videos.values() if video.path not in folders], folders, workdir)
        by_path = {clip.path: clip for clip in clips}
        usable = {rank: (clip, hit) for rank, hit in enumerate(hits, 1) if (clip := by_path.get(Path(hit.path)))}
        if self._timeline:
            failed |= _write_timeline([hit for _, hit in usable.values()], self._timeline, workdir)
        if self._folder:
            failed |= _save_all(usable, self._folder, workdir)
        return failed


def _save_all(hits: dict[int, tuple[Clip, Found]], folder: Path, workdir: Workdir) -> dict[Path, str]:
    """`hits` are by their ranks."""
    paths = [folder / f"{rank:02}-{file_stem(hit.id)}-{int(hit.start or 0)}s.mp4" for rank, (_, hit) in hits.items()]
    pairs = zip(hits.values(), paths, strict=True)
    works = [(clip, _work(clip, hit.start, hit.end, path)) for (clip, hit), path in pairs]
    saved, failed = 0, dict[Path, str]()
    with (
        keeping_aside(paths, workdir),
        closing(run_tasks(works, workdir)) as events,
        progress("Saving", len(works), "clips") as advance,
    ):
        for number, event in events:
            if isinstance(event, Failed):
                failed |= announce({works[number][0].path: event.cause})
            elif isinstance(event, Done):
                saved += 1
                remember([file_digest(paths[number])], workdir)
                advance(1)
    log.info("Saved %s in %s.", count(saved, "clip"), folder)
    return failed


def _write_timeline(hits: list[Found], path: Path, workdir: Workdir) -> dict[Path, str]:
    from vidcap.media.timelines import Event, Reel, read_reel, timeline_files  # slow to import

    reels, failed = dict[str, Reel](), dict[Path, str]()
    for video in dict.fromkeys(hit.path for hit in hits):
        try:
            reels[video] = read_reel(Path(absolute(Path(video))))
        except VideoError as error:
            failed |= announce({Path(video): str(error)})
    if events := [Event(reels[hit.path], hit.start, hit.end) for hit in hits if hit.path in reels]:
        files = timeline_files(events, path)
        for file, text in files.items():
            write_output(file, text.encode(), workdir)
        why = ", as an EDL has one rate and one kind of timecode" if len(files) > 1 else ""
        log.info("Wrote %s to %s%s.", count(len(events), "hit"), some(list(map(str, files))), why)
    return failed
