"""The videos that requests may name. Other commands may add to them, and users may move them, while the server runs."""

from functools import lru_cache
from pathlib import Path

from vidcap.pipeline.captioning.footage import length_of
from vidcap.workspace.catalogue import Catalogue, Entry
from vidcap.workspace.workdir import Workdir


class Unknown(Exception):
    """Something that was asked for is not there."""


class Library:
    def __init__(self, workdir: Workdir) -> None:
        self._catalogue = Catalogue(workdir)
        self._listed: tuple[object, dict[str, Entry]] = None, {}
        self._missed: frozenset[Path] = frozenset()  # files that were asked for and gone, and may come back
        self.length = lru_cache(maxsize=1024)(lambda clip: length_of(clip, workdir))

    def videos(self) -> dict[str, Entry]:
        """By digest. It is the same object for as long as nothing changes."""
        state = self._catalogue.revision(), {path for path in self._missed if not path.exists()}
        if state != self._listed[0]:
            self._listed = state, {video.clip.digest: video for video in self._catalogue.library()}
        return self._listed[1]

    def video(self, key: str) -> Entry:
        """A request names a digest and never a path, so nothing outside the library can be reached."""
        if found := key and self._catalogue.library(key):
            return found[-1]
        if gone := [path for path in self._catalogue.paths_of(key) if not path.exists()]:
            self._missed |= set(gone)
            raise Unknown(
                f"{gone[0]} was moved or deleted. Put it back, or run `vidcap index` on its new place: its "
                "descriptions and corrections are kept."
            )
        raise Unknown("The library has no such video. It may have been changed or removed.")
