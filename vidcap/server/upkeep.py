"""Make what the library's videos lack, in the background. What is asked for is stored, and outlives the server."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Any

from vidcap.configs.options import Segments
from vidcap.errors import VideoError, count
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.decoding import watching
from vidcap.pipeline.library import Indexer, Lacks, Stage
from vidcap.server.jobs import Jobs, Report, Task, new_job
from vidcap.server.library import Library, Unknown
from vidcap.server.schemas import Job
from vidcap.workspace.backlog import Backlog, Need, Step
from vidcap.workspace.catalogue import Clip, Entry

Describe = Callable[[Clip, Segments | None, Report], Any]
LONG = 60  # seconds; one sentence says little of a longer video, and takes long to make
_TITLES = {"sight": "Indexing for search", "speech": "Transcribing", "text": "Reading the text on screen"}
_MOST_SETBACKS = 3  # failures in a row that are no video's fault, such as a model's server being down
_LOOK_AGAIN = 3  # seconds, for videos that are out of reach
_AT_ONCE = 32  # clips, for a model that was trained here


class Upkeep:
    def __init__(
        self, descriptions: Descriptions, device: str, library: Library, jobs: Jobs, describe: Describe
    ) -> None:
        self.lacks = Lacks(descriptions)
        self.on_step: Callable[[], None] = lambda: None  # is called as each ends
        self._descriptions, self._device, self._describe = descriptions, device, describe
        self._library, self._jobs, self._backlog = library, jobs, Backlog(descriptions.workdir)
        self._tasks: dict[Step, Task] = {}
        self._passing: Step | None = None  # wanted only for as long as its video is open
        self._given_up: set[Step] = set()  # stopped or failed, so that only an express wish starts them again
        self._met: set[str] = set()  # the videos that have had any step
        self._parked: list[Step] = []  # until their videos are back
        self._setbacks = Counter[Need]()
        self._lock = threading.RLock()
        if steps := self._backlog.steps():
            known = library.videos().keys() | {video.clip.digest for video in library.contents().away}
            self._backlog.remove(step for step in steps if step.digest not in known)
            self._resume([step for step in steps if step.digest in known])

    # Asking

    def want(self, needs: Iterable[Need], digests: Iterable[str] | None = None, first: bool = False) -> list[Job]:
        """Make what these videos lack of these things, or what all of the library does."""
        videos = self._library.videos()
        if digests is not None:
            videos = {digest: videos[digest] for digest in digests if digest in videos}
        lacking = {need: self.lacks.lacking(need, videos) for need in needs}
        steps = [Step(digest, need) for need in lacking for digest in videos if digest in lacking[need]]
        with self._lock:
            self._keep(steps)
            return [self._start(step, videos[step.digest].clip, first).job for step in steps]

    def describe(self, video: Entry, segments: Segments | None) -> Job:
        """Ahead of a whole library's descriptions."""
        step, how = Step(video.clip.digest, "description", segments), segments or self._usual_cut(video)
        with self._lock:
            self._keep([step])
            return self._hurry(step, video.clip, how)

    def attend(self, opened: Entry | None, shown: list[str]) -> None:
        """What the user is looking at comes first. A clip that is open is described, unless it is left too soon."""
        key = opened.clip.digest if opened else None
        self._jobs.attend(key, shown)
        with self._lock:
            if self._passing and self._passing.digest != key:
                left, self._passing = self._tasks.get(self._passing), None
                if left and (left.job.state == "waiting" or left.job.segments):
                    self._jobs.stop(lambda job: job is left.job)
        if opened and self._is_worth_describing(opened):
            with self._lock:
                if not any(task.job.makes == "description" for task in self._jobs.of(opened.clip.digest)):
                    self._passing = Step(opened.clip.digest, "description")
                    self._hurry(self._passing, opened.clip, opened.segments)

    def _is_worth_describing(self, video: Entry) -> bool:
        """Unasked. A model takes long over a film, so that waits to be asked for."""
        key = video.clip.digest
        if Step(key, "description") in self._given_up or not self.lacks.lacking("description", {key: video}):
            return False
        return bool(video.segments) or self._library.length(video.clip) <= LONG

    def make_findable(self, videos: list[Entry]) -> None:
        """For those that a search has nothing to go on for. Each is tried once, so that Stop holds."""
        with self._lock:
            videos = [each for each in videos if each.clip.digest not in self._met]
            videos = [each for each in videos if not self._jobs.of(each.clip.digest)]
            self._met.update(video.clip.digest for video in videos)
        is_quick = not self._descriptions.describer.costly
        if clips := [video.clip for video in videos if is_quick and video.described and not video.segments]:
            job = new_job(None, "Describing for search", makes="description")
            task = self._jobs.start(Task(job, partial(self._caption, clips), "long", videos=len(clips)))
            task.future.add_done_callback(lambda _: self.on_step())
        if cut := [video.clip.digest for video in videos if is_quick and video.described and video.segments]:
            self.want(["description"], cut)
        if others := [video.clip.digest for video in videos if not (is_quick and video.described)]:
            self.want(["sight"], others)

    def stop(self, chosen: Callable[[Job], bool]) -> None:
        """Those that wait for a drive are listed nowhere, and are chosen as their jobs would be."""
        with self._lock:
            steps = [step for step, task in self._tasks.items() if task.active and chosen(task.job)]
            steps += [step for step in self._parked if chosen(new_job(None, "", video=step.digest))]
            self._given_up.update(steps)
            self._parked = [step for step in self._parked if step not in self._given_up]
            self._jobs.stop(chosen)
            self._backlog.remove(steps)

    def _keep(self, steps: list[Step]) -> None:
        self._backlog.add(steps)
        self._given_up.difference_update(steps)
        if self._passing in steps:
            self._passing = None

    def _hurry(self, step: Step, clip: Clip, how: Segments | None) -> Job:
        task = self._start(step, clip)
        task.job.title, task.job.segments = describing(how), how
        self._jobs.move(task, "long" if how else "short")
        return task.job

    def _start(self, step: Step, clip: Clip, first: bool = False) -> Task:
        if (task := self._tasks.get(step)) and task.active:
            return task
        job = new_job(clip, _TITLES.get(step.need) or describing(step.segments), makes=step.need)
        task = self._tasks[step] = Task(job, partial(self._make, step, job), step.need)
        self._met.add(step.digest)
        task.future.add_done_callback(partial(self._ended, step, task))
        return self._jobs.start(task, first)

    def _resume(self, steps: list[Step]) -> None:
        videos = self._library.videos()
        with self._lock:
            for step in steps:
                if step.digest in videos:
                    self._start(step, videos[step.digest].clip)
                else:
                    self._park(step)

    def _park(self, step: Step) -> None:
        with self._lock:
            if not self._parked:
                timer = threading.Timer(_LOOK_AGAIN, self._unpark)
                timer.daemon = True
                timer.start()
            self._parked.append(step)

    def _unpark(self) -> None:
        with self._lock:
            steps, self._parked = self._parked, []
            self._resume(steps)

    # Making

    def _make(self, step: Step, job: Job, report: Report) -> None:
        try:
            video = self._library.video(step.digest)
        except Unknown:
            self._jobs.stop(lambda each: each is job)
            if step not in self._given_up:
                self._park(step)
            raise
        if step.need == "description":
            job.segments = step.segments or self._usual_cut(video)
            job.title = describing(job.segments)
            self._describe(video.clip, job.segments, report)
        else:
            self._index(video.clip, step.need, report)

    def _usual_cut(self, video: Entry) -> Segments | None:
        return video.segments or ("shots" if self._library.length(video.clip) > LONG else None)

    def _index(self, clip: Clip, stage: Stage, report: Report) -> None:
        def watcher(share: float, time: float) -> None:
            report(time / max(seconds, 0.001) if seconds and time else share)

        try:
            seconds = 0 if stage == "speech" else self._library.length(clip)
        except VideoError:
            seconds = 0  # the indexer meets the same fault, and records it
        with watching(watcher):
            for cause in self._indexer.index([clip], [stage]).failed.values():
                raise VideoError(cause)
        if stage == "sight":
            self._indexer.prepare_queries()

    @cached_property
    def _indexer(self) -> Indexer:
        return Indexer(self._descriptions.workdir, self._device)

    def _caption(self, clips: list[Clip], report: Report) -> None:
        for at in range(0, len(clips), _AT_ONCE):
            report(at / len(clips))
            self._descriptions.said([clip.example for clip in clips[at : at + _AT_ONCE]])
            self.on_step()

    def _ended(self, step: Step, task: Task, outcome: Future[Any]) -> None:
        with self._lock:
            if self._tasks.get(step) is not task:  # it has been asked for again
                return
            del self._tasks[step]
            if task.job.state == "stopped":
                return
            self._backlog.remove([step])
            error = outcome.exception()
            self._setbacks[step.need] = self._setbacks[step.need] + 1 if error else 0
            if error:
                self._given_up.add(step)
                self._after_failure(step, task.job, error)
        self.on_step()

    def _after_failure(self, step: Step, job: Job, error: BaseException) -> None:
        if isinstance(error, VideoError):
            self._setbacks[step.need] = 0
            if step.digest not in self._library.videos():  # nothing can read it
                self.stop(lambda each: each.video == step.digest)
        elif self._setbacks[step.need] >= _MOST_SETBACKS:
            self._setbacks[step.need] = 0
            # They stay in the backlog, for the next start.
            if rest := self._jobs.stop(lambda each: each.makes == step.need and each.state == "waiting"):
                job.detail = f"{job.detail} That work was stopped for {count(len(rest), 'more video')}."


def describing(segments: Segments | None) -> str:
    """A job's title."""
    if segments is None:
        return "Describing"
    return "Describing each shot" if segments == "shots" else f"Describing every {segments:g} seconds"
