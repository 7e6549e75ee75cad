"""Where a video's shots and dialogue are. They are looked for only while someone waits for them."""

from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter, Request

from vidcap.pipeline.footage.shots import survey_of
from vidcap.server.jobs import Report
from vidcap.server.service import Service
from vidcap.server.speech import Studio
from vidcap.server.waiting import while_wanted
from vidcap.text.cues import Span


def timeline(service: Service, studio: Studio) -> APIRouter:
    api = APIRouter(prefix="/api/videos/{video}")
    looking, listening = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    @api.get("/shots")
    async def shots(video: str, request: Request) -> list[Span]:
        """The start and end of each shot, in seconds. The first answer takes a pass over the picture."""

        def work(report: Report) -> list[Span]:
            survey = survey_of(service.library.video(video).clip, service.workdir, lambda: report(0))
            starts = [float(survey.times[shot.start]) for shot in survey.shots]
            return list(zip(starts, [*starts[1:], float(survey.times[-1])], strict=True))

        return await while_wanted(request, looking, work)

    @api.get("/dialogue")
    async def dialogue(video: str, request: Request) -> list[Span]:
        """The start and end of each stretch of speech, in seconds. The first answer takes a pass over the sound."""

        def work(report: Report) -> list[Span]:
            clip = service.library.video(video).clip
            return studio.listen(clip, report).speech() if clip.path.is_file() else []

        return await while_wanted(request, listening, work)

    return api
