"""The served model and its library. Only one thread at a time calls the methods that use a model."""

import re
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import BinaryIO

from vidcap.configs.segments import Segments
from vidcap.data.names import clip_id, has_video_extension
from vidcap.errors import UsageError, VideoError
from vidcap.files import replacing, stream_digest
from vidcap.media.identity import stamp_of
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.captioning.footage import length_of
from vidcap.pipeline.captioning.loading import Choice
from vidcap.pipeline.commands.search import Searcher
from vidcap.server.schemas import Card, Description, Found, Line, NewCorrection, Page
from vidcap.text.tokens import one_line, words
from vidcap.workspace import feedback
from vidcap.workspace.catalogue import Catalogue, Clip, Entry


class Unknown(Exception):
    """Something that was asked for is not there."""


class Service:
    def __init__(self, choice: Choice) -> None:
        self.choice, self.describer, self.workdir = choice, choice.describer, choice.workdir
        self.describer.warm_up()
        self._descriptions = Descriptions(self.describer, self.workdir)
        self._searcher = Searcher(self._descriptions)
        self._catalogue = Catalogue(self.workdir)
        self._listed: tuple[int | None, dict[str, Entry]] = None, {}
        self._searched: object = None  # the state of the library at the last search
        self._digests: dict[str, str] = {}  # by path
        self.length = lru_cache(maxsize=1024)(lambda clip: length_of(clip, self.workdir))

    def videos(self) -> dict[str, Entry]:
        """By digest. Other commands may add to the library while this one runs."""
        if (revision := self._catalogue.revision()) != self._listed[0]:
            self._listed = revision, {video.clip.digest: video for video in self._catalogue.library()}
        return self._listed[1]

    def video(self, key: str) -> Entry:
        """A request names a digest and never a path, so nothing outside the library can be reached."""
        if not (found := key and self._catalogue.library(key)):
            raise Unknown("The library has no such video.")
        return found[-1]

    def page(self, offset: int, limit: int) -> Page:
        videos = list(self.videos().values())
        shown = videos[offset : offset + limit]
        cards = [
            Card(id=one_line(video.clip.id), video=video.clip.digest, caption=caption)
            for video, caption in zip(shown, self._descriptions.headlines(shown), strict=True)
        ]
        return Page(model=one_line(self.describer.name), total=len(videos), videos=cards)

    def describe(self, clip: Clip, segments: Segments | None, keep: bool) -> Description:
        lines = [Line(**vars(line)) for line in self._descriptions.current(clip, segments)]
        name, seconds = one_line(self.describer.name), lines[-1].end or self.length(clip)
        if keep:
            self._catalogue.add_captioned([clip], segments)
        return Description(id=one_line(clip.id), video=clip.digest, model=name, seconds=seconds, captions=lines)

    def receive(self, file: BinaryIO, name: str, segments: Segments | None, keep: bool) -> Description:
        """Describe an upload, and with `keep`, add it to the library."""
        digest = stream_digest(file)
        name = re.sub(r"[/\\]", "_", one_line(name)).lstrip(". ").encode()[-200:].decode(errors="ignore") or "video"
        path = self.workdir.uploads / digest / (name if has_video_extension(name) else f"{name}.mp4")
        if known := self._catalogue.library(digest):
            path = known[-1].clip.path
        clip, fresh, kept = Clip(clip_id(name), path, digest), not path.exists(), False
        try:
            if fresh:
                with replacing(path) as temporary, temporary.open("wb") as copy:
                    shutil.copyfileobj(file, copy)
            description, kept = self.describe(clip, segments, keep), keep
            return description
        except VideoError as error:
            raise VideoError(f"{name}: {error}") from error
        finally:
            if fresh and not kept:
                with suppress(OSError):
                    path.unlink(missing_ok=True)
                    path.parent.rmdir()

    def search(self, text: str, top: int) -> list[Found]:
        videos = self.videos()
        if (state := (self._listed[0], stamp_of(self.workdir.corrections))) != self._searched:
            self._searcher.refresh(list(videos.values()))
            self._searched, self._digests = state, {str(video.clip.path): key for key, video in videos.items()}
        return [
            Found(**vars(replace(hit, id=one_line(hit.id), path=one_line(hit.path))), video=self._digests[hit.path])
            for hit in self._searcher.query(text, top)
        ]

    def correct(self, new: NewCorrection) -> Line:
        clip, caption = self.video(new.video).clip, one_line(new.caption)
        if not words(caption):
            raise UsageError("A caption needs at least one word.")
        if (new.start, new.end) != (None, None) and (
            new.start is None or new.end is None or not new.start < min(new.end, self.length(clip))
        ):
            raise UsageError("A segment needs a start within the video, and an end after it.")
        correction = feedback.Correction(clip.id, str(clip.path), clip.digest, new.start, new.end, caption)
        feedback.record(correction, self.workdir)
        return Line(caption=caption, start=new.start, end=new.end, corrected=True)
