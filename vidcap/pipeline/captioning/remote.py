"""Caption with a VLM on the user's own server, or a hosted one."""

import logging
import threading
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from vidcap.configs.options import Prompting
from vidcap.errors import UsageError, VidcapError
from vidcap.files import key_of, read_cached, write_record
from vidcap.pipeline.captioning.vlm import Shown, VlmDescriber
from vidcap.text.answers import without_camera
from vidcap.workspace import PRETRAINED, Workdir

log = logging.getLogger(__name__)
FORMAT = 1
_METHOD = 2  # of asking a server, and of finding the caption in its answer
_BLACK = 16


@dataclass(frozen=True)
class _Reports:
    """What a server first said of the model behind a name, and what it now says otherwise, by where it said so.

    Only a change tells two models apart, since a server may be down, or may list a model only once it is loaded.
    """

    first: dict[str, str] = field(default_factory=dict)
    changed: dict[str, str] = field(default_factory=dict)

    def latest(self, place: str) -> str | None:
        return (self.first | self.changed).get(place)

    def having(self, place: str, report: str) -> "_Reports":
        first = {place: report} | self.first
        return _Reports(first, {at: now for at, now in (self.changed | {place: report}).items() if now != first[at]})


class RemoteDescriber(VlmDescriber):
    _in_flight = 4

    def __init__(self, name: str, url: str, how: Prompting, workdir: Workdir) -> None:
        super().__init__(name, how, workdir)
        if not find_spec("openai"):
            raise VidcapError("`--server` needs the openai client. Install vidcap with its `remote` extra.")
        from vidcap.pretrained.vlm.remote import RemoteVlm  # slow to import

        self._url, self._announced, self._noting = url, False, threading.Lock()
        self._vlm = RemoteVlm(url, name, lambda model: self._note("answer", model))
        self._reports = read_cached(self._record, _Reports, FORMAT) or _Reports()
        if listed := self._vlm.identity(self._reports.latest("list")):
            self._note("list", listed)

    @property
    def weights(self) -> str:
        """It changes as soon as an answer shows that another model has taken the name."""
        changed = self._reports.changed
        return PRETRAINED + key_of(self._url, self.name, *([changed] if changed else []))

    @property
    def _record(self) -> Path:
        return self._workdir.captions / f"{PRETRAINED}{key_of(self._url, self.name)}" / "server.json"

    def _note(self, place: str, report: str) -> None:
        with self._noting:
            if (before := self._reports.latest(place)) == report:
                return
            if before:
                log.info("%s now has another model named %s, whose captions are kept apart.", self._url, self.name)
            self._reports = self._reports.having(place, report)
            write_record(self._record, self._reports, FORMAT)

    def settings(self, beam: int | None) -> str:
        if beam not in (None, 1):
            raise UsageError("`--beam` cannot be sent to a server.")
        return key_of(super().settings(beam), _METHOD)

    def warm_up(self) -> None:
        if not self._announced:
            self._announced = True
            log.info("Sending frames to %s at %s.", self.name, self._url)

    def _answer(self, shown: Shown, beam: int, each: int) -> list[str]:
        self.warm_up()
        captions = self._vlm(shown.view, self._how, _facts(shown), each)
        if not self._how.measures:
            return captions
        return [without_camera(caption, self._how.sentences - bool(shown.camera)) for caption in captions]

    def _can_tell(self, blank: np.ndarray) -> bool:
        """A large model names a plain colour truly."""
        return super()._can_tell(blank) or bool(blank.max() > _BLACK)


def _facts(shown: Shown) -> str:
    """What a server is told beside the frames."""
    facts = [shown.light and f"The light is {shown.light}.", shown.camera]
    measured = " ".join(filter(None, facts))
    return " ".join(
        [f"This was measured: {measured}"] * bool(measured)
        + [f"The shot before was described as: {shown.earlier} Say what is new."] * bool(shown.earlier)
    )
