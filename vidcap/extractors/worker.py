"""A decoding process. It loads no torch, and its parent may kill it at any moment."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from itertools import islice
from multiprocessing.connection import Connection

import numpy as np

from vidcap.errors import VidcapError, VideoError
from vidcap.extractors import frame_cache
from vidcap.extractors.images import fit
from vidcap.extractors.jobs import Chunk, Done, Failed, Job
from vidcap.extractors.sampling import Frame
from vidcap.extractors.video import sample_video

_BEAT_SECONDS = 0.25


class _Worker:
    def __init__(self, parent: Connection) -> None:
        self._parent = parent
        self._last_beat = 0.0

    def serve(self) -> None:
        while True:
            job = self._parent.recv()
            try:
                self._parent.send(Done(self._run(job)))
            except VideoError as error:
                self._parent.send(Failed(str(error)))
            except VidcapError as error:  # not this video's fault (a full disk, say): the parent stops
                self._parent.send(error)
            except Exception as error:
                self._parent.send(Failed(f"it could not be decoded ({type(error).__name__}: {error})."))

    def _run(self, job: Job) -> str:
        if job.preprocessing and frame_cache.is_sound(job.cached_frames, self._beat):
            decoder, frames = frame_cache.read(job.cached_frames)
        else:
            decoder, frames = sample_video(job.video, job.sampling, job.decoder, self._beat)
        frames = self._beating(frames)
        if job.preprocessing is None:
            frame_cache.write(job.cached_frames, decoder, frames)
            return decoder
        fitted = ((frame.time, fit(frame.rgb, job.preprocessing)) for frame in frames)
        while chunk := list(islice(fitted, job.chunk_size)):
            self._parent.send(Chunk([at for at, _ in chunk], np.stack([pixels for _, pixels in chunk])))
        return decoder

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
