"""The working folder: where each stage keeps its output."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vidcap.configs.recipe import Sampling
from vidcap.files import PathLike, key_of
from vidcap.media import frame_cache


@dataclass(frozen=True)
class Workdir:
    root: Path

    @classmethod
    def at(cls, path: PathLike | None) -> "Workdir":
        return cls(Path(path or os.environ.get("VIDCAP_WORKDIR") or "vidcap-work").expanduser().absolute())

    @property
    def catalogue(self) -> Path:
        return self.root / "catalogue.sqlite"

    @property
    def frames(self) -> Path:
        return self.root / "frames"

    @property
    def features(self) -> Path:
        return self.root / "features"

    @property
    def backbones(self) -> Path:
        return self.root / "backbones"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def captions(self) -> Path:
        return self.root / "captions"

    @property
    def scores(self) -> Path:
        return self.root / "scores"

    @property
    def complements(self) -> Path:
        return self.root / "complements"

    @property
    def index(self) -> Path:
        return self.root / "index"

    @property
    def stills(self) -> Path:
        return self.root / "stills"

    @property
    def speech(self) -> Path:
        return self.root / "speech"

    @property
    def described(self) -> Path:
        return self.root / "described"

    @property
    def uploads(self) -> Path:
        return self.root / "uploads"

    @property
    def corrections(self) -> Path:
        return self.root / "feedback" / "corrections.jsonl"

    @property
    def ratings(self) -> Path:
        return self.root / "feedback" / "ratings.jsonl"

    @property
    def plots(self) -> Path:
        return self.root / "plots"

    @property
    def demo(self) -> Path:
        return self.root / "demo"

    def stored_path(self, path: PathLike) -> str:
        """Relative if it is inside this folder, so that the folder can be moved, and otherwise absolute."""
        return os.path.abspath(path).removeprefix(self._prefix)  # noqa: PTH100 (links keep their own names)

    def full_path(self, stored: str) -> Path:
        return Path(self._prefix, stored)

    @cached_property
    def _prefix(self) -> str:
        return os.path.abspath(self.root) + os.sep  # noqa: PTH100

    def cached_frames(self, digest: str, sampling: Sampling) -> Path:
        return self.frames / key_of(sampling, frame_cache.FORMAT) / f"{digest}.zip"


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB" if size >= 1e5 else f"{size / 1e3:.1f} kB"
