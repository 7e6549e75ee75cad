"""Versions of source code. A release number would stay the same while someone edits a checkout."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from vidcap.files import bytes_digest

UNRECORDED = "unrecorded"  # the version that began a run from before versions were kept
_PACKAGE = Path(__file__).parents[1]
_TRAINING = ("models", "pipeline/training", "data", "text")  # the code that a run's weights depend on


def source_digest(texts: Iterable[bytes]) -> str:
    """The same in a checkout with Windows line endings."""
    return bytes_digest(b"\0".join(text.replace(b"\r\n", b"\n") for text in texts))[:12]


@cache
def training_code() -> str:
    return source_digest(path.read_bytes() for folder in _TRAINING for path in sorted((_PACKAGE / folder).glob("*.py")))
