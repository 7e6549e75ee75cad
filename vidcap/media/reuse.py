"""Tell which frames are too like an earlier one to be worth computing."""

from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

from vidcap.media.sampling import Frame

_SKETCH = (16, 16)  # so coarse that grain and small movements do not count
_LONGEST_HOLD = 2.0  # seconds: dark or plain footage can change its subject with little change in levels


def mark_fresh(frames: Iterable[Frame], tolerance: float) -> Iterator[tuple[Frame, bool]]:
    """A frame is fresh if its levels differ from the last fresh frame's by more than `tolerance`, on average."""
    held, since = None, 0.0
    for frame in frames:
        fresh = True
        if tolerance:
            sketch = np.asarray(Image.fromarray(frame.rgb).resize(_SKETCH, Image.Resampling.BOX), np.int16)
            stale = frame.time - since > _LONGEST_HOLD - 1e-6
            if fresh := bool(held is None or stale or np.abs(sketch - held).mean() > tolerance):
                held, since = sketch, frame.time
        yield frame, fresh
