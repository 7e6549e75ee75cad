"""Run decoding jobs in worker processes, and outlive the ones that hang or crash."""

import os
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from multiprocessing import Pipe

from vidcap.configs import limits
from vidcap.media.jobs import Chunk, Event, Failed, Job

_START_SECONDS = 60  # imports on a busy machine are not a stall


class _Process:
    """One worker. Not `multiprocessing.Process`, which would re-import the user's script, and torch with it."""

    def __init__(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "vidcap.media.worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # FFmpeg's chatter; causes come back through the pipe
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        self._started = False

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def run(self, job: Job) -> Iterator[Event]:
        try:
            self._pipe.send(job)
            while self._pipe.poll(max(limits.STALL.value, 0 if self._started else _START_SECONDS)):
                self._started = True
                message = self._pipe.recv()
                if isinstance(message, Exception):
                    raise message
                if message is not None:  # None is a heartbeat
                    yield message
                    if not isinstance(message, Chunk):
                        return
            cause = f"the decoder hung, and was stopped after {limits.STALL}."
        except (EOFError, OSError):
            cause = f"the decoder crashed (exit status {self._child.wait()})."
        self.kill()
        yield Failed(cause)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def close(self) -> None:
        self.kill()
        self._pipe.close()
        assert self._child.stdin
        self._child.stdin.close()


class _Pool:
    """A thread a worker hands out jobs and collects events, so decoding goes on while the caller computes."""

    def __init__(self, jobs: Sequence[Job], workers: int) -> None:
        self.events: queue.Queue[tuple[Job, Event] | Exception] = queue.Queue(maxsize=4 * workers)
        self._jobs = deque(jobs)
        self._stopping = False
        self._processes = [_Process() for _ in range(workers)]
        self._threads = [threading.Thread(target=self._tend, args=[n], daemon=True) for n in range(workers)]
        for thread in self._threads:
            thread.start()

    def _tend(self, slot: int) -> None:
        try:
            while job := self._next_job():
                if not self._processes[slot].alive:
                    self._processes[slot].close()
                    self._processes[slot] = _Process()
                for event in self._processes[slot].run(job):
                    self.events.put((job, event))
        except Exception as error:
            self.events.put(error)

    def _next_job(self) -> Job | None:
        with suppress(IndexError):
            return None if self._stopping else self._jobs.popleft()
        return None

    def close(self) -> None:
        self._stopping = True
        while any(thread.is_alive() for thread in self._threads):
            for process in self._processes:
                process.kill()
            with suppress(queue.Empty):
                self.events.get(timeout=0.005)
        for process in self._processes:
            process.close()


def run_jobs(jobs: Sequence[Job], workers: int) -> Generator[tuple[Job, Event], None, None]:
    """Each job's chunks in order, then one Done or Failed. Jobs interleave. Close the generator to stop early."""
    pool = _Pool(jobs, min(workers, len(jobs)))
    try:
        remaining = len(jobs)
        while remaining:
            item = pool.events.get()
            if isinstance(item, Exception):
                raise item
            remaining -= not isinstance(item[1], Chunk)
            yield item
    finally:
        pool.close()
