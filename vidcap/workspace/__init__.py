"""The working folder: where each stage keeps its output, and which of that can be made again. Needs no torch."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from vidcap.configs.recipe import Sampling
from vidcap.files import PathLike, key_of
from vidcap.media import frame_cache
from vidcap.runtime.exports import Exports

PRETRAINED = "pretrained-"  # starts the name of such a model's folders
_DIGEST, _KEY = "[0-9a-f]{32}", "[0-9a-f]{16}"


class _Inside:
    """A path below a working folder's root."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __get__(self, workdir: "Workdir | None", owner: type) -> Path:
        return (workdir.root if workdir else Path()) / self._path


@dataclass(frozen=True)
class Workdir:
    root: Path

    catalogue = _Inside("catalogue.sqlite")
    backlog = _Inside("backlog.sqlite")
    frames = _Inside("frames")
    features = _Inside("features")
    backbones = _Inside("backbones")
    runs = _Inside("runs")
    captions = _Inside("captions")
    transcripts = _Inside("transcripts")
    screen_text = _Inside("screen_text")
    scores = _Inside("scores")
    complements = _Inside("complements")
    index = _Inside("index")
    stills = _Inside("stills")
    shots = _Inside("shots")
    speech = _Inside("speech")
    described = _Inside("described")
    uploads = _Inside("uploads")
    corrections = _Inside("feedback/corrections.jsonl")
    pictures = _Inside("feedback/pictures.jsonl")
    ratings = _Inside("feedback/ratings.jsonl")
    plots = _Inside("plots")
    demo = _Inside("demo")

    @classmethod
    def at(cls, path: PathLike | None) -> "Workdir":
        return cls(Path(path or os.environ.get("VIDCAP_WORKDIR") or "vidcap-work").expanduser().absolute())

    @property
    def exports(self) -> Exports:
        """Prepared models are the user's, and lie here only if the user's cache folder cannot be written."""
        return Exports(self.root / "exports")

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


@dataclass(frozen=True)
class Cache:
    name: str  # of its folder, in Workdir
    noun: str  # what one file holds
    files: str  # a pattern for the names that vidcap gives them; nothing else is counted or removed
    # What a file is of, and so when it is stale: the video that it is named for, that video unless a run or a
    # correction needs it, or the model that its grandparent is named for. With None, it is never stale.
    of: Literal["video", "training video", "model", "nothing"] | None

    def entries(self, workdir: Workdir) -> list[Path]:
        return _named(getattr(workdir, self.name), self.files)


# Every kind of file that vidcap can make again. `status` and `clean` know a cache only from this list.
CACHES = (
    Cache("frames", "clip", rf"{_DIGEST}\.zip", "video"),
    Cache("features", "clip", rf"{_DIGEST}\.h5", "training video"),
    Cache("backbones", "file", rf"{_KEY}\.(onnx|json)", "nothing"),
    Cache("captions", "caption", rf"{_KEY}\.json", "model"),
    Cache("transcripts", "video", rf"{_DIGEST}\.json", "video"),
    Cache("screen_text", "video", rf"{_DIGEST}\.json", "video"),
    Cache("index", "file", rf"{_DIGEST}\.safetensors", "model"),
    Cache("stills", "file", rf"{_DIGEST}\.zip", "video"),
    Cache("shots", "video", rf"{_DIGEST}\.npz", "video"),
    Cache("speech", "recording", rf"{_KEY}\.npz", None),
    Cache("described", "file", rf"{_DIGEST}\.(mp4|json)", "video"),
    Cache("scores", "evaluation", rf"{_KEY}\.json", None),
    Cache("complements", "data set", rf"{_KEY}\.json", None),
)


def leftovers(workdir: Workdir) -> list[Path]:
    """The temporary files of writes that were interrupted, or are going on. The demo's folder is its own."""
    return [path for path in _named(workdir.root, rf"\.{_DIGEST}\.part") if not path.is_relative_to(workdir.demo)]


def _named(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if re.fullmatch(pattern, path.name) and path.is_file())
