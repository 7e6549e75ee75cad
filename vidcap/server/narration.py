"""A library video with its descriptions spoken, as `render --speak` writes it. The latest copy of each is kept.

A picture that cannot be copied, or that is held, is encoded once. After an edit, only the sound is made again.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel, Field

from vidcap.configs.options import Narration
from vidcap.errors import VidcapError
from vidcap.files import key_of, read_cached, replacing, write_record, writing
from vidcap.media.render import Film
from vidcap.pipeline.commands.render import write_described
from vidcap.server.jobs import Report
from vidcap.server.library import Unknown
from vidcap.server.schemas import Job, Line
from vidcap.server.speech import Asked, Studio
from vidcap.text.formats import Caption
from vidcap.workspace.catalogue import Clip

FORMAT = 2
_PLANNING, _ENCODING = 0.1, 0.7  # rough shares of the work


class DescribedFilm(BaseModel):
    """A copy that speaks a video's descriptions as they are now."""

    key: str = Field(description="It changes whenever the copy does.")
    cues: list[Line] = Field(description="As they are spoken, on the copy's clock.")
    dropped: list[Line] = Field(description="Those that no pause had room for. `plan` says what became of each cue.")
    holds: list[tuple[float, float]] = Field(description="When the original is held, and for how many seconds.")


@dataclass(frozen=True)
class _Record:
    key: str
    cues: list[Caption]
    dropped: list[Caption]
    holds: list[tuple[float, float]]


@dataclass(frozen=True)
class _Copy:
    studio: Studio
    clip: Clip
    narration: Narration

    @property
    def path(self) -> Path:
        return self._stored(Narration(pause=self.narration.pause))  # whatever the voice, as films are large

    def _stored(self, kind: object) -> Path:
        return self.studio.service.workdir.described / key_of(kind) / f"{self.clip.digest}.mp4"

    def _key(self, rows: list[Caption]) -> str:
        return key_of([replace(row, id="") for row in rows], self.narration)

    def latest(self) -> _Record | None:
        return read_cached(self.path.with_suffix(".json"), _Record, FORMAT) if self.path.is_file() else None

    def current(self) -> _Record | None:
        record = self.latest()
        return record if record and record.key == self._key(self.studio.rows(self.clip, self.narration)) else None

    def make(self, report: Report) -> None:
        if self.current():
            return
        outcomes = self.studio.plan(self.clip, self.narration, lambda share: report(_PLANNING * share))
        if not (placed := [each.placed for each in outcomes if each.placed]):
            if any(each.dropped for each in outcomes):
                raise VidcapError("There is no room for any description. Pause the picture to hear them.")
            raise VidcapError("No description has anything to say, so no film was made. Write a cue first.")
        film, done = self.studio.film(self.clip), _PLANNING
        if any(each.held for each in placed) or not film.container.copies_picture(film.source):
            done += _ENCODING * (not self._stored("picture").is_file())
            film = self._with_picture(film, lambda share: report(_PLANNING + _ENCODING * share))
        rows, record = [each.row for each in outcomes], self.path.with_suffix(".json")
        with writing(record):
            record.unlink(missing_ok=True)  # it must never stand beside another copy than its own
        narrator = self.studio.narrator(self.clip, self.narration, lambda share: report(done + (0.95 - done) * share))
        made = write_described(film, rows, self.path, narrator)
        write_record(record, _Record(self._key(rows), made.cues, made.dropped, made.holds), FORMAT)

    def _with_picture(self, film: Film, report: Report) -> Film:
        if not (path := self._stored("picture")).is_file():
            with replacing(path) as temporary:
                film.encode_picture(temporary, report)
        return replace(film, picture=path)


def narrating(studio: Studio) -> APIRouter:
    api = APIRouter(prefix="/api/videos/{video}/narration")

    @api.post("", status_code=202)
    def start_narrating(video: str, narration: Asked) -> Job:
        """Speak its descriptions into a copy, in the background."""
        copy = _Copy(studio, studio.clip(video), narration)
        studio.rows(copy.clip, narration)  # refuses a video that has none
        title = "Making the described film" + ", with pauses" * narration.pause
        return studio.service.jobs.ensure(copy.clip, title, copy.make, "aside")

    @api.get("")
    def described_film(video: str, narration: Asked) -> DescribedFilm:
        """What that copy holds. After an edit, it must be made again."""
        if not (record := _Copy(studio, studio.clip(video), narration).current()):
            raise Unknown("Its descriptions have not been spoken since they last changed.")
        cues, dropped = ([Line(**vars(row)) for row in rows] for rows in (record.cues, record.dropped))
        return DescribedFilm(key=record.key, cues=cues, dropped=dropped, holds=record.holds)

    @api.get("/file", response_class=FileResponse)
    def narrated_file(video: str, narration: Asked, key: str | None = None) -> Response:
        """The copy as MP4, if it speaks the descriptions as they are now, or has this `key`."""
        copy = _Copy(studio, studio.clip(video), narration)
        if not (record := copy.latest() if key else copy.current()) or key not in (None, record.key):
            raise Unknown("Its descriptions have not been spoken since they last changed.")
        return FileResponse(copy.path, media_type="video/mp4")

    return api
