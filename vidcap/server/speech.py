"""The voice, for a writer: whether a line fits, how it sounds, and when each cue is spoken. It makes no film."""

import io
import wave
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from fastapi import APIRouter, Depends, Query
from fastapi.responses import Response
from pydantic import BaseModel, Field

from vidcap.configs.options import Narration
from vidcap.configs.pretrained import DEFAULT_VOICE
from vidcap.errors import UsageError, count, suggest
from vidcap.media.mixing import RATE
from vidcap.media.render import Film, open_film
from vidcap.server.jobs import Report
from vidcap.server.library import Unknown
from vidcap.server.schemas import Job, Times
from vidcap.server.service import Service
from vidcap.text.formats import Caption
from vidcap.text.tokens import one_line
from vidcap.workspace.catalogue import Clip
from vidcap.workspace.scripts.editor import LONGEST

if TYPE_CHECKING:  # ONNX Runtime is slow to import
    from vidcap.pipeline.narration import Narrator, Outcome
    from vidcap.pipeline.narration.recordings import Recordings
    from vidcap.pretrained.silero import Activity

_AT_ONCE = 3  # new lines that are spoken while a request waits; more take a job
_NEIGHBOURS, _NEAR = 3, 15.0  # on either side of a line that is tried, and within so many seconds
_UNNOTICED = 0.25  # seconds by which a line may be off its cue's times


class Spoken(BaseModel):
    """What becomes of a cue."""

    cue: str = Field(description="Its id.")
    words: str | None = Field(default=None, description="As they are said. Null if it is not spoken.")
    at: float | None = Field(default=None, description="When it starts, in seconds of the original.")
    seconds: float | None = None
    tempo: float = 1
    held: bool = Field(default=False, description="Whether the picture waits for it.")
    reason: str = Field(description="Why it is not spoken, or not as it is written. Otherwise it is empty.")
    dropped: bool = Field(description="Whether that is for want of room.")


class Trial(Times):
    caption: str = Field(min_length=1, max_length=LONGEST)
    cue: str | None = Field(None, description="The id of the cue whose place it would take.")


class Fit(BaseModel):
    verdict: Literal["fits", "tight", "no", "unknown"]
    seconds: float = Field(description="How long the words take to say.")
    advice: str


def voices() -> list[str]:
    from vidcap.pretrained.piper import known_voices

    return known_voices()


def _narration(
    pause: Annotated[bool, Query(description="Hold the picture where no pause is long enough.")] = False,
    voice: Annotated[str, Query(description="One of `/api/voices`.")] = DEFAULT_VOICE,
) -> Narration:
    if voice not in (known := voices()):  # so a request can name no file
        raise UsageError(f"'{voice}' is not one of this server's voices. {suggest(voice, known)}")
    return Narration(voice, pause=pause)


Asked = Annotated[Narration, Depends(_narration)]


class Studio:
    """Keeps the voices and films that were used last, as a writer asks about them at every pause in typing."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.film = lru_cache(maxsize=2)(self._film)
        self._recordings = lru_cache(maxsize=2)(self._load)

    def clip(self, video: str) -> Clip:
        if not (clip := self.service.library.film(video).clip).path.is_file():
            raise UsageError("This clip is a folder of images, so it cannot be given sound.")
        return clip

    def narrator(self, clip: Clip, narration: Narration, report: Report = lambda _: None) -> "Narrator":
        from vidcap.pipeline.narration import Narrator

        recordings = self._recordings(narration.voice, clip.digest)
        return Narrator(narration, self.service.workdir, report, clip.digest, recordings)

    def rows(self, clip: Clip, narration: Narration) -> list[Caption]:
        """What is to be spoken, each under its cue's id. A video that has no list of cues has its one sentence."""
        from vidcap.pipeline.narration.titles import with_titles

        details = self.service.details(clip.digest)
        if not details.described:
            raise UsageError(f"{details.id}: it has no descriptions to speak yet. Describe it first, or add a cue.")
        lines = details.cues if details.timed or not details.whole else [details.whole]
        rows = [Caption(e.id, "", e.caption, e.start or 0, e.end or details.seconds, e.corrected) for e in lines]
        rows = with_titles(rows, clip, self.service.workdir, lambda text: self.narrator(clip, narration).can_say(text))
        return [replace(row, id=f"title-{row.start}", path="") if row.read_out else row for row in rows]

    def listen(self, clip: Clip, report: Report) -> "Activity":
        from vidcap.pipeline.narration import check_installed, listen

        check_installed()
        return self._heard(clip) or listen(self.film(clip), self.service.workdir.speech / clip.digest, report)

    def plan(self, clip: Clip, narration: Narration, report: Report | None = None) -> list["Outcome"]:
        """Without a `report`, it is refused if it would take long."""
        from vidcap.pipeline.narration import texts_of

        rows = self.rows(clip, narration)
        if report:
            activity = self.listen(clip, lambda share: report(share / 10))
        else:
            texts = (text for row in rows for text in texts_of(row))
            heard = self._heard(clip)
            if not heard or len(self._recordings(narration.voice, clip.digest).lacking(texts)) > _AT_ONCE:
                raise Unknown("Its cues have yet to be spoken.")
            activity = heard
        return self.narrator(clip, narration, report or (lambda _: None)).plan(rows, activity, self.film(clip).seconds)

    def fit(self, clip: Clip, narration: Narration, trial: Trial) -> Fit:
        """By placing it among its neighbours, just as it would be once it was saved."""
        narrator, text, length = self.narrator(clip, narration), one_line(trial.caption), self.film(clip).seconds
        start, end = trial.span(length) or (0, length)
        seconds = round(narrator.seconds_of(text), 2)
        if not (activity := self._heard(clip)):
            return Fit(verdict="unknown", seconds=seconds, advice=f"It takes {seconds:.1f} s to say.")
        near = [
            Caption(line.id, "", line.caption, *line.span, line.cue.corrected)
            for line in self.service.lines(self.service.library.video(clip.digest))
            if line.id != trial.cue and line.span[1] > start - _NEAR and line.span[0] < end + _NEAR
        ]
        before = [row for row in near if (row.start or 0, row.end or 0) <= (start, end)][-_NEIGHBOURS:]
        after = [row for row in near if (row.start or 0, row.end or 0) > (start, end)][:_NEIGHBOURS]
        without = narrator.plan([*before, *after], activity, length)
        others = narrator.plan([*before, Caption("", "", text, start, end, True), *after], activity, length, text)
        own = others.pop(len(before))
        return _fit(
            own, seconds, sum(now.dropped and not was.dropped for was, now in zip(without, others, strict=True))
        )

    def recording(self, clip: Clip, narration: Narration, text: str) -> bytes:
        """A WAV file, as loud as the voice is in the film."""
        from vidcap.pipeline.narration import usual_level

        samples = self.narrator(clip, narration).say(one_line(text), usual_level(self._heard(clip)))
        if not len(samples):
            raise UsageError("There is nothing in those words to pronounce.")
        with wave.open(file := io.BytesIO(), "wb") as sound:
            sound.setparams((1, 2, RATE, len(samples), "NONE", ""))
            sound.writeframes((samples.clip(-1, 1) * 32767).astype(np.int16).tobytes())
        return file.getvalue()

    def _heard(self, clip: Clip) -> "Activity | None":
        from vidcap.pipeline.narration.recordings import stored_activity

        return stored_activity(self.service.workdir.speech / clip.digest)

    def _film(self, clip: Clip) -> Film:
        return open_film(clip.path, clip.path.with_suffix(".mp4"), speak=True)

    def _load(self, voice: str, video: str) -> "Recordings":
        from vidcap.pipeline.narration import recordings_of

        return recordings_of(voice, self.service.workdir, video)


def _fit(own: "Outcome", seconds: float, crowded_out: int) -> Fit:
    takes, start, end = f"It takes {seconds:.1f} s", own.row.start or 0, own.row.end or 0
    if not (placed := own.placed):
        return Fit(verdict="no", seconds=seconds, advice=f"Does not fit. {takes}, and {own.reason}.")
    if placed.held:
        return Fit(verdict="tight", seconds=seconds, advice=f"Fits with a pause. {takes}, while the picture is held.")
    early, over = start - placed.start, placed.start + placed.seconds - end
    costs = {
        f"is spoken {placed.tempo - 1:.0%} faster": placed.tempo > 1,
        f"starts {early:.1f} s early": early > _UNNOTICED,
        f"runs {over:.1f} s past its end": over > _UNNOTICED,
        f"crowds out {count(crowded_out, 'other cue')}": crowded_out,
    }
    if paid := [cost for cost, applies in costs.items() if applies]:
        return Fit(
            verdict="tight", seconds=seconds, advice=f"Too long for its room. {takes}, so it {' and '.join(paid)}."
        )
    return Fit(verdict="fits", seconds=seconds, advice=f"Fits. {takes} of its {end - start:.1f} s.")


def _spoken(outcome: "Outcome") -> Spoken:
    result = Spoken(cue=outcome.row.id, reason=outcome.reason, dropped=outcome.dropped)
    if each := outcome.placed:
        result.words, result.at, result.seconds = each.take.text, round(each.start, 3), round(each.seconds, 3)
        result.tempo, result.held = each.tempo, each.held
    return result


def speaking(studio: Studio) -> APIRouter:
    api = APIRouter(prefix="/api")

    @api.get("/voices")
    def list_voices() -> list[str]:
        """The default first, and then others that are offered or that `render --voice` has downloaded."""
        return voices()

    @api.post("/videos/{video}/fit")
    def fit(video: str, trial: Trial, narration: Asked) -> Fit:
        """Whether these words could be spoken at these times. It is unknown until `dialogue` has answered once."""
        return studio.fit(studio.clip(video), narration, trial)

    @api.get("/videos/{video}/speech", response_class=Response, responses={200: {"content": {"audio/wav": {}}}})
    def speech(video: str, text: Annotated[str, Query(min_length=1, max_length=LONGEST)], narration: Asked) -> Response:
        """These words, as the voice says them."""
        return Response(
            studio.recording(studio.service.library.video(video).clip, narration, text), 200, {}, "audio/wav"
        )

    @api.get("/videos/{video}/plan")
    def plan(video: str, narration: Asked) -> list[Spoken]:
        """When each cue is spoken, or why it is not. If that would take long to work out, it is 404: POST first."""
        return list(map(_spoken, studio.plan(studio.clip(video), narration)))

    @api.post("/videos/{video}/plan", status_code=202)
    def start_planning(video: str, narration: Asked) -> Job:
        """Listen to it and speak its cues, in the background."""
        studio.rows(clip := studio.clip(video), narration)  # refuses a video that has none

        def work(report: Report) -> None:
            studio.plan(clip, narration, report)

        return studio.service.jobs.ensure(clip, "Speaking the cues", work, "aside")

    return api
