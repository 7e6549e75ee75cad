"""The routes that list and search the library, add to it, and give a video's file, frames, words and moments."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, UploadFile
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

from vidcap.cores import usable_cores
from vidcap.errors import UsageError
from vidcap.pipeline.clipping.hits import save_hit
from vidcap.pipeline.hearing.dialogue import stored_dialogue
from vidcap.server.guard import ADDITIONS
from vidcap.server.library import Unknown
from vidcap.server.schemas import Addition, Details, Found, Line, Page
from vidcap.server.service import Service
from vidcap.server.stills import still
from vidcap.server.waiting import unless_left
from vidcap.text.subtitling import unbroken
from vidcap.text.tokens import one_line

Time = Annotated[float | None, Query(ge=0, le=1e9)]
_MEDIA = {
    extension: kind
    for kind, extensions in {
        "video/mp4": ".mp4 .m4v .mov",
        "video/webm": ".webm .mkv",
        "audio/aac": ".aac",
        "audio/flac": ".flac",
        "audio/mp4": ".m4a .m4b",
        "audio/mpeg": ".mp3",
        "audio/ogg": ".oga .ogg .opus",
        "audio/wav": ".wav",
        "audio/webm": ".mka",
    }.items()
    for extension in extensions.split()
}


class Transcript(BaseModel):
    language: str | None
    origin: str = Field(description="A model, a subtitle file or a track.")
    cues: list[Line]


class Dialogue(BaseModel):
    heard: bool = Field(description="False if it is yet to be transcribed.")
    transcripts: list[Transcript]


def browsing(service: Service) -> APIRouter:
    api, decoders, encoder = APIRouter(), ThreadPoolExecutor(usable_cores()), ThreadPoolExecutor(1)

    @api.get("/api/search")
    def search(
        q: Annotated[str, Query(max_length=2000)], top: Annotated[int, Query(ge=1, le=1000)] = 10, describe: bool = True
    ) -> list[Found]:
        """The moments that match best, of those that are indexed. `/api/library` says what is still to come.

        With `describe`, hits that lack a caption get one, unless jobs are under way.
        """
        return service.search.find(q, top, describe)

    @api.get("/api/videos")
    def videos(
        offset: Annotated[int, Query(ge=0)] = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 24, away: bool = False
    ) -> Page:
        """List the library, by id. With `away`, list the videos that are out of reach."""
        return service.page(offset, limit, away)

    @api.get("/api/absent")
    def absent() -> list[str]:
        """Sentences about the videos that are not listed or searched, as they are out of reach or gone."""
        return list(map(one_line, service.library.absences()))

    @api.post(ADDITIONS, status_code=202)
    def add(file: UploadFile) -> Addition:
        """Add a video or a sound file to the library at once, and describe and index it in the background."""
        return service.add(file.file, file.filename or "")

    @api.delete("/api/videos/{video}", status_code=204)
    def remove(video: str) -> None:
        """Delete an upload. Any other video is refused."""
        service.remove(video)

    @api.get("/api/videos/{video}/details")
    def details(video: str) -> Details:
        """What is known of it now. This runs no model."""
        return service.details(video)

    @api.get("/api/videos/{video}/transcript")
    def transcript(video: str) -> Dialogue:
        """What is said in it, in each language that is stored. This runs no model."""
        entry, dialogue = service.library.video(video), stored_dialogue(video, service.workdir)
        transcripts = [
            Transcript(
                language=each.language,
                origin=one_line(each.origin),
                cues=[Line(caption=unbroken(cue.caption), start=cue.start, end=cue.end) for cue in each.cues],
            )
            for each in (dialogue.transcripts if dialogue else [])
        ]
        return Dialogue(heard=not service.upkeep.lacks.lacking("speech", {video: entry}), transcripts=transcripts)

    @api.get("/api/videos/{video}/file", response_class=FileResponse)
    def video_file(video: str) -> Response:
        """The video itself."""
        if not (path := service.library.video(video).clip.path).is_file():
            raise Unknown("This clip is a folder of images. Ask for its stills.")
        return FileResponse(path, media_type=_MEDIA.get(path.suffix.lower(), "application/octet-stream"))

    @api.get("/api/videos/{video}/still", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
    async def video_still(request: Request, video: str, at: Time = None, alone: bool = False) -> Response:
        """The frame at `at` seconds, or the middle one. Unless it is wanted `alone`, all the others are made too."""
        jpeg = decoders.submit(lambda: still(service.library.film(video).clip, at, service.workdir, alone))
        headers = {"Cache-Control": "private, max-age=86400"}
        return Response(await unless_left(request, jpeg), media_type="image/jpeg", headers=headers)

    @api.get("/api/videos/{video}/moment", response_class=Response, responses={200: {"content": {"video/mp4": {}}}})
    async def moment(request: Request, video: str, start: Time = None, end: Time = None) -> Response:
        """That stretch as an .mp4 file, with half a second more at each end, as `search --clips` saves a hit."""
        if end is not None and end <= (start or 0):
            raise UsageError("A moment's end must be after its start.")

        def encode() -> Response:
            folder = tempfile.TemporaryDirectory()  # which also deletes itself if the answer is dropped
            path = Path(folder.name, "moment.mp4")
            save_hit(service.library.video(video).clip, start, end, path, service.workdir)
            return FileResponse(path, media_type="video/mp4", background=BackgroundTask(folder.cleanup))

        return await unless_left(request, encoder.submit(encode))

    return api
