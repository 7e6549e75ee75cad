"""Work that takes a while: whose turn it is, how far it has come, and stopping it."""

import logging
import secrets
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, Literal, TypeVar

from vidcap.errors import VidcapError, brief
from vidcap.server.schemas import Job
from vidcap.text.tokens import one_line
from vidcap.workspace.catalogue import Clip

log = logging.getLogger(__name__)
T = TypeVar("T")
Report = Callable[[float], None]  # work calls it with the share that is done; it raises Stopped
Lane = Literal["brief", "short", "long", "description", "sight", "speech", "text", "aside"]
# Each thread's lanes, the most urgent first. A client is waiting for "brief" work. "short" and "long" are single clips
# and films that were asked for, and "description" is for a whole library's. "aside" is for the voice.
_THREADS: dict[str, tuple[Lane, ...]] = {
    "model": ("brief", "short", "long", "description"),
    "index": ("sight", "speech", "text"),
    "aside": ("aside",),
}
_THREAD_OF = {lane: thread for thread, lanes in _THREADS.items() for lane in lanes}
_RANKS = {lane: rank for lanes in _THREADS.values() for rank, lane in enumerate(lanes)}
_MOST_ENDED = 200
_MOST_PAUSED = 3  # on one thread; each holds a decoder
_numbers = count()


class Stopped(Exception):
    """The user stopped this job."""


def new_job(clip: Clip | None, title: str, **fields: Any) -> Job:
    """Without a clip, it is work on the whole library."""
    name, video = (one_line(clip.id), clip.digest) if clip else ("The library", None)
    return Job(**{"job": secrets.token_hex(8), "id": name, "video": video, "title": title, **fields})


@dataclass(eq=False)
class Task:
    job: Job
    work: Callable[[Report], Any]
    lane: Lane
    awaited: bool = False  # by a request, which is told of any failure
    videos: int = 1  # how many it is for
    future: Future[Any] = field(default_factory=Future)
    number: int = field(default_factory=_numbers.__next__)

    @property
    def active(self) -> bool:
        return self.job.state in ("waiting", "running")


class Jobs:
    """A thread takes its most urgent task. Long work pauses for a more urgent one whenever it reports."""

    def __init__(self) -> None:
        self.changes = 0  # counts the jobs that have come or gone
        self._threads = {name: ThreadPoolExecutor(1) for name in _THREADS}
        self._paused = dict.fromkeys(_THREADS, 0)
        self._waiting = {lane: OrderedDict[Task, None]() for lane in _RANKS}
        self._unfinished: dict[str | None, list[Task]] = {}  # those that are listed, by video
        self._ended = deque[tuple[int, Job]](maxlen=_MOST_ENDED)
        self._failures: dict[tuple[str, str], Job] = {}  # until they are dismissed or tried again
        self._open: str | None = None
        self._shown: dict[str, None] = {}
        self._closed = False
        self._lock = threading.RLock()

    # Starting

    def in_turn(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        """Brief work for the model, which is not listed. Cancel its future to take it out of the queue."""
        return self._queue(Task(new_job(None, ""), lambda _: work(*arguments), "brief", awaited=True)).future

    def start(self, task: Task, first: bool = False) -> Task:
        with self._lock:
            self._unfinished.setdefault(task.job.video, []).append(task)
            self._failures.pop(_subject(task.job), None)
            self.changes += 1
            return self._queue(task, first)

    def ensure(self, clip: Clip, title: str, work: Callable[[Report], Any], lane: Lane) -> Job:
        """Start it, unless that job is under way."""
        with self._lock:
            same = (task for task in self.of(clip.digest) if task.job.title == title)
            return (next(same, None) or self.start(Task(new_job(clip, title), work, lane))).job

    def move(self, task: Task, lane: Lane) -> None:
        """To another lane of its thread."""
        with self._lock:
            if task in self._waiting[task.lane] and lane != task.lane:
                self._waiting[lane][task] = self._waiting[task.lane].pop(task)
            task.lane = lane

    def attend(self, opened: str | None, shown: Sequence[str]) -> None:
        """Work on the video that is open comes before any other, and work on those that are shown is next in line."""
        self._open, self._shown = opened, dict.fromkeys(shown)

    def record(self, job: Job) -> Job:
        """One that ended as it began."""
        with self._lock:
            self._note_end(next(_numbers), job, awaited=False)
        return job

    # Listing

    def all(self) -> list[Job]:
        """Oldest first."""
        with self._lock:
            numbered = [*self._ended, *((task.number, task.job) for task in self.unfinished())]
        return [job for _, job in sorted(numbered, key=lambda pair: pair[0])]

    def unfinished(self) -> list[Task]:
        """Those that were stopped count for as long as their work goes on."""
        with self._lock:
            return [task for tasks in self._unfinished.values() for task in tasks]

    def of(self, video: str) -> list[Task]:
        """Those that are waiting or running."""
        with self._lock:
            return [task for task in self._unfinished.get(video, ()) if task.active]

    @property
    def videos_at_work(self) -> int:
        return len(self._unfinished)

    def failures(self) -> list[Job]:
        with self._lock:
            return list(self._failures.values())

    def turn(self, task: Task) -> tuple[object, ...]:
        """Sorts tasks roughly as they will be done, with those that are running first."""
        return task.job.state == "waiting", self._urgency(task), task.job.video not in self._shown, task.number

    # Ending

    def stop(self, chosen: Callable[[Job], bool]) -> list[Task]:
        """A running job ends when it next reports. Returns those that were chosen."""
        with self._lock:
            tasks = [task for task in self.unfinished() if task.active and chosen(task.job)]
            unbegun = [task for task in tasks if task in self._waiting[task.lane]]
            for task in tasks:
                task.job.stopping, task.job.state = task.job.state == "running", "stopped"
            for task in unbegun:
                del self._waiting[task.lane][task]
                self._unlist(task)
        for task in unbegun:
            if task.future.set_running_or_notify_cancel():
                task.future.set_exception(_stopped(task.job))
        return tasks

    def dismiss(self, chosen: Callable[[Job], bool]) -> None:
        with self._lock:
            self._failures = {subject: job for subject, job in self._failures.items() if not chosen(job)}

    def after(self, video: str, tidy: Callable[[], None]) -> None:
        """Run `tidy` after each job that may yet store something of that video."""
        for task in self.unfinished():
            if task.job.video == video:
                task.future.add_done_callback(lambda _: tidy())

    def close(self) -> None:
        self._closed = True
        self.stop(lambda _: True)

    # Taking turns

    def _queue(self, task: Task, first: bool = False) -> Task:
        with self._lock:
            self._waiting[task.lane][task] = None
            self._waiting[task.lane].move_to_end(task, last=not first)
        if not self._closed:
            self._threads[thread := _THREAD_OF[task.lane]].submit(self._run_next, thread)
        return task

    def _run_next(self, thread: str) -> None:
        if task := self._take(thread):
            self._run(task)

    def _take(self, thread: str, ahead_of: Task | None = None) -> Task | None:
        with self._lock:
            lanes, videos = _THREADS[thread], filter(None, (self._open, *self._shown))
            seen = (task for video in videos for task in self._unfinished.get(video, ()) if task.lane in lanes)
            firsts = (next(iter(self._waiting[lane])) for lane in lanes if self._waiting[lane])
            waiting = (task for task in (*seen, *firsts) if task in self._waiting[task.lane])
            if not (best := min(waiting, key=self._urgency, default=None)):
                return None
            is_deep = self._paused[thread] > _MOST_PAUSED and best.lane != "brief"
            if ahead_of and (is_deep or self._urgency(best) >= self._urgency(ahead_of)):
                return None
            del self._waiting[best.lane][best]
            best.job.state = "running"
            return best

    def _urgency(self, task: Task) -> tuple[bool, bool, int]:
        """The least is the most urgent."""
        return task.lane != "brief", task.job.video != (self._open or ""), _RANKS[task.lane]

    def _run(self, task: Task) -> None:
        job, outcome = task.job, None
        if task.future.set_running_or_notify_cancel():
            try:
                result = task.work(partial(self._report, task))
                job.state, job.progress, outcome = "done", 1, partial(task.future.set_result, result)
            except Exception as error:
                outcome = partial(task.future.set_exception, error)
                if job.state != "stopped":
                    job.state, job.detail = "failed", one_line(str(error)) or brief(error)
                if job.title and not isinstance(error, VidcapError | Stopped):
                    log.error("%s: %s: %s", job.id, type(error).__name__, brief(error))
        else:
            job.state = "stopped"
        if outcome:
            outcome()  # first, so that whatever follows a job is done by the time that it leaves the list
        self._unlist(task)

    def _report(self, task: Task, share: float) -> None:
        job, thread = task.job, _THREAD_OF[task.lane]
        job.progress = min(1, share)
        if thread == "index" or job.segments or not job.video:  # a model cannot leave one clip for another
            self._give_way(task, thread)
        if job.state == "stopped":
            raise _stopped(job)

    def _give_way(self, task: Task, thread: str) -> None:
        self._paused[thread] += 1
        while task.active and (urgent := self._take(thread, ahead_of=task)):
            self._set_state(task, "waiting" if urgent.job.title else "running")
            self._run(urgent)
        self._paused[thread] -= 1
        self._set_state(task, "running")

    def _set_state(self, task: Task, state: Literal["waiting", "running"]) -> None:
        with self._lock:
            if task.active:
                task.job.state = state

    def _unlist(self, task: Task) -> None:
        with self._lock:
            task.job.stopping = False
            if task in (own := self._unfinished.get(task.job.video, [])):
                own.remove(task)
                if not own:
                    del self._unfinished[task.job.video]
                self._note_end(task.number, task.job, task.awaited)

    def _note_end(self, number: int, job: Job, awaited: bool) -> None:
        self._ended.append((number, job))
        if job.state == "failed" and not awaited:
            self._failures[_subject(job)] = job
        self.changes += 1


def _subject(job: Job) -> tuple[str, str]:
    return job.video or job.id, job.makes or job.title


def _stopped(job: Job) -> Stopped:
    return Stopped(f"{job.id}: the work on it was stopped.")
