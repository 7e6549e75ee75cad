"""The HTTP API. Each route parses, calls one function and answers."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, FastAPI, Query, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles

from vidcap import __version__
from vidcap.configs.options import parse_segments
from vidcap.errors import UsageError, VidcapError, VideoError
from vidcap.server.browsing import browsing
from vidcap.server.folders import Folders
from vidcap.server.guard import UPLOADS
from vidcap.server.jobs import Stopped
from vidcap.server.library import Unknown
from vidcap.server.narration import narrating
from vidcap.server.overview import overseeing
from vidcap.server.rating import Rater
from vidcap.server.schemas import Ballot, Description, Job, SideBySide, Vote
from vidcap.server.scripting import scripting
from vidcap.server.service import Service
from vidcap.server.speech import Studio, speaking
from vidcap.server.timeline import timeline
from vidcap.server.waiting import unless_left
from vidcap.text.tokens import one_line
from vidcap.workspace.scripts.editor import Stale

T = TypeVar("T")
Format = Annotated[Literal["json", "vtt", "srt", "csv"], Query(alias="format")]
Cutting = Annotated[str | None, Query(description="'shots', or a number of seconds, for a caption a segment.")]
_STATUSES = {
    Unknown: 404,
    Stopped: 409,
    Stale: 409,
    UsageError: 422,
    VideoError: 422,
    RequestValidationError: 422,
    VidcapError: 500,
}
_DOCUMENTS = {"vtt": "text/vtt", "srt": "text/plain", "csv": "text/csv"}


def create_app(service: Service, folders: Folders) -> FastAPI:
    # FastAPI's own documentation pages load scripts from elsewhere.
    app = FastAPI(title="vidcap", version=__version__, docs_url=None, redoc_url=None)
    for kind in _STATUSES:
        app.add_exception_handler(kind, _explain)
    for routes in (_describing, browsing, _rating, scripting):
        app.include_router(routes(service))
    studio = Studio(service)
    for router in (speaking(studio), narrating(studio), timeline(service, studio), overseeing(service, folders)):
        app.include_router(router)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def _describing(service: Service) -> APIRouter:
    api = APIRouter()

    async def described(start: Callable[[], Future[Description]], kind: str, path: str) -> Any:
        description = await asyncio.wrap_future(await asyncio.to_thread(start))
        if kind == "json":
            return description
        return Response(await asyncio.to_thread(service.document, description, kind, path), media_type=_DOCUMENTS[kind])

    @api.post(UPLOADS, response_model=Description)
    async def caption(file: UploadFile, segments: Cutting = None, keep: bool = False, kind: Format = "json") -> Any:
        """Describe an uploaded video. With `keep`, it joins the library; otherwise it is deleted."""
        how, name = parse_segments(segments), file.filename or ""
        with ExitStack() as stack:
            clip = await asyncio.to_thread(stack.enter_context, service.uploads.receiving(file.file, name))
            return await described(partial(service.describe, clip, how, keep), kind, name)

    @api.get("/api/videos/{video}", response_model=Description)
    async def describe(video: str, segments: Cutting = None, keep: bool = False, kind: Format = "json") -> Any:
        """A library video's captions, with any corrections. With `keep`, it is cut this way from now on."""
        found = await asyncio.to_thread(service.library.video, video)
        start = partial(service.current, video, parse_segments(segments), keep)
        return await described(start, kind, str(found.clip.path))

    @api.post("/api/videos/{video}/describe", status_code=202)
    def start_describing(video: str, segments: Cutting = None) -> Job:
        """Describe it in the background, and cut it this way from now on. A long video is cut by shots."""
        return service.upkeep.describe(service.library.film(video), parse_segments(segments))

    return api


def _rating(service: Service) -> APIRouter:
    api, rater = APIRouter(), Rater(service)

    async def in_turn(work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(service.jobs.in_turn(work, *arguments))

    @api.get("/api/videos/{video}/runs")
    async def runs(video: str, request: Request) -> SideBySide:
        """What each of the latest runs says of it, and its reference captions."""
        return await unless_left(request, service.jobs.in_turn(rater.side_by_side, video))

    @api.get("/api/ratings/next")
    async def ballot(request: Request) -> Ballot:
        """A caption to rate, by a model that is not named."""
        return await unless_left(request, service.jobs.in_turn(rater.ballot))

    @api.post("/api/ratings", status_code=204)
    async def rate(vote: Vote) -> None:
        """Store a rating, which `vidcap compare` will show."""
        await in_turn(rater.vote, vote)

    @api.post("/api/ratings/{ticket}/skip", status_code=204)
    async def skip(ticket: str) -> None:
        """Put that caption after all the others."""
        await in_turn(rater.skip, ticket)

    @api.delete("/api/ratings/{ticket}")
    async def take_back(ticket: str) -> Ballot:
        """Take a rating back. Its caption is offered again."""
        return await in_turn(rater.take_back, ticket)

    return api


async def _explain(request: Request, error: Exception) -> Response:
    """Every refusal is {"detail": a sentence}."""
    detail = str(error)
    if isinstance(error, RequestValidationError):
        detail = " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
    return JSONResponse(
        {"detail": one_line(detail)}, next(s for kind, s in _STATUSES.items() if isinstance(error, kind))
    )
