"""A decoding process. It loads no torch, and its parent may kill it at any moment."""

import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, TypeVar

from vidcap.errors import VidcapError, VideoError
from vidcap.media import digest_of, frame_cache, jobs, stamp_of
from vidcap.media.audit import audit
from vidcap.media.images import fit
from vidcap.media.jobs import READY, Audit, Chunk, Done, Failed, FileJob, Form, Job, Recognition, send
from vidcap.media.pyav.contents import read_word_tracks
from vidcap.media.pyav.fingerprint import fingerprint
from vidcap.media.pyav.sound import SoundReader
from vidcap.media.sampling import Frame, mark_fresh
from vidcap.media.video import sample_video

T = TypeVar("T")
_BEAT_SECONDS = 0.25
_CHANGED = "it changed while vidcap was at work on it. Run the command again."


class _Worker:
    def __init__(self, parent: IO[bytes]) -> None:
        self._parent = parent
        self._last_beat = 0.0
        self._sending = threading.Lock()  # a task may beat from a thread of its own

    def answer(self, job: FileJob | Recognition) -> None:
        last: Done | Failed | VidcapError
        try:
            last = self._run(job) if isinstance(job, FileJob) else fingerprint(job.video, job.openings, self._beat)
        except VideoError as error:
            last = Failed(str(error))
        except VidcapError as error:  # not this video's fault (a full disk, say): the parent stops
            last = error
        except Exception as error:
            last = Failed(f"it could not be decoded ({type(error).__name__}: {error}).")
        self._tell(last)

    def _run(self, job: FileJob) -> Done:
        if isinstance(job, Audit):
            return audit(job, self._beat)
        if isinstance(job, Job):
            return self._sample(job)
        if isinstance(job, jobs.Task):
            return self._do(job)
        if isinstance(job, jobs.Listening):
            reader = SoundReader(job.video, job.index, job.rate, self._beat)
            for block in _while_unchanged(reader.blocks(), job.video, _checked_stamp(job)):
                self._tell(jobs.Sound([reader.seconds], [False], [], [], block))
            return jobs.Listened("pyav", reader.seconds, tuple(reader.damaged))
        _checked_stamp(job)
        return jobs.Tracks("pyav", parts=() if job.video.is_dir() else tuple(read_word_tracks(job.video, self._beat)))

    def _sample(self, job: Job) -> Done:
        if job.form and frame_cache.is_sound(job.cached_frames, self._beat):
            sampled = frame_cache.read(job.cached_frames)
        else:
            stamp = _checked_stamp(job)
            sampled = sample_video(job.video, job.sampling, job.decoder, self._beat)
            sampled = sampled._replace(frames=_while_unchanged(sampled.frames, job.video, stamp))
        frames = self._beating(sampled.frames)
        if job.form is None:
            frame_cache.write(job.cached_frames, sampled._replace(frames=frames))
        else:
            self._send(frames, job.form)
        return Done(sampled.decoder, sampled.seconds)

    def _do(self, task: jobs.Task) -> Done:
        stamp = _checked_stamp(task)
        for reached in task.work(task.video, self._beat):
            if stamp_of(task.video) != stamp:
                raise VideoError(_CHANGED)
            self._tell(Chunk([reached], [False], [], []))
        return Done("")

    def _send(self, frames: Iterator[Frame], form: Form) -> None:
        forms = form.preprocessing, *form.also
        fitted = (
            (frame.time, [fit(frame.rgb, each) for each in forms] if fresh else [])
            for frame, fresh in mark_fresh(frames, form.reuse)
        )
        while chunk := dict(islice(fitted, form.chunk_size)):
            sent = [each for each in chunk.values() if each]
            fresh = [bool(each) for each in chunk.values()]
            self._tell(Chunk(list(chunk), fresh, [each[0] for each in sent], [(*each[1:],) for each in sent]))

    def _beating(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        for frame in frames:
            self._beat()
            yield frame

    def _beat(self) -> None:
        if time.monotonic() - self._last_beat > _BEAT_SECONDS:
            self._tell(None)
            self._last_beat = time.monotonic()

    def _tell(self, message: object) -> None:
        with self._sending:
            send(message, self._parent)


def _checked_stamp(job: FileJob) -> str | None:
    """The file's, if it still has the bytes that are meant."""
    stamp = stamp_of(job.video)
    if stamp and stamp != job.stamp and digest_of(job.video) != job.digest:
        raise VideoError(_CHANGED)
    return stamp


def _while_unchanged(pieces: Iterator[T], video: Path, stamp: str | None) -> Iterator[T]:
    """Nothing is stored until the pieces have run out, so one check at the end is enough."""
    yield from pieces
    if stamp_of(video) != stamp:
        raise VideoError(_CHANGED)


def _take_jobs(waiting: queue.SimpleQueue[FileJob | Recognition]) -> None:
    """Standard input closes when the parent dies, however it dies. Leave then, even if a decoder is stuck."""
    try:
        while True:
            waiting.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing that a decoder prints comes between the messages
    parent.write(READY)
    waiting = queue.SimpleQueue[FileJob | Recognition]()
    threading.Thread(target=_take_jobs, args=[waiting], daemon=True).start()
    worker = _Worker(parent)
    while True:
        worker.answer(waiting.get())


if __name__ == "__main__":
    main()
