"""Run decoding jobs in worker processes, and outlive the ones that hang or crash."""

import atexit
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from typing import IO, Generic, TypeVar, cast

from vidcap.configs import limits
from vidcap.media.jobs import READY, Chunk, Event, Failed, FileJob, Recognition, send

J = TypeVar("J", bound=FileJob | Recognition)
_START_SECONDS = 60  # imports on a busy machine are not a stall
_TICK_SECONDS = 0.25
_SPARE_SECONDS = 30


def _environment() -> dict[str, str]:
    return {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}


class _Process:
    """One worker. Not `multiprocessing.Process`, which would re-import the user's script, and torch with it."""

    def __init__(self) -> None:
        self._stall, self.environment = limits.STALL.value, _environment()
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "vidcap.media.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # FFmpeg's chatter; causes come back as events
            env=self.environment,
        )
        self._jobs, self._events = cast(IO[bytes], self._child.stdin), cast(IO[bytes], self._child.stdout)
        self._started = self._hung = False
        self._wait: object = None  # a new object for each message that is being waited for
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def run(self, job: FileJob | Recognition) -> Iterator[Event]:
        try:
            send(job, self._jobs)
            while True:
                if (event := self._receive()) is not None:  # None is a heartbeat
                    yield event
                    if not isinstance(event, Chunk):
                        return
        except (EOFError, OSError, pickle.UnpicklingError):
            self.kill()
        if self._hung:
            yield Failed(f"the decoder hung, and was stopped after {limits.STALL}.")
        else:
            yield Failed(f"the decoder crashed (exit status {self._child.returncode}).")

    def _receive(self) -> Event | None:
        self._wait = object()
        if not self._started:  # pass over anything that Python's start-up files print
            self._started = any(line.endswith(READY) for line in self._events)
        message = pickle.load(self._events)
        self._wait = None
        if isinstance(message, Exception):
            raise message
        return message

    def _watch(self) -> None:
        """Only POSIX can put a timeout on a pipe. This counts ticks and reads no clock, so Ctrl-Z is no stall."""
        watched, silence = None, 0.0
        while not self._closed.wait(_TICK_SECONDS):
            silence = silence + _TICK_SECONDS if watched is not None and watched is self._wait else 0
            watched = self._wait
            if silence > max(self._stall, 0 if self._started else _START_SECONDS):
                self._hung = True
                self._child.kill()

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def close(self) -> None:
        self._closed.set()
        self.kill()
        self._events.close()
        with suppress(OSError):  # a job that it never read
            self._jobs.close()


class _Spare:
    """Keeps one idle worker for a while. Videos often come one at a time, and a new worker's HDR set-up takes 3 s."""

    def __init__(self) -> None:
        self._idle: deque[tuple[_Process, threading.Timer]] = deque()
        atexit.register(self._dismiss)

    def keep(self, process: _Process) -> None:
        self._dismiss()
        timer = threading.Timer(_SPARE_SECONDS, self._dismiss)
        timer.daemon = True
        self._idle.append((process, timer))
        timer.start()

    def take(self) -> _Process:
        """Or a new one, if there is none or it has other limits."""
        if process := self._pop():
            if process.alive and process.environment == _environment():
                return process
            process.close()
        return _Process()

    def _pop(self) -> _Process | None:
        try:
            process, timer = self._idle.popleft()
        except IndexError:
            return None
        timer.cancel()
        return process

    def _dismiss(self) -> None:
        while process := self._pop():
            process.close()


_spare = _Spare()


def start_a_worker() -> None:
    """Now, so that it imports its libraries on another core while this process imports its own."""
    _spare.keep(_spare.take())


class _Pool(Generic[J]):
    """A thread a worker hands out jobs and collects events, so decoding goes on while the caller computes."""

    def __init__(self, jobs: Sequence[J], workers: int) -> None:
        self.events: queue.Queue[tuple[J, Event] | Exception] = queue.Queue(maxsize=4 * workers)
        self._jobs: deque[J] = deque(jobs)
        self._stopping = False
        self._processes = [_spare.take() for _ in range(workers)]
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

    def _next_job(self) -> J | None:
        with suppress(IndexError):
            return None if self._stopping else self._jobs.popleft()
        return None

    def finish(self) -> None:
        """Once every job has ended."""
        for thread in self._threads:
            thread.join()
        if self._processes:
            _spare.keep(self._processes.pop())

    def close(self) -> None:
        self._stopping = True
        while any(thread.is_alive() for thread in self._threads):
            for process in self._processes:
                process.kill()
            with suppress(queue.Empty):
                self.events.get(timeout=0.005)
        for process in self._processes:
            process.close()


def run_jobs(jobs: Sequence[J], workers: int) -> Generator[tuple[J, Event], None, None]:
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
        pool.finish()
    finally:
        pool.close()
