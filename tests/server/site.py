"""A running server and the mock of its model."""

import threading
import time
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import httpx

from tests.support import noise_video
from tests.support.chat_server import ChatServer
from vidcap.files import file_digest
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue, Clip

SAID = "A fox runs.", "A tractor ploughs.", "A whale dives."
_seeds = count()


def new_video(name, seconds=1):
    """Unlike any other, so nothing is known of it."""
    return noise_video(Path(name).absolute(), next(_seeds), seconds)


@dataclass
class Site:
    client: httpx.Client
    work: Path
    model: ChatServer
    answers: threading.Semaphore = field(default_factory=threading.Semaphore)

    @property
    def address(self):
        return str(self.client.base_url)

    def add(self, name, seconds=1, segments=None):
        """A file of the user's own joins the library. Returns its digest. With `segments`, it is described too."""
        return self.add_file(new_video(name, seconds), segments)

    def add_file(self, path, segments=None):
        path = path.absolute()
        Catalogue(Workdir(self.work)).add_captioned([Clip(path.stem, path, digest := file_digest(path))], None)
        if segments:
            self.client.get(f"api/videos/{digest}", params={"segments": segments, "keep": True}).raise_for_status()
        return digest

    def wait_for(self, video, **wanted):
        """A job on that video, once it has these values."""
        for _ in range(1200):
            for job in (jobs := self.client.get("api/jobs").json()):
                if job | wanted | {"video": video} == job:
                    return job
            time.sleep(0.1)
        raise TimeoutError(jobs)

    def until(self, **wanted):
        """The library's overview, once it has these values."""
        for _ in range(1200):
            if (overview := self.client.get("api/library").json()) | wanted == overview:
                return overview
            time.sleep(0.1)
        raise TimeoutError(overview)

    def hold(self, after=0):
        """The model gives so many more answers, and then waits for `answers`."""
        answers = self.answers = threading.Semaphore(after)
        self.model.answer = lambda number, request: answers.acquire() and None

    def release(self):
        self.model.answer = lambda number, request: None
        self.answers.release(100)
