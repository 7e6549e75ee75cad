"""Search the served library. A search answers from what is stored, and leaves what is missing to the background."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from vidcap.data.examples import Example
from vidcap.data.names import has_sound_extension
from vidcap.errors import VidcapError
from vidcap.files import folder_stamp
from vidcap.pipeline.captioning import Said
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.searching import Hit, Searcher
from vidcap.server.jobs import Jobs
from vidcap.server.library import Library
from vidcap.server.schemas import Found
from vidcap.server.upkeep import Upkeep
from vidcap.text.tokens import one_line
from vidcap.workspace.backlog import NEEDS
from vidcap.workspace.catalogue import Entry

_CROWD = 8  # videos at work, over which new things come too fast for each search to take them in
_REST, _LEAST_REST = 10, 1.0  # before they are taken in: times as long as that last took, and seconds
_MOST_REST = 10.0


@dataclass(frozen=True)
class _Stored(Descriptions):
    """It runs no model, and notes what it was asked for in vain."""

    missed: list[Example] = field(default_factory=list)

    def said(self, examples: list[Example]) -> tuple[dict[Example, Said], dict[Path, str]]:
        stored = {example: said for example in examples if (said := self._cache.said(example))}
        self.missed.extend(example for example in examples if example not in stored)
        return stored, {}


class Search:
    def __init__(self, descriptions: Descriptions, device: str, library: Library, jobs: Jobs, upkeep: Upkeep) -> None:
        self.catch_ups = 0  # counts the times that answers may have changed with no search asking
        self._descriptions, self._library, self._jobs, self._upkeep = descriptions, library, jobs, upkeep
        self._stored = _Stored(descriptions.describer, descriptions.workdir, any_release=True)
        self._searcher, self._lock = Searcher(self._stored, device, passive=True), threading.Lock()
        self._state: tuple[object, object] | None = None  # as of the last refresh
        self._digests: dict[str, str] = {}  # by path
        self._unfound: list[Entry] = []
        self._rest, self._timer = _LEAST_REST, threading.Lock()  # which is held while one is set
        upkeep.on_step = self._catch_up_soon

    def find(self, text: str, top: int, describe: bool) -> list[Found]:
        """With `describe`, a model that has nothing else to do is asked for the hits' captions."""
        hits, missed = self._query(text, top)
        if describe and not self._descriptions.describer.costly:
            quick = [video.clip.example for video in self._unfound if video.described and not video.segments]
            if self._ask(quick):
                hits, missed = self._query(text, top)
        for wholes in (True, False) if describe else ():  # a clip's caption may change the order, unlike a moment's
            if self._ask([example for example in missed if (example.start is None) == wholes]):
                hits, missed = self._query(text, top)
        unfound, self._unfound = self._unfound, []
        self._upkeep.make_findable(unfound)
        return hits

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For changes to what is stored. No search adds to the index meanwhile, and the next looks at it anew."""
        with self._lock:
            self._state = self._state and (None, None)
            yield

    def _ask(self, examples: list[Example]) -> bool:
        if not examples or self._jobs.videos_at_work:
            return False
        self._jobs.in_turn(self._descriptions.said, examples).result()
        with self.paused():
            return True

    def _query(self, text: str, top: int) -> tuple[list[Found], list[Example]]:
        """And the clips and moments among the hits that lack a caption."""
        with self._lock:
            if (state := self._now()) != self._state:
                if self._state and state[0] == self._state[0] and self._jobs.videos_at_work > _CROWD:
                    self._catch_up_soon()
                else:
                    self._refresh(state)
            self._stored.missed.clear()
            return list(map(self._found, self._searcher.query(text, top))), list(self._stored.missed)

    def _found(self, hit: Hit) -> Found:
        shown = replace(hit, id=one_line(hit.id), path=one_line(hit.path))
        return Found(**vars(shown), video=self._digests[hit.path], sound=has_sound_extension(hit.path))

    def _now(self) -> tuple[object, object]:
        """What a user changes, which the next search must show, and what background work does."""
        contents = self._library.contents()
        edited = contents.edition, folder_stamp(self._descriptions.workdir.corrections)
        return edited, (contents.revision, self._jobs.changes, list(map(self._upkeep.lacks.stamp, NEEDS)))

    def _refresh(self, state: tuple[object, object]) -> None:
        started, videos = time.monotonic(), list(self._library.videos().values())
        self._searcher.refresh(videos)
        self._digests = {str(clip.path): clip.digest for video in videos for clip in (video.clip, *video.copies)}
        if self._state:  # the first loads the models too
            self._rest = min(max(_LEAST_REST, _REST * (time.monotonic() - started)), _MOST_REST)
        self._state, self._unfound = state, self._searcher.unfound

    def _catch_up_soon(self) -> None:
        if self._state and self._timer.acquire(blocking=False):
            timer = threading.Timer(self._rest, self._catch_up)
            timer.daemon = True
            timer.start()

    def _catch_up(self) -> None:
        self._timer.release()
        with self._lock, suppress(VidcapError):  # the next search meets it again
            if (state := self._now()) != self._state:
                self._refresh(state)
                self.catch_ups += 1
