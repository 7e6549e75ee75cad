"""A decoding process. It loads no torch, and its parent may kill it at any moment."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from itertools import islice
from multiprocessing.connection import Connection

from vidcap.errors import VidcapError, VideoError
from vidcap.media import frame_cache
from vidcap.media.images import fit
from vidcap.media.jobs import Chunk, Done, Failed, Form, Job
from vidcap.media.reuse import mark_fresh
from vidcap.media.sampling import Frame
from vidcap.media.video import sample_video

_BEAT_SECONDS = 0.25


class _Worker:
    def __init__(self, parent: Connection) -> None:
        self._parent = parent
        self._last_beat = 0.0

    def serve(self) -> None:
        while True:
            job = self._parent.recv()
            try:
                self._parent.send(self._run(job))
            except VideoError as error:
                self._parent.send(Failed(str(error)))
            except VidcapError as error:  # not this video's fault (a full disk, say): the parent stops
                self._parent.send(error)
            except Exception as error:
                self._parent.send(Failed(f"it could not be decoded ({type(error).__name__}: {error})."))

    def _run(self, job: Job) -> Done:
        if job.form and frame_cache.is_sound(job.cached_frames, self._beat):
            sampled = frame_cache.read(job.cached_frames)
        else:
            sampled = sample_video(job.video, job.sampling, job.decoder, self._beat)
        frames = self._beating(sampled.frames)
        if job.form is None:
            frame_cache.write(job.cached_frames, sampled._replace(frames=frames))
        else:
            self._send(frames, job.form)
        return Done(sampled.decoder, sampled.seconds)

    def _send(self, frames: Iterator[Frame], form: Form) -> None:
        forms = form.preprocessing, *form.also
        fitted = (
            (frame.time, [fit(frame.rgb, each) for each in forms] if fresh else [])
            for frame, fresh in mark_fresh(frames, form.reuse)
        )
        while chunk := dict(islice(fitted, form.chunk_size)):
            sent = [each for each in chunk.values() if each]
            fresh = [bool(each) for each in chunk.values()]
            self._parent.send(Chunk(list(chunk), fresh, [each[0] for each in sent], [(*each[1:],) for each in sent]))

    def _beating(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        for frame in frames:
            self._beat()
            yield frame

    def _beat(self) -> None:
        if time.monotonic() - self._last_beat > _BEAT_SECONDS:
            self._parent.send(None)
            self._last_beat = time.monotonic()


def _exit_with_parent() -> None:
    """Standard input closes when the parent dies, however it dies. Leave even if a decoder is stuck."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _Worker(Connection(int(sys.argv[1]))).serve()
