"""What the stages that read video share: from paths to clips, from clips to frames, and the report of how it went."""

import logging
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from vidcap.configs.recipe import DECODERS, Sampling
from vidcap.console import progress
from vidcap.cores import usable_cores
from vidcap.errors import UsageError, suggest
from vidcap.media.jobs import Chunk, Done, Event, Failed, Form, Job, Task
from vidcap.media.pool import run_jobs
from vidcap.media.sampling import Beat
from vidcap.pipeline.misread import retire_misread
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue, Clip
from vidcap.workspace.discovery import Video

log = logging.getLogger(__name__)
_MOST_WORKERS = 64
Watcher = Callable[[float, float], None]  # takes the share of the videos that is done, and the latest frame's time
_watcher = ContextVar[Watcher | None]("watcher", default=None)


class File(NamedTuple):
    """What every job starts with."""

    path: Path
    digest: str
    stamp: str | None


@dataclass(frozen=True)
class Decoding:
    """Options that change how frames are read, but not which frames."""

    decoder: str = "auto"
    workers: int | None = None

    def __post_init__(self) -> None:
        if self.decoder not in DECODERS:
            raise UsageError(f"'{self.decoder}' is not a decoder. {suggest(self.decoder, DECODERS)}")
        if self.workers is not None and self.workers < 1:
            raise UsageError(f"workers must be at least 1, not {self.workers}.")


def announce(failed: dict[Path, str]) -> dict[Path, str]:
    for path, cause in failed.items():
        log.error("%s: %s", path, cause)
    return failed


def identify(videos: list[Video], unfound: dict[Path, str], workdir: Workdir) -> tuple[list[Clip], dict[Path, str]]:
    """The clips for what `find_videos` returned, and the cause for each path that gave none, which is announced."""
    clips, unread = Catalogue(workdir).identify(videos)
    retire_misread(clips, workdir)
    return clips, announce(unfound | unread)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Have all decoding on this thread report to `watcher`, which may raise to end the work."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def files_of(clips: list[Clip], workdir: Workdir) -> list[File]:
    """Files with equal content are given once."""
    paths = {clip.digest: clip.path.absolute() for clip in clips}
    stamps = {(path, digest): stamp for path, (stamp, digest) in Catalogue(workdir).last_read(paths.values()).items()}
    return [File(path, digest, stamps.get((path, digest))) for digest, path in paths.items()]


@contextmanager
def reporting(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the share of some long work that is done, for a progress bar and any watcher."""
    watcher, shown = _watcher.get(), 0
    with progress(title, 100, "percent") as advance:

        def report(share: float) -> None:
            nonlocal shown
            if (more := int(100 * share) - shown) > 0:
                advance(more)
                shown += more
            if watcher:
                watcher(share, 0)

        yield report


def stream_frames(
    clips: list[Clip],
    workdir: Workdir,
    sampling: Sampling,
    options: Decoding,
    form: Form | None = None,
    core_share: float = 1,
) -> Generator[tuple[str, Event], None, None]:
    """By digest: each clip's chunks, then its Done or Failed. Without a `form`, the frames go to the frame cache.

    Files with equal content are decoded once. `core_share` is how much of the machine is free for decoding.
    """
    jobs = [
        Job(*file, workdir.cached_frames(file.digest, sampling), sampling, options.decoder, form)
        for file in files_of(clips, workdir)
    ]
    workers = options.workers or max(1, min(_MOST_WORKERS, int(usable_cores() * core_share)))
    watcher, ended = _watcher.get(), 0
    with closing(run_jobs(jobs, workers)) as events:
        for job, event in events:
            if not isinstance(event, Chunk):
                ended += 1
            elif watcher:
                watcher(ended / len(jobs), event.times[-1])
            yield job.digest, event


def run_tasks(
    works: Sequence[tuple[Clip, Callable[[Path, Beat], Iterator[float]]]], workdir: Workdir
) -> Generator[tuple[int, Event], None, None]:
    """Do each as a Task, on all cores. By its number: a Chunk for each time that it yields, then its Done or Failed."""
    files = {file.digest: file for file in files_of([clip for clip, _ in works], workdir)}
    tasks = [Task(*files[clip.digest], work) for clip, work in works]
    numbers = {id(task): number for number, task in enumerate(tasks)}
    with closing(run_jobs(tasks, min(_MOST_WORKERS, usable_cores()))) as events:
        yield from ((numbers[id(task)], event) for task, event in events)


def settle(clips: list[Clip], events: Iterable[tuple[str, object]], title: str) -> dict[Path, str]:
    """Run a stream to its end under a progress bar. Returns the cause for each clip that failed."""
    copies = defaultdict(list)
    for clip in clips:
        copies[clip.digest].append(clip.path)
    failed: dict[Path, str] = {}
    with progress(title, len(copies), "clips") as advance:
        for digest, event in events:
            if isinstance(event, Failed):
                failed |= announce(dict.fromkeys(copies[digest], event.cause))
            if isinstance(event, Done | Failed):
                advance(1)
    return failed


@dataclass(frozen=True)
class Report:
    """What a stage did with its videos."""

    done: list[str]  # ids of the clips processed now
    cached: list[str]  # ids of the clips that needed no work
    failed: dict[Path, str]  # the cause for each input that could not be processed

    def __str__(self) -> str:
        return f"{len(self.done)} done, {len(self.cached)} cached, {len(self.failed)} failed"


def conclude(workdir: Workdir, clips: list[Clip], attempted: list[Clip], failed: dict[Path, str]) -> Report:
    """Sum up a stage, and remember its failures for `status`."""
    Catalogue(workdir).set_failures(clips, failed)
    fresh = {clip.digest for clip in attempted}
    good = [clip for clip in clips if clip.path not in failed]
    return Report(
        done=[clip.id for clip in good if clip.digest in fresh],
        cached=[clip.id for clip in good if clip.digest not in fresh],
        failed=failed,
    )
