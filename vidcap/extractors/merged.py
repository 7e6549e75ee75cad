"""Run a VLM's vision tower on the CPU in 8 bits, with alike patches merged. No export can follow that merging."""

import numpy as np
import torch

from vidcap.extractors.int8 import to_int8
from vidcap.extractors.lanes import Lanes
from vidcap.extractors.network import Network
from vidcap.media.cores import usable_cores


class Merged:
    batch_size, on_cpu = 1, True

    def __init__(self, network: Network) -> None:
        to_int8(network)
        network.body.merge_tokens()  # type: ignore[operator]
        self.lanes, self._network = usable_cores(), network
        self._threads = Lanes(self.lanes)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self._threads.map(self._forward, [pixels])[0]

    @torch.inference_mode()
    def _forward(self, pixels: np.ndarray) -> np.ndarray:
        return self._network(torch.from_numpy(pixels)).numpy()
