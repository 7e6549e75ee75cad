"""Have Whisper hear many files, with every core at work on a batch of windows of its own."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import lru_cache
from typing import NamedTuple, TypeVar

from vidcap.cores import usable_cores
from vidcap.errors import VideoError
from vidcap.pipeline.decoding import File
from vidcap.pipeline.hearing.recording import Recording
from vidcap.pipeline.hearing.tracks import SoundTrack
from vidcap.pretrained.whisper import Heard, Whisper
from vidcap.workspace import Workdir

T = TypeVar("T")
Result = tuple[Recording, list[Heard]] | VideoError
_MOST_LANES = 4  # batches that are heard at once. Each takes about 0.6 GB
_LIKELY = 0.5  # that a track is in the language that was asked for
_TICK = 0.25  # seconds between reports


class _Batch(NamedTuple):
    heard: Future[list[Heard]]
    of: int  # windows in its recording


class Listener:
    """For one pass over some files, each with its sound tracks."""

    def __init__(
        self, files: dict[File, list[SoundTrack]], model: str, language: str | None, device: str, workdir: Workdir
    ) -> None:
        self._files, self._model, self._language, self._device, self._workdir = files, model, language, device, workdir
        self._lanes = min(usable_cores(), _MOST_LANES)
        self._stopping = threading.Event()

    def results(self, report: Callable[[float], None]) -> Generator[Result, None, None]:
        """One for each file, in order. `report` often hears the share that is done, and may raise to end the work."""
        heard, done, share = list[Heard](), 0, 0.0
        with ThreadPoolExecutor(self._lanes) as threads:
            try:
                for step in _ahead(self._steps(threads), 2 * self._lanes):
                    if isinstance(step, _Batch):
                        while wait([step.heard], _TICK).not_done:
                            report((done + share) / len(self._files))
                        heard += step.heard.result()
                        share = len(heard) / step.of
                    else:
                        yield (step, heard) if isinstance(step, Recording) else step
                        heard, done, share = [], done + 1, 0
                    report((done + share) / len(self._files))
            finally:
                self._stopping.set()

    def _steps(self, threads: ThreadPoolExecutor) -> Iterator[_Batch | Recording | VideoError]:
        """For each file: its batches as they are started, and then its recording, or else why it cannot be read."""
        for file, tracks in self._files.items():
            try:
                recording = self._recording(file, tracks)
                for batch in recording.batches():
                    heard = threads.submit(self._whisper(recording).transcribe, batch, self._language, self._check)
                    yield _Batch(heard, len(recording.windows))
            except VideoError as error:
                yield error
            else:
                yield recording

    def _recording(self, file: File, tracks: list[SoundTrack]) -> Recording:
        """The first track that has speech or, of several, the one that sounds most like the language asked for."""
        rated: list[tuple[float, Recording]] = []
        for track in sorted(tracks, key=lambda track: self._language not in (None, track.language)):
            recording = Recording(file, track)
            chance = 1.0 if recording.windows else -1.0
            if recording.windows and self._language and len(tracks) > 1:
                chance = self._whisper(recording).languages_of(recording.opening()).get(self._language, 0)
            if chance >= _LIKELY:
                return recording
            rated.append((chance, recording))
        return max(rated, key=lambda pair: pair[0])[1]

    def _whisper(self, recording: Recording) -> Whisper:
        """A lone short clip has one batch, which then gets all the cores."""
        lanes = self._lanes if len(self._files) > 1 else min(self._lanes, len(recording.sizes))
        whisper = _load(self._model, self._device, self._workdir, lanes)
        if self._language:
            whisper.check_language(self._language)
        return whisper

    def _check(self) -> None:
        if self._stopping.is_set():
            raise InterruptedError


@lru_cache(maxsize=1)
def _load(name: str, device: str, workdir: Workdir, lanes: int) -> Whisper:
    return Whisper(name, device, workdir.exports, lanes)


def _ahead(items: Iterable[T], most: int) -> Iterator[T]:
    """The same items, with so many more already made."""
    made = deque[T]()
    for item in items:
        made.append(item)
        if len(made) > most:
            yield made.popleft()
    yield from made
