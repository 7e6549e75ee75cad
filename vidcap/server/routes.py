"""The HTTP API. Each route parses, calls one function and answers."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, FastAPI, Query, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles

from vidcap import __version__
from vidcap.configs.segments import parse_segments
from vidcap.errors import UsageError, VidcapError, VideoError
from vidcap.media.cores import usable_cores
from vidcap.pipeline.commands.thumbnails import still
from vidcap.server.guard import UPLOADS
from vidcap.server.rating import Rater
from vidcap.server.schemas import Ballot, Description, Found, Line, NewCorrection, Page, SideBySide, Vote
from vidcap.server.service import Service, Unknown
from vidcap.text.formats import FORMATS, Caption
from vidcap.text.tokens import one_line

T = TypeVar("T")
Format = Annotated[Literal["json", "vtt", "srt"], Query(alias="format")]
Cutting = Annotated[str | None, Query(description="'shots', or a number of seconds, for a caption a segment.")]
_STATUSES = {Unknown: 404, UsageError: 422, VideoError: 422, RequestValidationError: 422, VidcapError: 500}
_MEDIA = {".mp4": "video/mp4", ".m4v": "video/mp4", ".mov": "video/mp4", ".webm": "video/webm", ".mkv": "video/webm"}


def create_app(service: Service) -> FastAPI:
    # FastAPI's own documentation pages load scripts from elsewhere.
    app = FastAPI(title="vidcap", version=__version__, docs_url=None, redoc_url=None)
    for kind in _STATUSES:
        app.add_exception_handler(kind, _explain)
    app.include_router(_routes(service))
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def _routes(service: Service) -> APIRouter:
    api, rater = APIRouter(), Rater(service)
    models, decoders = ThreadPoolExecutor(1), ThreadPoolExecutor(usable_cores())

    async def in_turn(work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(models.submit(work, *arguments))

    @api.post(UPLOADS, response_model=Description)
    async def caption(file: UploadFile, segments: Cutting = None, keep: bool = False, kind: Format = "json") -> Any:
        """Describe an uploaded video. With `keep`, it joins the library; otherwise it is deleted."""
        return _as(kind, await in_turn(service.receive, file.file, file.filename or "", parse_segments(segments), keep))

    @api.get("/api/search")
    async def search(
        q: Annotated[str, Query(max_length=2000)], top: Annotated[int, Query(ge=1, le=1000)] = 10
    ) -> list[Found]:
        """Rank the library's clips and segments. New videos are indexed first."""
        return await in_turn(service.search, q, top)

    @api.get("/api/videos")
    def videos(offset: Annotated[int, Query(ge=0)] = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 24) -> Page:
        """List the library, by id."""
        return service.page(offset, limit)

    @api.get("/api/videos/{video}", response_model=Description)
    async def describe(video: str, segments: Cutting = None, keep: bool = False, kind: Format = "json") -> Any:
        """A library video's captions, with any corrections. With `keep`, it is cut this way from now on."""
        found = await asyncio.to_thread(service.video, video)
        return _as(kind, await in_turn(service.describe, found.clip, parse_segments(segments) or found.segments, keep))

    @api.get("/api/videos/{video}/file", response_class=FileResponse)
    def video_file(video: str) -> Response:
        """The video itself."""
        if not (path := service.video(video).clip.path).is_file():
            raise Unknown("This clip is a folder of images. Ask for its stills.")
        return FileResponse(path, media_type=_MEDIA.get(path.suffix.lower(), "application/octet-stream"))

    @api.get("/api/videos/{video}/still", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
    async def video_still(video: str, at: Annotated[float | None, Query(ge=0, le=1e9)] = None) -> Response:
        """The frame at `at` seconds, or the middle one."""
        jpeg = await asyncio.wrap_future(decoders.submit(lambda: still(service.video(video).clip, at, service.workdir)))
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=86400"})

    @api.get("/api/videos/{video}/runs")
    async def runs(video: str) -> SideBySide:
        """What each of the latest runs says of it, and its reference captions."""
        return await in_turn(rater.side_by_side, video)

    @api.post("/api/corrections", status_code=201)
    def correct(correction: NewCorrection) -> Line:
        """Store a better caption, which `vidcap train` will use."""
        return service.correct(correction)

    @api.get("/api/ratings/next")
    async def ballot() -> Ballot:
        """A caption to rate, by a model that is not named."""
        return await in_turn(rater.ballot)

    @api.post("/api/ratings", status_code=204)
    async def rate(vote: Vote) -> None:
        """Store a rating, which `vidcap compare` will show."""
        await in_turn(rater.vote, vote)

    return api


def _as(kind: str, description: Description) -> Description | Response:
    if kind == "json":
        return description
    rows = (Caption("", "", c.caption, c.start or 0, c.end or description.seconds) for c in description.captions)
    return Response("".join(FORMATS[kind](rows)), media_type="text/vtt" if kind == "vtt" else "text/plain")


async def _explain(request: Request, error: Exception) -> Response:
    """Every refusal is {"detail": a sentence}."""
    detail = str(error)
    if isinstance(error, RequestValidationError):
        detail = " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
    return JSONResponse(
        {"detail": one_line(detail)}, next(s for kind, s in _STATUSES.items() if isinstance(error, kind))
    )
