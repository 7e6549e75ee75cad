"""What batching needs from anything that runs a backbone."""

from typing import Protocol

import numpy as np


class Runtime(Protocol):
    batch_size: int
    lanes: int  # how many batches can usefully run at once, each from a thread of its own
    on_cpu: bool

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """(frames, height, width, 3) uint8 -> (frames, width of the features) float32."""
