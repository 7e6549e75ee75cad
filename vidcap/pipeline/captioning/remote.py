"""Caption with a VLM on the user's own server, or a hosted one."""

import logging
import queue
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from vidcap.configs.prompting import Prompting
from vidcap.errors import UsageError, VidcapError, VideoError
from vidcap.files import key_of
from vidcap.media.images import to_jpeg
from vidcap.pipeline.captioning.footage import Seen
from vidcap.pipeline.captioning.vlm import Answers, VlmDescriber
from vidcap.pipeline.decoding import announce
from vidcap.workspace.caches import PRETRAINED
from vidcap.workspace.workdir import Workdir

if TYPE_CHECKING:
    from vidcap.pretrained.remote_vlm import RemoteVlm

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")
_IN_FLIGHT = 4
_MOST_FAILURES = 8  # in a row; then the fault is the server's, and not the clips'


class RemoteDescriber(VlmDescriber):
    def __init__(self, name: str, url: str, how: Prompting, workdir: Workdir) -> None:
        super().__init__(name, how, workdir)
        self._url = url

    @property
    def weights(self) -> str:
        return PRETRAINED + key_of(self._url, self.name)

    def settings(self, beam: int | None) -> str:
        if beam not in (None, 1):
            raise UsageError("`--beam` cannot be sent to a server.")
        return super().settings(beam)

    def warm_up(self) -> None:
        _ = self._vlm

    @cached_property
    def _vlm(self) -> "RemoteVlm":
        if not find_spec("openai"):
            raise VidcapError("`--server` needs the openai client. Install vidcap with its `remote` extra.")
        from vidcap.pretrained.remote_vlm import RemoteVlm  # slow to import

        log.info("Sending frames to %s at %s.", self.name, self._url)
        return RemoteVlm(self._url, self.name)

    def _answer(self, frames: list[np.ndarray], beam: int, each: int) -> list[str]:
        return self._vlm(list(map(to_jpeg, frames)), self._how, each)

    def _answers(self, seen: Iterator[Seen], beam: int, each: int, failed: dict[Path, str]) -> Answers:
        failures = 0

        def ask(clip: Seen) -> list[str]:
            nonlocal failures
            try:
                captions, failures = self._answer(clip[1], beam, each), 0
                return captions
            except VideoError as error:
                failed.update(announce({Path(clip[0].path): str(error)}))
                if (failures := failures + 1) >= _MOST_FAILURES:
                    raise VidcapError(
                        f"{self._url}: {failures} clips failed in a row. Finished ones are kept."
                    ) from None
                return []

        self.warm_up()
        with closing(_in_parallel(ask, seen, _IN_FLIGHT)) as answers:
            yield from ((clip, captions) for clip, captions in answers if captions)


def _in_parallel(work: Callable[[T], R], items: Iterator[T], threads: int) -> Generator[tuple[T, R], None, None]:
    """Each result the moment that it is ready, and any error only after all that were under way.

    The threads take the items themselves, so a result that was paid for never waits for the next clip's decoding.
    """
    results: queue.SimpleQueue[tuple[T, R] | None] = queue.SimpleQueue()
    taking, stopping, errors = threading.Lock(), threading.Event(), []

    def take() -> T | None:
        with taking:
            return None if stopping.is_set() else next(items, None)

    def run() -> None:
        try:
            while (item := take()) is not None:
                results.put((item, work(item)))
        except Exception as error:
            errors.append(error)
            stopping.set()
        finally:
            results.put(None)

    try:
        for _ in range(threads):
            threading.Thread(target=run, daemon=True).start()
        for _ in range(threads):
            yield from iter(results.get, None)
    finally:
        with taking:  # so that the caller can close `items`
            stopping.set()
    for error in errors:
        raise error
