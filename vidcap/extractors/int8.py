"""Run a torch model's linear layers in 8 bits on the CPU, with no export.

This suits a model that generates, as its cache and its loop stay with transformers.
"""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn

from vidcap.extractors.exported import session_of
from vidcap.extractors.quantise import GROUP, quantised_product
from vidcap.media.cores import usable_cores


class _Int8Linear(nn.Module):
    """Each token is rounded alone, so its result does not depend on what else is in the batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._session = session_of(quantised_product(linear.weight.detach().numpy().T), keep_memory=False)
        self.bias = linear.bias
        self.weight = linear.weight.new_zeros(()).expand_as(linear.weight)  # models ask for its type and shape

    def forward(self, inputs: Tensor) -> Tensor:
        (rows,) = self._session.run(None, {"x": inputs.flatten(0, -2).contiguous().numpy()})
        outputs = torch.from_numpy(rows).view(*inputs.shape[:-1], -1)
        return outputs if self.bias is None else outputs.add_(self.bias)


def to_int8(model: nn.Module) -> None:
    """In place. Subclasses of Linear are left alone, as their owners may read their weights."""
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if type(layer) is nn.Linear and layer.in_features % GROUP == 0
    }
    with ThreadPoolExecutor(usable_cores()) as threads:
        for name, rounded in zip(layers, threads.map(_Int8Linear, layers.values()), strict=True):
            model.set_submodule(name, rounded)
