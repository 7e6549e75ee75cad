"""Caption with a pretrained vision-language model (VLM), which needs no training."""

import queue
import threading
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from vidcap.configs.options import Prompting
from vidcap.configs.recipe import Preprocessing, Sampling
from vidcap.console import progress
from vidcap.data.examples import Example
from vidcap.errors import VidcapError, VideoError
from vidcap.extractors.keyframes import keyframes, light_of, without_bars
from vidcap.files import key_of
from vidcap.media.images import fit
from vidcap.media.sampling import thin
from vidcap.pipeline.captioning import FORMAT, Describer, Said, beam_width
from vidcap.pipeline.decoding import announce
from vidcap.pipeline.footage import Footage, Seen, frames_of
from vidcap.pretrained.vlm.chat import View
from vidcap.text.english import BLANK
from vidcap.workspace import Workdir

_METHOD = 3  # as FORMAT, but for VLMs alone
_FORM = Preprocessing((768, 768), 1.0, "within", "bicubic", (0, 0, 0), (1, 1, 1))  # the model does the rest
_MOST_FAILURES = 8  # in a row; then the fault is the model's or its server's, and not the clips'
T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Shown:
    """All that a model is given of one clip."""

    view: View
    light: str | None = None  # as measured: "dim" or "bright"
    camera: str | None = None  # a sentence, also measured
    earlier: str = ""  # the line before, in a film


class VlmDescriber(Describer):
    """What a local VLM shares with a remote one."""

    costly = True
    _in_flight: int  # how many clips it is asked about at once

    def __init__(self, name: str, how: Prompting, workdir: Workdir) -> None:
        self.name, self._how, self._workdir = name, how, workdir

    @abstractmethod
    def _answer(self, shown: Shown, beam: int, each: int) -> list[str]:
        """Up to `each` captions of one clip, the best first. Raises VideoError if only this clip is at fault."""

    @property
    def forms(self) -> tuple[Preprocessing, ...]:
        return (_FORM,)

    def settings(self, beam: int | None) -> str:
        return self._settings(beam, _METHOD)

    def _settings(self, beam: int | None, method: int) -> str:
        return key_of(self._how.instruction, self._how, beam_width(beam) or 1, FORMAT, method)

    def describe(
        self, examples: list[Example], beam: int | None, failed: dict[Path, str]
    ) -> Iterator[tuple[Example, Said]]:
        for example, (caption,), seconds in self.generate(examples, failed, beam or 1):
            yield example, Said(caption, seconds)

    def describe_footage(self, footage: Footage, beam: int | None, earlier: str = "") -> str:
        numbers = footage.sampled(Sampling(max_frames=self._how.decoded))
        sampled = Footage(footage.times[numbers], [footage.frames[number] for number in numbers])
        return self._captions(sampled, beam or 1, 1, earlier)[0]

    def generate(
        self, examples: list[Example], failed: dict[Path, str], beam: int = 1, each: int = 1
    ) -> Iterator[tuple[Example, list[str], float]]:
        """Each clip, as it is done, with up to `each` captions and its length."""
        failures, counted, failed_before = 0, 0, len(failed)

        def ask(clip: Seen) -> list[str]:
            nonlocal failures
            try:
                captions, failures = self._captions(clip[1], beam, each), 0
                if not captions[0]:
                    raise VideoError(f"{self.name} said nothing. Try another `--prompt`.")
                return captions
            except VideoError as error:
                failed.update(announce({Path(clip[0].path): str(error)}))
                if (failures := failures + 1) >= _MOST_FAILURES:
                    raise VidcapError(
                        f"{self.name}: {failures} clips failed in a row. Finished ones are kept."
                    ) from None
                return []

        with (
            closing(frames_of(examples, _FORM, self._how.decoded, self._workdir, failed)) as seen,
            closing(_in_parallel(ask, self._once_warm(seen), self._in_flight)) as answers,
            progress("Captioning", len(examples), "clips") as advance,
        ):
            for (example, _, seconds), captions in answers:
                if captions:
                    yield example, captions, seconds
                advance(bool(captions) + (lost := len(failed) - failed_before) - counted)
                counted = lost

    def _once_warm(self, seen: Iterator[Seen]) -> Iterator[Seen]:
        """Load the model while the first clip is decoded. The clock starts after that, so the time left is true."""
        with ThreadPoolExecutor(1) as thread:
            first = thread.submit(list, islice(seen, 1))
            self.warm_up()
        return chain(first.result(), seen)

    def _captions(self, footage: Footage, beam: int, each: int, earlier: str = "") -> list[str]:
        how, frames = self._how, without_bars([forms[0] for forms in footage.frames])
        candidates = thin(len(frames), how.candidates).tolist()
        if not (chosen := [candidates[at] for at in keyframes([frames[at] for at in candidates], how.shown)]):
            middle = frames[len(frames) // 2]
            return self._answer(Shown(View([middle])), beam, each) if self._can_tell(middle) else [BLANK]
        view = _view(frames, footage.times, chosen)
        if not how.measures:
            return self._answer(Shown(view, earlier=earlier), beam, each)
        camera = _camera(frames, footage.times)
        captions = self._answer(Shown(view, light_of(view.frames), camera), beam, each)
        return [f"{caption} {camera}" if caption and camera else caption for caption in captions]

    def _can_tell(self, blank: np.ndarray) -> bool:
        """Whether to ask about a blank frame. A small model makes up a scene, but a user's question gets its answer."""
        return self._how.prompt is not None


def _view(frames: list[np.ndarray], times: np.ndarray, chosen: list[int]) -> View:
    """The frames are evenly spread, so the clip reaches half a step past the first and the last."""
    step = float(np.ptp(times)) / max(1, len(times) - 1)
    own = np.round(times[chosen] - times[0] + step / 2, 3)
    return View([frames[number] for number in chosen], own.tolist(), round(step * len(times), 3))


def _camera(frames: list[np.ndarray], times: np.ndarray) -> str | None:
    from vidcap.extractors.camera import FORM, camera_movement  # slow to import

    return camera_movement([fit(frame, FORM) for frame in frames], times.tolist())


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
