"""How a video is cut for timed descriptions."""

import math
from typing import Literal

from vidcap.errors import UsageError

Segments = Literal["shots"] | float  # seconds


def parse_segments(value: str | float | None) -> Segments | None:
    if value is None or value == "shots":
        return value  # type: ignore[return-value]
    try:
        if 1 <= float(value) < math.inf:
            return float(value)
    except ValueError:
        pass
    raise UsageError(f"Segments are 'shots', or a number of seconds from 1 up, not '{value}'.")
