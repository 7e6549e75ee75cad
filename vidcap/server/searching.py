"""Search the served library, on a thread of its own, so that long work holds up no search."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from vidcap.configs.options import Segments
from vidcap.data.examples import Example
from vidcap.errors import VideoError
from vidcap.media import stamp_of
from vidcap.pipeline.captioning import Said
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.captioning.loading import Choice
from vidcap.pipeline.decoding import watching
from vidcap.pipeline.library import Indexer
from vidcap.pipeline.searching import Searcher
from vidcap.server.jobs import Jobs, Report
from vidcap.server.library import Library
from vidcap.server.schemas import Found
from vidcap.text.cues import Cue
from vidcap.text.tokens import one_line
from vidcap.workspace.catalogue import Clip, Entry

Describe = Callable[[Clip, Segments], Future[Any]]


@dataclass(frozen=True)
class _InTurn(Descriptions):
    """For use off the model's thread: what is not stored is asked for there, or else left out."""

    jobs: Jobs = field(kw_only=True)
    cut: Describe = field(kw_only=True)
    may_ask: Callable[[], bool] = field(kw_only=True)

    def said(self, examples: list[Example]) -> tuple[dict[Example, Said], dict[Path, str]]:
        stored = list(filter(self._cache.said, examples))
        if stored == examples or not self.may_ask():
            return super().said(stored)
        return self.jobs.in_turn(copy_context().run, super().said, examples).result()

    def cues(self, clip: Clip, how: Segments, reached: object = None) -> Iterator[Cue]:
        self.cut(clip, how).result()
        return iter(self.stored_cues(clip, how))


class Search:
    def __init__(self, choice: Choice, library: Library, jobs: Jobs, cut: Describe) -> None:
        self._choice, self._library, self._jobs = choice, library, jobs
        self._may_ask = True
        self._descriptions = _InTurn(
            choice.describer, choice.workdir, any_release=True, jobs=jobs, cut=cut, may_ask=lambda: self._may_ask
        )
        self._searcher = Searcher(self._descriptions, choice.device)
        self._searched: object = None  # the `_state` at the last search
        self._digests: dict[str, str] = {}  # by path

    def index(self, clip: Clip) -> None:
        """Start to make a video searchable by sight."""

        def work(report: Report) -> None:
            seconds = max(self._library.length(clip), 0.001)
            with watching(lambda _, time: report(time / seconds)):
                indexer = Indexer(self._choice.workdir, self._choice.device)
                for cause in indexer.index([clip], ["sight"]).failed.values():
                    raise VideoError(cause)

        self._jobs.ensure(clip, "Indexing for search", work, "aside")

    def start(self, text: str, top: int, describe: bool) -> Future[list[Found]]:
        """One that must first catch up with the library is listed as a job."""
        work = partial(self._search, text, top, describe)
        if self._state() == self._searched:
            return self._jobs.in_turn(work, lambda _: None, lane="search")
        return self._jobs.start(None, "Preparing to search", work, "search").future

    def _state(self) -> object:
        jobs = [(job.job, job.state) for job in self._jobs.all() if job.video]
        return self._library.videos(), stamp_of(self._choice.workdir.corrections), jobs

    def _search(self, text: str, top: int, describe: bool, report: Report) -> list[Found]:
        state, busy = self._state(), {job.video for job in self._jobs.active() if job.video}
        if state != self._searched:
            videos = [self._so_far(video) if key in busy else video for key, video in self._library.videos().items()]
            self._may_ask = True
            with watching(lambda share, _: report(share)):
                self._searcher.refresh(videos)
            self._searched, self._digests = state, {str(c.path): c.digest for v in videos for c in (v.clip, *v.copies)}
        self._may_ask = describe and not busy
        return [
            Found(**vars(replace(hit, id=one_line(hit.id), path=one_line(hit.path))), video=self._digests[hit.path])
            for hit in self._searcher.query(text, top)
        ]

    def _so_far(self, video: Entry) -> Entry:
        """A job is at work on it, so a search makes do with what there is."""
        return replace(video, described=video.described and self._descriptions.is_stored(video.clip, video.segments))
