"""The library's state and its work in progress, as the page follows them, and the routes that start and stop work."""

import secrets
from collections import Counter, defaultdict
from heapq import nsmallest
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from vidcap.data.names import has_sound_extension
from vidcap.files import key_of
from vidcap.pipeline.library import STAGES
from vidcap.server.folders import Folders
from vidcap.server.jobs import Task
from vidcap.server.library import Unknown
from vidcap.server.schemas import Job
from vidcap.server.service import Service
from vidcap.text.tokens import one_line
from vidcap.workspace.backlog import NEEDS, Need
from vidcap.workspace.catalogue import Entry

_MOST_ROWS, _MOST_FAILURES = 12, 50


class Work(BaseModel):
    """All that is being done for one file, and all that has gone wrong with it."""

    id: str
    video: str | None
    listed: bool = Field(description="Whether the library has it.")
    jobs: list[Job] = Field(description="Those that have not ended, the one that is furthest on first.")
    failures: list[Job]


class Overview(BaseModel):
    revision: str = Field(description="It changes whenever a list or a search may have another answer.")
    model: str
    videos: int
    sounds: int = Field(description="Sound files, which are not among the `videos`.")
    described: int
    lacking: dict[Need, int] = Field(description="How many lack each thing, and have no job that will make it.")
    unindexed: int = Field(description="How many of those lack something that search goes by.")
    coming: dict[Need, int] = Field(description="For how many each thing is being made, or waits its turn.")
    at_work: int = Field(description="How many have a job.")
    failed: int
    work: list[Work] = Field(description="The first few files: those that failed, and then the others in turn.")
    away: int = Field(description="Videos that are out of reach.")
    absences: list[str]
    folders: list[str] = Field(description="Those that are watched.")
    unread: int = Field(description="Files in those that are yet to be listed.")


class Attention(BaseModel):
    open: str | None = Field(None, description="The video that is being watched.")
    shown: Annotated[list[str], Field(max_length=200, description="Those whose cards are on screen.")] = []


class _Overseer:
    def __init__(self, service: Service, folders: Folders) -> None:
        self._service, self._folders, self._run = service, folders, secrets.token_hex(8)
        self._lacking: dict[Need, tuple[object, set[str]]] = {}  # each with the stamp that it holds for
        self._sounds: tuple[int, int] = -1, 0  # an edition, and how many it has

    def overview(self) -> Overview:
        service, changes = self._service, self._service.jobs.changes
        videos, away, absences, edition, revision, _ = service.library.contents()
        tasks = [task for task in service.jobs.unfinished() if task.active or task.job.stopping]
        failures = service.jobs.failures()
        stamps: dict[Need, object] = {need: (edition, service.upkeep.lacks.stamp(need)) for need in NEEDS}
        stamps["description"] = revision, stamps["description"]  # the catalogue says how each video is cut
        making, coming = defaultdict[Need, set[str | None]](set), Counter[Need]()
        for task in tasks:
            if task.job.makes and task.active:
                making[task.job.makes].add(task.job.video)
                coming[task.job.makes] += task.videos
        # A folder's time may be too coarse to show the last of a job's writes.
        lacking = {need: self._lacks(need, videos, (stamps[need], coming[need])) for need in NEEDS}
        idle = {need: lacking[need] - making[need] for need in NEEDS}
        if self._sounds[0] != edition:
            self._sounds = edition, sum(has_sound_extension(video.clip.path.name) for video in videos.values())
        films = len(videos) - self._sounds[1]
        return Overview(
            revision=key_of(self._run, changes, service.search.catch_ups, repr(stamps)),
            model=one_line(service.describer.name),
            videos=films,
            sounds=self._sounds[1],
            described=films - len(lacking["description"]),
            lacking={need: len(idle[need]) for need in NEEDS},
            unindexed=len(set[str]().union(*(idle[stage] for stage in STAGES))),
            coming={need: coming[need] for need in NEEDS},
            at_work=len({task.job.video for task in tasks}),
            failed=len(set(map(_file, failures))),
            work=self._rows(tasks, failures, videos),
            away=len(away),
            absences=list(map(one_line, absences)),
            folders=[one_line(str(path)) for path in self._folders.paths],
            unread=self._folders.unread,
        )

    def _lacks(self, need: Need, videos: dict[str, Entry], stamp: object) -> set[str]:
        known = self._lacking.get(need)
        if not known or known[0] != stamp:
            known = self._lacking[need] = stamp, self._service.upkeep.lacks.lacking(need, videos)
        return known[1]

    def _rows(self, tasks: list[Task], failures: list[Job], listed: dict[str, Entry]) -> list[Work]:
        turn = self._service.jobs.turn
        first = [task.job for task in nsmallest(len(NEEDS) * _MOST_ROWS, tasks, key=turn)]
        rows: dict[str, Work] = {}
        for jobs, most in ((failures[::-1], _MOST_FAILURES), (first, _MOST_ROWS)):
            for file, job in list({_file(job): job for job in jobs}.items())[:most]:
                rows[file] = Work(id=job.id, video=job.video, listed=job.video in listed, jobs=[], failures=[])
        for task in sorted((task for task in tasks if _file(task.job) in rows), key=turn):
            rows[_file(task.job)].jobs.append(task.job)
        for job in (job for job in failures if _file(job) in rows):
            rows[_file(job)].failures.append(job)
        return list(rows.values())


def _file(job: Job) -> str:
    return job.video or job.id


def overseeing(service: Service, folders: Folders) -> APIRouter:
    api, overseer = APIRouter(prefix="/api"), _Overseer(service, folders)

    @api.get("/library")
    def library() -> Overview:
        """What the library has, what it lacks, and what is being made."""
        return overseer.overview()

    @api.post("/library/describe", status_code=202)
    def describe_all() -> int:
        """Describe every video that has no description, in the background. The answer is how many that is."""
        return len(service.upkeep.want(["description"]))

    @api.post("/library/index", status_code=202)
    def index_all(video: str | None = None) -> int:
        """Index all videos, or one, by whatever they lack of sight, speech and text. The answer is how many."""
        digests = [service.library.video(video).clip.digest] if video else None
        return len({job.video for job in service.upkeep.want(STAGES, digests)})

    @api.put("/library/attention", status_code=204)
    def attend(attention: Attention) -> None:
        """Say what the user is looking at, so that it comes first. An open clip that lacks a description gets one."""
        service.upkeep.attend(service.library.videos().get(attention.open or ""), attention.shown)

    @api.get("/jobs")
    def jobs() -> list[Job]:
        """Work that is waiting, running or lately ended, oldest first."""
        return service.jobs.all()

    @api.get("/jobs/{job}")
    def one_job(job: str) -> Job:
        """One of those."""
        if not (found := next((each for each in service.jobs.all() if each.job == job), None)):
            raise Unknown("There is no such job. The server may have been restarted.")
        return found

    @api.delete("/jobs/{job}", status_code=204)
    def stop(job: str) -> None:
        """Stop a job, unless it has ended."""
        service.upkeep.stop(lambda each: each.job == job)

    @api.delete("/jobs", status_code=204)
    def stop_all(video: str | None = None) -> None:
        """Stop all work, or all on one video."""
        if video is None:
            folders.stop_indexing()
        service.upkeep.stop(lambda each: video in (None, each.video))

    @api.delete("/failures", status_code=204)
    def dismiss(job: str | None = None) -> None:
        """Take all failures out of the library's `work`, or those of one job's file."""
        files = {_file(each) for each in service.jobs.failures() if job in (None, each.job)}
        service.jobs.dismiss(lambda each: _file(each) in files)

    return api
