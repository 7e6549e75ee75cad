"""Video captioning: raw video in, a sentence out.

The names in ``__all__`` are the public API, with those of ``vidcap.models`` for plug-ins. Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vidcap.errors import VidcapError

if TYPE_CHECKING:
    from vidcap.pipeline.commands.caption import load
    from vidcap.pipeline.commands.clips import clips
    from vidcap.pipeline.commands.compare import compare
    from vidcap.pipeline.commands.decode import decode
    from vidcap.pipeline.commands.evaluate import evaluate
    from vidcap.pipeline.commands.extract import extract
    from vidcap.pipeline.commands.features import features
    from vidcap.pipeline.commands.index import index
    from vidcap.pipeline.commands.label import label
    from vidcap.pipeline.commands.render import render
    from vidcap.pipeline.commands.search import search
    from vidcap.pipeline.commands.train import train
    from vidcap.pipeline.commands.transcribe import transcribe

__version__ = "0.1.0"
__all__ = [
    "VidcapError",
    "clips",
    "compare",
    "decode",
    "evaluate",
    "extract",
    "features",
    "index",
    "label",
    "load",
    "render",
    "search",
    "train",
    "transcribe",
]

# Imported on first use, so that `--help` and the decoding workers never load torch.
_HOMES = {name: name for name in __all__} | {"load": "caption"}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vidcap' has no attribute {name!r}")
    return getattr(import_module(f"vidcap.pipeline.commands.{_HOMES[name]}"), name)
