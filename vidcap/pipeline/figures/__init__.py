"""All drawing with matplotlib. Figures are built without pyplot, so no window or global state is involved."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from vidcap.errors import UsageError
from vidcap.files import replacing

_STYLE = {
    "text.parse_math": False,  # a caption with two dollar signs is not a formula
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 10,
}


@contextmanager
def figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure of that size in inches, saved when the block ends."""
    kind = path.suffix.lower().lstrip(".")
    if kind not in ("png", "svg", "pdf"):
        raise UsageError(f"{path}: a picture's name must end in .png, .svg or .pdf.")
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawing = Figure(figsize=(width, height), dpi=110, layout="constrained")
        yield drawing
        with replacing(path) as temporary:
            drawing.savefig(temporary, format=kind)
