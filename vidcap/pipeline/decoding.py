"""The part that `decode`, `extract` and `caption` share: from paths to clips, and from clips to frames."""

import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from vidcap.configs.recipe import DECODERS, Preprocessing, Sampling
from vidcap.errors import UsageError, VideoError, suggest
from vidcap.extractors.jobs import Chunk, Event, Failed, Job
from vidcap.extractors.pool import default_workers, run_jobs
from vidcap.pipeline.console import progress
from vidcap.pipeline.library import Clip
from vidcap.pipeline.workdir import Workdir

log = logging.getLogger(__name__)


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


@dataclass(frozen=True)
class Consumer:
    """Who takes the frames, and in what form."""

    preprocessing: Preprocessing
    chunk_size: int
    core_share: float  # of the machine's cores, how many are free for decoding
    take: Callable[[str, Event], None]  # gets a digest and an event; may reject the clip with VideoError


def announce(failed: dict[Path, str]) -> dict[Path, str]:
    for path, cause in failed.items():
        log.error("%s: %s", path, cause)
    return failed


def decode_clips(
    clips: list[Clip], workdir: Workdir, sampling: Sampling, options: Decoding, consumer: Consumer | None = None
) -> dict[Path, str]:
    """Stream frames to a consumer, or into the frame cache. Returns the cause for each clip that failed."""
    copies = defaultdict(list)  # files with equal content are decoded once
    for clip in clips:
        copies[clip.digest].append(clip.path)
    form = (consumer.preprocessing, consumer.chunk_size) if consumer else ()
    digests = {
        Job(paths[0].absolute(), workdir.cached_frames(digest, sampling), sampling, options.decoder, *form): digest
        for digest, paths in copies.items()
    }
    workers = options.workers or default_workers(consumer.core_share if consumer else 1)
    failed: dict[Path, str] = {}
    with (
        closing(run_jobs(list(digests), workers)) as events,
        progress("Extracting" if consumer else "Decoding", len(digests), "clips") as advance,
    ):
        for job, event in events:
            paths = copies[digests[job]]
            cause = event.cause if isinstance(event, Failed) else None
            if consumer and paths[0] not in failed:
                try:
                    consumer.take(digests[job], event)
                except VideoError as error:
                    cause = str(error)
            if cause:
                failed |= announce(dict.fromkeys(paths, cause))
            if not isinstance(event, Chunk):
                advance(1)
    return failed
