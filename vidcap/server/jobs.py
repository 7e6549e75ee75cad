"""Work that takes a while: whose turn it is, how far it has come, and stopping it."""

import logging
import secrets
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar

from vidcap.errors import VidcapError, brief
from vidcap.server.schemas import Job
from vidcap.text.tokens import one_line
from vidcap.workspace.catalogue import Clip

log = logging.getLogger(__name__)
T = TypeVar("T")
Report = Callable[[float], None]  # work calls it with the share that is done; it raises Stopped
# The captioning model has one thread. "long" jobs take it in order, and let "short" ones in whenever they report.
# "aside" is a second thread, for work that does not use that model.
Lane = Literal["short", "long", "aside"]
_MOST_ENDED = 200


class Stopped(Exception):
    """The user stopped this job."""


@dataclass(eq=False)
class Task:
    job: Job
    future: Future[Any] = field(default_factory=Future)

    @property
    def active(self) -> bool:
        return self.job.state in ("waiting", "running")


class Jobs:
    def __init__(self) -> None:
        self._model, self._aside = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._short: deque[Callable[[], None]] = deque()
        self._tasks: deque[Task] = deque()

    def in_turn(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        """Short work for the model, which is not listed."""
        future = Future[T]()
        self._queue(partial(_settle, future, partial(work, *arguments)), "short")
        return future

    def start(self, clip: Clip, title: str, work: Callable[[Report], Any], lane: Lane) -> Task:
        task = Task(Job(job=secrets.token_hex(8), id=one_line(clip.id), video=clip.digest, title=title))
        self._tasks.append(task)
        self._queue(partial(_settle, task.future, partial(self._run, task.job, work, lane)), lane)
        return task

    def ensure(self, clip: Clip, title: str, work: Callable[[Report], Any], lane: Lane) -> Job:
        """As `start`, unless that job is under way."""
        same = (job for job in self.active() if (job.video, job.title) == (clip.digest, title))
        return next(same, None) or self.start(clip, title, work, lane).job

    def all(self) -> list[Job]:
        """Oldest first."""
        return [task.job for task in self._tasks.copy()]

    def active(self) -> list[Job]:
        return [task.job for task in self._tasks.copy() if task.active]

    def stop(self, chosen: Callable[[Job], bool]) -> None:
        """A running job ends when it next reports."""
        for job in filter(chosen, self.active()):
            job.state = "stopped"

    def close(self) -> None:
        self.stop(lambda _: True)

    def _queue(self, call: Callable[[], None], lane: Lane) -> None:
        if lane == "short":
            self._short.append(call)
        (self._aside if lane == "aside" else self._model).submit(self._give_way if lane == "short" else call)

    def _give_way(self) -> None:
        while self._short:
            self._short.popleft()()
        for task in [task for task in self._tasks.copy() if not task.active][:-_MOST_ENDED]:
            self._tasks.remove(task)

    def _run(self, job: Job, work: Callable[[Report], T], lane: Lane) -> T:
        def report(share: float | None) -> None:
            if lane == "long":
                self._give_way()
            if job.state == "stopped":
                raise Stopped(f"{job.id}: the work on it was stopped.")
            job.state, job.progress = "running", share and min(1, share)

        try:
            report(None)
            result = work(report)
        except Exception as error:
            if job.state != "stopped":
                job.state, job.detail = "failed", one_line(str(error)) or brief(error)
            if not isinstance(error, VidcapError | Stopped):
                log.error("%s: %s: %s", job.id, type(error).__name__, brief(error))
            raise
        job.state, job.progress = "done", 1
        return result


def _settle(future: Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
