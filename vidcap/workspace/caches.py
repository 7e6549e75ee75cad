"""Every kind of file that vidcap can make again. `status` and `clean` know a cache only from this list."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from vidcap.workspace.workdir import Workdir

PRETRAINED = "pretrained-"  # starts the name of such a model's folders
_DIGEST, _KEY = "[0-9a-f]{32}", "[0-9a-f]{16}"


@dataclass(frozen=True)
class Cache:
    name: str  # of its folder, in Workdir
    noun: str  # what one file holds
    files: str  # a pattern for the names that vidcap gives them; nothing else is counted or removed
    # What a file is of, and so when it is stale: the video that it is named for, that video unless a run or a
    # correction needs it, or the model that its grandparent is named for. With None, it is never stale.
    of: Literal["video", "training video", "model"] | None

    def entries(self, workdir: Workdir) -> list[Path]:
        return named(getattr(workdir, self.name), self.files)


CACHES = (
    Cache("frames", "clip", rf"{_DIGEST}\.zip", "video"),
    Cache("features", "clip", rf"{_DIGEST}\.h5", "training video"),
    Cache("backbones", "export", rf"{_KEY}\.onnx", None),
    Cache("captions", "caption", rf"{_KEY}\.json", "model"),
    Cache("index", "file", rf"{_DIGEST}\.safetensors", "model"),
    Cache("stills", "file", rf"{_DIGEST}\.zip", "video"),
    Cache("speech", "recording", rf"{_KEY}\.npz", None),
    Cache("described", "file", rf"{_DIGEST}\.(mp4|json)", "video"),
    Cache("scores", "evaluation", rf"{_KEY}\.json", None),
    Cache("complements", "data set", rf"{_KEY}\.json", None),
)


def leftovers(workdir: Workdir) -> list[Path]:
    """The temporary files of writes that were interrupted, or are going on. The demo's folder is its own."""
    return [path for path in named(workdir.root, rf"\.{_DIGEST}\.part") if not path.is_relative_to(workdir.demo)]


def named(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if re.fullmatch(pattern, path.name) and path.is_file())
