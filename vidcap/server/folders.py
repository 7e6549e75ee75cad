"""Watch folders, and take in the videos that are added, moved or removed. All use of watchfiles.

An event only says that it is time to look again, so one that is missed costs a delay and nothing else.
"""

import logging
import os
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import watchfiles

from vidcap.errors import VidcapError, brief
from vidcap.files import folder_stamp
from vidcap.media import stamp_of
from vidcap.pipeline.decoding import identify
from vidcap.pipeline.library import STAGES
from vidcap.server.jobs import new_job
from vidcap.server.service import Service
from vidcap.text.tokens import one_line
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.discovery import Video, absolute, find_videos
from vidcap.workspace.places import Place, State, folder_mark, is_missing, lost_at

log = logging.getLogger(__name__)
_TICK = 1.0  # seconds
_SETTLED = 2.0  # seconds for which a file must not have changed, as it may be being copied
_ANYWAY = 60  # seconds between looks, as a network drive sends no events
_REST, _MOST_REST = 3, 5.0  # after a look, as a recording sends events for hours: times as long as it took, and seconds
_FIRST, _MOST = 4, 500  # files at once. The first few are shown soon, and each lot costs a look through the library


class _Seen(NamedTuple):
    stamp: str | None
    digest: str | None  # None if it could not be read
    drive: int | None


class Folders:
    def __init__(self, folders: Sequence[Path], service: Service) -> None:
        self.paths = list(dict.fromkeys(Path(absolute(folder)) for folder in folders))
        self.unread = 0  # files that have been found, and are yet to be taken in
        self._service, self._catalogue = service, Catalogue(service.workdir)
        self._seen: dict[Path, _Seen] = {}
        self._unsettled: dict[Path, tuple[str | None, float]] = {}  # each one's stamp, and since when it has had it
        self._is_stopped = False
        self._closing, self._thread = threading.Event(), threading.Thread(target=self._follow, daemon=True)
        if self.paths:
            self._thread.start()

    def stop_indexing(self) -> None:
        """The files that have been found so far are still listed, but no work is started on them."""
        self._is_stopped = True

    def close(self) -> None:
        self._closing.set()
        if self.paths:
            self._thread.join(_TICK)

    def _follow(self) -> None:
        is_first = True
        while not self._closing.is_set():
            marks, due = self._marks(), 0.0
            with closing(self._events()) as events:
                for has_changed in events:
                    if self._marks() != marks:  # a drive has come or gone, and its events with it
                        break
                    if has_changed or self._unsettled or time.monotonic() > due:
                        started = time.thread_time()
                        self._look(is_first)
                        is_first, due = False, time.monotonic() + _ANYWAY
                        self._closing.wait(min(_REST * (time.thread_time() - started), _MOST_REST))

    def _marks(self) -> list[str]:
        return [folder_mark(str(path)) for path in self.paths]

    def _events(self) -> Generator[bool, None, None]:
        """Whether anything has changed, at least once a tick."""
        own = os.path.realpath(self._service.workdir.root) + os.sep
        try:
            if present := [os.path.realpath(path) for path in self.paths if os.path.isdir(path)]:  # noqa: PTH112
                yield from map(
                    bool,
                    watchfiles.watch(
                        *present,
                        watch_filter=lambda _, path: not path.startswith(own),
                        stop_event=self._closing,
                        rust_timeout=int(1000 * _TICK),
                        yield_on_timeout=True,
                        ignore_permission_denied=True,
                    ),
                )
        except (OSError, RuntimeError) as error:  # such as the system's limit on watches
            log.warning("The folders are looked through only once a minute (%s).", brief(error))
        while not self._closing.wait(_TICK):
            yield False

    def _look(self, is_first: bool) -> None:
        try:
            videos, _ = find_videos(self.paths, self._service.workdir.root, sound=True)
            stamps = {video.path: stamp_of(video.path) for video in videos}
            left = {path: seen for path, seen in self._seen.items() if stamps.get(path, "") != seen.stamp}
            self._seen = {path: seen for path, seen in self._seen.items() if path not in left}
            outdated = {seen.digest for seen in left.values() if seen.digest}
            self._service.jobs.dismiss(lambda job: job.video in outdated)
            self._take_in(self._settled([video for video in videos if video.path not in self._seen], stamps), stamps)
            if left or is_first:
                self._let_go(left)
        except (VidcapError, OSError) as error:
            self._service.jobs.record(new_job(None, "Watching", state="failed", detail=one_line(str(error))))
        finally:
            self.unread = len(self._unsettled)

    def _settled(self, videos: list[Video], stamps: dict[Path, str | None]) -> list[Video]:
        """By their own times or, as a drive's clock may be ahead, by how long their stamps have stood."""
        now, before, self._unsettled = time.time(), self._unsettled, {}
        for path in (video.path for video in videos):
            stamp, since = before.get(path, (None, now))
            since = since if stamp == stamps[path] else now
            changed = status[-1] / 1e9 if (status := folder_stamp(path)) else 0
            if now - min(since, changed) < _SETTLED:
                self._unsettled[path] = stamps[path], since
        return [video for video in videos if video.path not in self._unsettled]

    def _take_in(self, videos: list[Video], stamps: dict[Path, str | None]) -> None:
        size, self._is_stopped = _FIRST, False
        while videos and not self._closing.is_set():
            self.unread = len(videos) + len(self._unsettled)
            lot, videos, started = videos[:size], videos[size:], time.monotonic()
            clips, causes = identify(lot, {}, self._service.workdir)
            size = min(2 * size, _MOST) if time.monotonic() - started < 5 * _TICK else size
            self._catalogue.add_to_be_indexed(clips)
            digests, listed = {clip.path: clip.digest for clip in clips}, self._service.library.videos()
            if not self._is_stopped:
                self._service.upkeep.want(STAGES, digests.values())
            if any(clip.digest not in listed for clip in clips):  # they have failed before
                causes |= self._catalogue.failures()
            for video in (video for video in lot if stamp_of(video.path) == stamps[video.path]):
                digest = digests.get(video.path)
                self._seen[video.path] = _Seen(stamps[video.path], digest, _drive(video.path))
                if video.path in causes and digest not in listed:
                    failure = {"id": one_line(video.id), "video": digest, "detail": one_line(causes[video.path])}
                    self._service.jobs.record(new_job(None, "Reading", state="failed", **failure))

    def _let_go(self, left: dict[Path, _Seen]) -> None:
        """Those that were deleted leave the library with no message. Those of a drive that was unplugged stay."""
        places = (place for place in self._catalogue.places() if any(map(place.path.is_relative_to, self.paths)))
        self._catalogue.give_up(place for place in places if self._is_gone(place, left.get(place.path)))

    def _is_gone(self, place: Place, seen: _Seen | None) -> bool:
        """Seen from here, that includes a folder's last video, and a whole folder inside one that is watched."""
        if place.state is not State.OUT_OF_REACH or not (seen and is_missing(place.path)):
            return place.state is State.GONE
        (lost,) = lost_at([place])
        holder = lost.parent if is_missing(lost) else lost
        return any(map(holder.is_relative_to, self.paths)) and seen.drive == _drive(holder) is not None


def _drive(path: Path) -> int | None:
    return stamp[0] if (stamp := folder_stamp(path)) else None
