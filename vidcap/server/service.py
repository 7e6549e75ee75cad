"""The served model and what it says of the library. Whatever runs that model goes through `jobs`."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from vidcap.configs.options import Segments
from vidcap.data.names import has_sound_extension
from vidcap.files import bytes_digest
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.captioning.loading import Choice
from vidcap.pipeline.decoding import watching
from vidcap.pipeline.erasing import erase
from vidcap.pipeline.library import STAGES
from vidcap.server.jobs import Jobs, Report, Task, new_job
from vidcap.server.library import Library, Unknown, Uploads
from vidcap.server.schemas import (
    Addition,
    Card,
    Description,
    Details,
    Line,
    NewCorrection,
    Page,
    ShownLine,
    Times,
    Undoable,
)
from vidcap.server.searching import Search
from vidcap.server.upkeep import LONG, Upkeep, describing
from vidcap.text.cues import Cue, shown_times
from vidcap.text.formats import FORMATS, Caption, author
from vidcap.text.tokens import one_line
from vidcap.workspace import feedback
from vidcap.workspace.catalogue import Catalogue, Clip, Entry
from vidcap.workspace.outputs import remember
from vidcap.workspace.scripts import WHOLE_ID, Script, ScriptCue, Step
from vidcap.workspace.scripts.editor import Draft, Editor, Stale


class Service:
    def __init__(self, choice: Choice) -> None:
        self.choice, self.describer, self.workdir = choice, choice.describer, choice.workdir
        self.describer.warm_up()
        self.library, self.uploads, self.jobs = Library(self.workdir), Uploads(self.workdir), Jobs()
        self._descriptions = Descriptions(self.describer, self.workdir, any_release=True)
        self._catalogue = Catalogue(self.workdir)
        self._cues_so_far: dict[str, list[Cue]] = {}  # of the videos that are being cut, by digest
        self.upkeep = Upkeep(self._descriptions, choice.device, self.library, self.jobs, self._describe)
        self.search = Search(self._descriptions, choice.device, self.library, self.jobs, self.upkeep)

    # What is known without the model

    def page(self, offset: int, limit: int, away: bool = False) -> Page:
        contents = self.library.contents()
        videos = contents.away if away else list(contents.videos.values())
        shown = videos[offset : offset + limit]
        cards = [
            Card(
                id=one_line(clip.id),
                video=clip.digest,
                caption=caption,
                sound=has_sound_extension(clip.path.name),
                coming=any(task.job.makes == "description" for task in self.jobs.of(clip.digest)),
            )
            for clip, caption in zip((video.clip for video in shown), self._descriptions.headlines(shown), strict=True)
        ]
        return Page(model=one_line(self.describer.name), total=len(videos), videos=cards)

    def details(self, key: str) -> Details:
        video = self.library.video(key)
        clip, script = video.clip, feedback.script_of(key, self.workdir)
        cues, unfinished = Draft() if script.complete else self._draft(video)
        sound = has_sound_extension(clip.path.name)
        seconds = 0 if sound else cues[-1].end if cues and not unfinished else self.library.length(clip)
        whole, lines = self.whole(clip, script), list(script.lines(cues, unfinished))
        return Details(
            id=one_line(clip.id),
            video=key,
            sound=sound,
            seconds=seconds,
            long=seconds > LONG,
            uploaded=self.uploads.holds(clip),
            cut=video.segments is not None,
            described=script.complete or bool(cues and not unfinished if video.segments else whole),
            timed=bool(script.complete or video.segments or lines),
            owned=script.draft_from != 0,
            version=script.version,
            undo=undoable(script.last_step()),
            whole=whole,
            cues=[shown_line(line, script) for line in lines],
        )

    def whole(self, clip: Clip, script: Script) -> ShownLine | None:
        said = self._descriptions.stored_said(clip)
        if own := script.whole(said.seconds if said else 0):
            return shown_line(own, script).model_copy(update={"id": WHOLE_ID, "start": None, "end": None})
        return ShownLine(id=WHOLE_ID, caption=said.caption, undo=None) if said else None

    def lines(self, video: Entry) -> Iterator[ScriptCue]:
        script = feedback.script_of(video.clip.digest, self.workdir)
        return script.lines(*Draft() if script.complete else self._draft(video))

    def _draft(self, video: Entry) -> Draft:
        """The model's cues or, while it is at work, those so far."""
        key = video.clip.digest
        so_far = list(self._cues_so_far.get(key, []))
        cutting = any(task.job.segments for task in self.jobs.of(key))
        if cues := self._descriptions.stored_cues(video.clip, video.segments):
            return Draft(cues)
        return Draft(so_far, unfinished=cutting or bool(so_far))

    # Describing

    def describe(self, clip: Clip, segments: Segments | None, keep: bool) -> Future[Description]:
        """What is stored already waits for no job."""
        work = partial(self._describe, clip, segments, keep=keep)
        if not self._descriptions.is_stored(clip, segments):
            job = new_job(clip, describing(segments), makes="description", segments=segments)
            return self.jobs.start(Task(job, work, "long" if segments else "brief", awaited=True)).future
        done = Future[Description]()
        done.set_result(work(lambda _: None))
        return done

    def current(self, key: str, segments: Segments | None, keep: bool) -> Future[Description]:
        """A library video's descriptions. A complete script needs no model, however the video is to be cut."""
        video, script = self.library.film(key), feedback.script_of(key, self.workdir)
        if not script.complete:
            return self.describe(video.clip, segments or video.segments, keep)
        if keep:
            self.library.add_captioned(video.clip, segments)
        done, cues = Future[Description](), [line.cue for line in script.lines(())]
        done.set_result(self._description(video.clip, self.library.length(video.clip), cues))
        return done

    def _describe(self, clip: Clip, segments: Segments | None, report: Report, keep: bool = True) -> Description:
        if segments:
            cues = self._descriptions.stored_cues(clip, segments) or self._cut(clip, segments, report)
            found, seconds = list(self._descriptions.timed(clip, cues)), cues[-1].end
        else:
            seconds = self.library.length(clip)
            with watching(lambda _, time: report(time / max(seconds, 0.001))):
                found = self._descriptions.current(clip, None)
        if keep and clip.path.exists():  # an upload may have been removed meanwhile
            self.library.add_captioned(clip, segments)
        return self._description(clip, seconds, found)

    def _description(self, clip: Clip, seconds: float, cues: list[Cue]) -> Description:
        name, captions = one_line(self.describer.name), [_line(cue) for cue in cues]
        return Description(id=one_line(clip.id), video=clip.digest, model=name, seconds=seconds, captions=captions)

    def _cut(self, clip: Clip, segments: Segments, report: Report) -> list[Cue]:
        seconds = max(self.library.length(clip), 0.001)
        cues = self._cues_so_far[clip.digest] = []
        try:
            for cue in self._descriptions.cues(clip, segments, lambda time: report(time / seconds)):
                cues.append(cue)
        finally:
            self._cues_so_far.pop(clip.digest, None)
        return cues

    def document(self, description: Description, kind: str, path: str) -> str:
        """As `vidcap caption` writes it. If it is saved beside the video, `train` will know whose words it holds."""
        name, found = description.id, description.captions
        rows = [Caption(name, one_line(path), line.caption, line.start, line.end, line.corrected) for line in found]
        if kind != "csv":
            rows = [replace(row, start=row.start or 0, end=row.end or description.seconds) for row in rows]
        text = "".join(FORMATS[kind](rows)) or "WEBVTT\n\n" * (kind == "vtt")
        remember([bytes_digest(text.encode())], self.workdir, author(rows, self.describer.name), rows)
        return text

    # Changing the library

    def add(self, file: BinaryIO, name: str) -> Addition:
        with self.uploads.receiving(file, name) as clip:
            if not (known := bool(self._catalogue.library(clip.digest))):
                # Each refuses a file that is not what its name says.
                (self.uploads.check_sound if has_sound_extension(clip.path.name) else self.library.length)(clip)
                self._catalogue.add_indexed([clip])
        video = self.library.video(clip.digest)
        jobs = self.upkeep.want(STAGES, [clip.digest], first=True)
        if self.upkeep.lacks.lacking("description", {clip.digest: video}):
            jobs.insert(0, self.upkeep.describe(video, None))
        job = jobs[0] if jobs else self.jobs.record(new_job(video.clip, "Adding", state="done", progress=1))
        return Addition(**dict(job), known=known)

    def remove(self, key: str) -> None:
        def tidy() -> None:
            with self.search.paused():
                erase([key], self.workdir)

        if self.uploads.holds(clip := self.library.video(key).clip):
            self.upkeep.stop(lambda job: job.video == key)
            self.jobs.after(key, tidy)
        with self.search.paused():
            self.uploads.remove(clip)
        self.jobs.dismiss(lambda job: job.video == key)

    # Editing

    @contextmanager
    def editing(self, video: Entry, seen: int | None = None) -> Iterator[Editor]:
        """`seen` is the version of its script that the user had. None is the latest."""
        clip = video.clip
        with feedback.editing(clip.id, clip.path, clip.digest, self.workdir) as script:
            yield Editor(script, script.version if seen is None else seen, partial(self._draft, video))
        self._catalogue.digests([clip.path])  # which takes its fingerprint, before the file can change

    def correct(self, new: NewCorrection) -> Line:
        video = self.library.film(new.video)
        span = new.span(self.library.length(video.clip) if new.end else 0)
        with self.editing(video) as editor:
            if not span or not new.replaces or new.replaces.start is None:
                editor.correct(span, new.caption)
            elif cue := self._cue_at(video, editor.script, new.replaces):
                editor.edit(cue.id, span, new.caption)
            else:
                raise Stale("No cue has the times that this replaces, so nothing was changed. Read the cues again.")
        start, end = span or (None, None)
        return Line(caption=one_line(new.caption), start=start, end=end, corrected=True)

    def undo(self, key: str, times: Times) -> None:
        with self.editing(video := self.library.video(key)) as editor:
            script = editor.script
            cue = script.cues.get(WHOLE_ID) if times.start is times.end is None else self._cue_at(video, script, times)
            if not (step := script.last_step_of(cue) if cue else None):
                raise Unknown("There is no correction to undo there.")
            editor.undo(step.change.key)

    def _cue_at(self, video: Entry, script: Script, times: Times) -> ScriptCue | None:
        cues = script.cues.values() if script.complete else script.lines(*self._draft(video))
        return next((cue for cue in cues if (cue.start, cue.end) == (times.start, times.end)), None)


def _line(cue: Cue) -> Line:
    start, end = shown_times(cue.span)
    return Line(caption=cue.caption, start=start, end=end, corrected=cue.corrected)


def shown_line(cue: ScriptCue, script: Script) -> ShownLine:
    step, own = script.last_step_of(cue), cue.by != "model"
    undo = step.change.key if step else None
    return ShownLine(id=cue.id, caption=cue.caption, start=cue.start, end=cue.end, corrected=own, undo=undo)


def undoable(step: Step | None) -> Undoable | None:
    return Undoable(change=step.change.key, action=step.change.action) if step else None
