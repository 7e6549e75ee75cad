"""The served model and what it says of the library. Whatever runs that model goes through `jobs`."""

from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from vidcap.configs.options import Segments
from vidcap.errors import UsageError
from vidcap.files import bytes_digest
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.captioning.loading import Choice
from vidcap.pipeline.decoding import watching
from vidcap.pipeline.erasing import erase
from vidcap.server.jobs import Jobs, Report
from vidcap.server.library import Library, Unknown, Uploads
from vidcap.server.schemas import Card, Description, Details, Job, Line, NewCorrection, Page, ShownLine, Times
from vidcap.server.searching import Search
from vidcap.text.cues import Cue, Span, shown_times
from vidcap.text.formats import FORMATS, Caption, author
from vidcap.text.tokens import one_line, words
from vidcap.workspace import feedback
from vidcap.workspace.catalogue import Catalogue, Clip
from vidcap.workspace.outputs import remember

_LONG = 60  # seconds; one sentence says little of a longer video, and takes long to make


class Service:
    def __init__(self, choice: Choice) -> None:
        self.choice, self.describer, self.workdir = choice, choice.describer, choice.workdir
        self.describer.warm_up()
        self.library, self.uploads, self.jobs = Library(self.workdir), Uploads(self.workdir), Jobs()
        self._descriptions = Descriptions(self.describer, self.workdir, any_release=True)
        self.search = Search(choice, self.library, self.jobs, partial(self.describe, keep=False))
        self._catalogue = Catalogue(self.workdir)
        self._cues_so_far: dict[str, list[Cue]] = {}  # of the video that is being cut, by digest

    # What is known without the model

    def page(self, offset: int, limit: int) -> Page:
        videos = list(self.library.videos().values())
        shown = videos[offset : offset + limit]
        cards = [
            Card(id=one_line(video.clip.id), video=video.clip.digest, caption=caption)
            for video, caption in zip(shown, self._descriptions.headlines(shown), strict=True)
        ]
        return Page(model=one_line(self.describer.name), total=len(videos), videos=cards)

    def details(self, key: str) -> Details:
        video = self.library.video(key)
        clip, so_far = video.clip, list(self._cues_so_far.get(key, []))
        cues, whole = self._descriptions.stored_cues(clip, video.segments), self._descriptions.stored_whole(clip)
        seconds = cues[-1].end if cues else self.library.length(clip)
        return Details(
            id=one_line(clip.id),
            video=key,
            seconds=seconds,
            long=seconds > _LONG,
            uploaded=self.uploads.holds(clip),
            cut=video.segments is not None,
            described=bool(cues if video.segments else whole),
            whole=_shown(whole) if whole else None,
            cues=[_shown(line) for line in self._descriptions.timed(clip, cues or so_far, unfinished=not cues)],
        )

    # Describing

    def describe(self, clip: Clip, segments: Segments | None, keep: bool) -> Future[Description]:
        """What is stored already waits for no job."""
        work = partial(self._describe, clip, segments, keep)
        if not self._descriptions.is_stored(clip, segments):
            return self.jobs.start(clip, _title(segments), work, "long" if segments else "short").future
        done = Future[Description]()
        done.set_result(work(lambda _: None))
        return done

    def start_describing(self, key: str, segments: Segments | None) -> Job:
        video = self.library.video(key)
        segments = segments or video.segments or ("shots" if self.library.length(video.clip) > _LONG else None)
        work = partial(self._describe, video.clip, segments, True)
        return self.jobs.ensure(video.clip, _title(segments), work, "long" if segments else "short")

    def _describe(self, clip: Clip, segments: Segments | None, keep: bool, report: Report) -> Description:
        if segments:
            cues = self._descriptions.stored_cues(clip, segments) or self._cut(clip, segments, report)
            found, seconds = list(self._descriptions.timed(clip, cues)), cues[-1].end
        else:
            seconds = self.library.length(clip)
            with watching(lambda _, time: report(time / max(seconds, 0.001))):
                found = self._descriptions.current(clip, None)
        if keep and clip.path.exists():  # an upload may have been removed meanwhile
            self._catalogue.add_captioned([clip], segments)
        name, captions = one_line(self.describer.name), [_line(cue) for cue in found]
        return Description(id=one_line(clip.id), video=clip.digest, model=name, seconds=seconds, captions=captions)

    def _cut(self, clip: Clip, segments: Segments, report: Report) -> list[Cue]:
        seconds = max(self.library.length(clip), 0.001)
        cues = self._cues_so_far[clip.digest] = []
        try:
            for cue in self._descriptions.cues(clip, segments, lambda time: report(time / seconds)):
                cues.append(cue)
        finally:
            del self._cues_so_far[clip.digest]
        return cues

    def document(self, description: Description, kind: str, path: str) -> str:
        """As `vidcap caption` writes it. If it is saved beside the video, `train` will know whose words it holds."""
        name, found = description.id, description.captions
        rows = [Caption(name, one_line(path), line.caption, line.start, line.end, line.corrected) for line in found]
        if kind != "csv":
            rows = [replace(row, start=row.start or 0, end=row.end or description.seconds) for row in rows]
        text = "".join(FORMATS[kind](rows))
        remember([bytes_digest(text.encode())], self.workdir, author(rows, self.describer.name), rows)
        return text

    # Changing the library

    def add(self, file: BinaryIO, name: str) -> Job:
        with self.uploads.receiving(file, name) as clip:
            self.library.length(clip)  # refuses what is not a video
            if not self._catalogue.library(clip.digest):
                self._catalogue.add_captioned([clip], None)
        job = self.start_describing(clip.digest, None)
        self.search.index(self.library.video(clip.digest).clip)
        return job

    def remove(self, key: str) -> None:
        self.uploads.remove(self.library.video(key).clip)
        self.jobs.withdraw(key, partial(erase, [key], self.workdir))

    # Correcting

    def correct(self, new: NewCorrection) -> Line:
        clip, caption = self.library.video(new.video).clip, one_line(new.caption)
        if not words(caption):
            raise UsageError("A caption needs at least one word.")
        if span := _span(new):
            span = _span(Times(start=span[0], end=min(span[1], round(self.library.length(clip), 3))))
        start, end = span or (None, None)
        correction = feedback.Correction(clip.id, str(clip.path), clip.digest, start, end, caption)
        if span and new.replaces and (shown := _span(new.replaces)):
            feedback.edit(shown, correction, self.workdir)
        else:
            feedback.record(correction, self.workdir)
        self._catalogue.digests([clip.path])  # which takes its fingerprint, before the file can change
        return Line(caption=caption, start=start, end=end, corrected=True)

    def undo(self, key: str, times: Times) -> None:
        if not feedback.undo(self.library.video(key).clip.digest, _span(times), self.workdir):
            raise Unknown("There is no correction to undo there.")


def _span(times: Times) -> Span | None:
    if times.start is None and times.end is None:
        return None
    if times.start is None or times.end is None or times.end - times.start < 0.0005:  # subtitles count milliseconds
        raise UsageError("A segment needs a start within the video, and an end after it.")
    return times.start, times.end


def _line(cue: Cue) -> Line:
    start, end = shown_times(cue.span)
    return Line(caption=cue.caption, start=start, end=end, corrected=cue.corrected)


def _shown(cue: Cue) -> ShownLine:
    start, end = shown_times(cue.correction or cue.span)
    return ShownLine(**vars(_line(cue)), undo=Times(start=start, end=end) if cue.corrected else None)


def _title(segments: Segments | None) -> str:
    if segments is None:
        return "Describing"
    return "Describing each shot" if segments == "shots" else f"Describing every {segments:g} seconds"
