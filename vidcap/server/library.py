"""The videos that requests may name, and those that were uploaded.

Other commands may add to them, and users may move them, while the server runs.
"""

import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from vidcap.configs.options import Segments
from vidcap.data.names import has_sound_extension, has_video_extension, recording_id
from vidcap.errors import UsageError, VidcapError, VideoError
from vidcap.files import folder_stamp, locked, replacing, stream_digest
from vidcap.media.jobs import Failed, Listing, Tracks
from vidcap.media.pool import run_jobs
from vidcap.pipeline import erasing
from vidcap.pipeline.decoding import files_of
from vidcap.pipeline.footage import length_of
from vidcap.text.tokens import one_line
from vidcap.workspace import Workdir, uploads
from vidcap.workspace.catalogue import Catalogue, Clip, Entry, absences
from vidcap.workspace.places import State


class Unknown(Exception):
    """Something that was asked for is not there."""


class Contents(NamedTuple):
    videos: dict[str, Entry]  # those that are present, by digest
    away: list[Entry]  # those that are out of reach
    absences: list[str]
    edition: int  # counts the changes to those, except to how a video is described
    revision: int | None  # the catalogue's
    stamps: dict[Path, tuple[int, ...] | None]  # of what would change if a video came or went


class Library:
    """Listing it means a look at every file, so that is done only when something shows that one may have changed."""

    def __init__(self, workdir: Workdir) -> None:
        self._catalogue, self._lock = Catalogue(workdir), threading.Lock()
        self._contents = Contents({}, [], [], 0, None, {})
        self.length = lru_cache(maxsize=1024)(lambda clip: length_of(clip, workdir))

    def videos(self) -> dict[str, Entry]:
        """Those that are present, by digest. Sound files are among them."""
        return self.contents().videos

    def absences(self) -> list[str]:
        """Sentences about the others."""
        return self.contents().absences

    def add_captioned(self, clip: Clip, segments: Segments | None) -> None:
        """If nothing else was written meanwhile, only this video is looked at again."""
        with self._lock:
            old, before = self._contents, self._catalogue.revision()
            self._catalogue.add_captioned([clip], segments)
            revision, found = self._catalogue.revision(), self._catalogue.library(clip.digest)
            if old.revision == before == revision - 1 and found and clip.digest in old.videos:
                self._contents = old._replace(videos=old.videos | {clip.digest: found[0]}, revision=revision)

    def contents(self) -> Contents:
        if self._is_current(contents := self._contents):
            return contents
        with self._lock:
            if self._contents is contents or not self._is_current(self._contents):
                self._contents = self._read(self._contents)
            return self._contents

    def _is_current(self, contents: Contents) -> bool:
        stamps = (folder_stamp(path) == stamp for path, stamp in contents.stamps.items())
        return contents.revision == self._catalogue.revision() and all(stamps)

    def _read(self, old: Contents) -> Contents:
        revision, before = self._catalogue.revision(), {path: folder_stamp(path) for path in old.stamps}
        known = self._catalogue.videos()
        places = [place for video in known for place in video.places]
        # A link can come back while its folder stays as it is.
        watched = {p.path.parent for p in places} | {p.path for p in places if p.state is State.OUT_OF_REACH}
        videos = {video.clip.digest: video for video in known if video.state is State.PRESENT}
        away = [video for video in known if video.state is State.OUT_OF_REACH]
        stamps = {path: before[path] if path in before else folder_stamp(path) for path in watched}
        edition = old.edition + ((videos, away) != (old.videos, old.away))
        return Contents(videos, away, absences(known), edition, revision, stamps)

    def film(self, key: str) -> Entry:
        """As `video`, for what needs a picture."""
        if has_sound_extension((video := self.video(key)).clip.path.name):
            raise UsageError(f"{video.clip.id}: this is a sound file, so it has no picture to show or describe.")
        return video

    def video(self, key: str) -> Entry:
        """A request names a digest and never a path, so nothing outside the library can be reached."""
        found = self._catalogue.videos(key) if key else []
        if found and found[0].state is State.PRESENT:
            return found[0]
        if key in self._contents.videos:
            self._contents = self._contents._replace(revision=None)
        if not found:
            raise Unknown("The library has no such video. It may have been changed or removed.")
        away = found[0].state is State.OUT_OF_REACH
        problem = "is out of reach. Connect its drive" if away else "was moved or deleted. Put it back"
        raise Unknown(
            f"{found[0].clip.path} {problem}, or run `vidcap index` on its new place: its descriptions and corrections "
            "are kept."
        )


class Uploads:
    """Videos that were sent to the server. They stay in the working folder only while the library lists them."""

    def __init__(self, workdir: Workdir) -> None:
        self._workdir, self._catalogue = workdir, Catalogue(workdir)
        erasing.remove_abandoned(workdir)

    @contextmanager
    def receiving(self, file: BinaryIO, name: str) -> Iterator[Clip]:
        """The library's own copy, if it has one. A new one is deleted unless it joins the library meanwhile."""
        digest = stream_digest(file)
        name = re.sub(r"[/\\]", "_", one_line(name)).lstrip(". ").encode()[-200:].decode(errors="ignore") or "video"
        with ExitStack() as stack:
            if known := self._catalogue.library(digest):
                path = known[0].clip.path
            else:
                is_named = has_video_extension(name) or has_sound_extension(name)
                path = stack.enter_context(self._stored(file, digest, name if is_named else f"{name}.mp4"))
            try:
                yield Clip(recording_id(name), path, digest)
            except VideoError as error:
                raise VideoError(f"{name}: {error}") from error

    @contextmanager
    def _stored(self, file: BinaryIO, digest: str, name: str) -> Iterator[Path]:
        """Several clients may send one video at once, and they share the first one's file."""
        folder, marker = self._workdir.uploads / digest, ExitStack()
        try:
            with locked(self._workdir.uploads):
                marker.enter_context(uploads.marked(folder))
                if not (path := next(folder.glob("[!.]*"), folder / name)).exists():
                    with replacing(path) as temporary, temporary.open("wb") as copy:
                        shutil.copyfileobj(file, copy)
                self._catalogue.digests([path])
            yield path
        finally:
            with marker, suppress(VidcapError), locked(self._workdir.uploads):
                marker.close()
                erasing.settle_upload(folder, self._workdir)

    def check_sound(self, clip: Clip) -> None:
        """Raises VideoError for a file that has none."""
        for _, event in run_jobs([Listing(*file) for file in files_of([clip], self._workdir)], 1):
            if isinstance(event, Failed):
                raise VideoError(event.cause)
            if isinstance(event, Tracks) and not any(part.kind == "audio" for part in event.parts):
                raise VideoError("it has no sound.")

    def holds(self, clip: Clip) -> bool:
        return erasing.is_listed(clip.digest, self._workdir)

    def remove(self, clip: Clip) -> None:
        if not self.holds(clip):
            raise UsageError(f"{clip.path}: this is your own file and not an upload, so vidcap does not delete it.")
        erasing.remove_upload(clip.digest, self._workdir)
