"""Run a torch model's linear layers in 8 bits on the CPU, with no export.

It takes seconds less than an export would, so there is nothing to keep on disk.
"""

from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor, nn

from vidcap.extractors.llama import Int8Llama, is_plain_llama
from vidcap.extractors.quantise import quantised_from_text
from vidcap.media.cores import usable_cores
from vidcap.pretrained.onnx_session import session_of


class _Int8Linear(nn.Module):
    """Each token is rounded alone, so its result does not depend on what else is in the batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        model = quantised_from_text("y = MatMul (x, w)", {"w": linear.weight.detach().numpy().T}, ["x"], ["y"])
        self._session = session_of(model, keep_memory=False)
        self.bias = linear.bias
        self.weight = linear.weight.new_zeros(()).expand_as(linear.weight)  # models ask for its type and shape

    def forward(self, inputs: Tensor) -> Tensor:
        (rows,) = self._session.run(None, {"x": inputs.flatten(0, -2).contiguous().numpy()})
        outputs = torch.from_numpy(rows).view(*inputs.shape[:-1], -1)
        return outputs if self.bias is None else outputs.add_(self.bias)


def to_int8(model: nn.Module) -> None:
    """In place. Subclasses of Linear are left alone, as their owners may read their weights."""
    llamas = {name: part for name, part in model.named_modules() if is_plain_llama(part)}
    inside = tuple(f"{name}." for name in llamas)
    linears = {
        name: part for name, part in model.named_modules() if type(part) is nn.Linear and not name.startswith(inside)
    }
    with ThreadPoolExecutor(usable_cores()) as threads:
        made: dict[str, Future[nn.Module]] = {name: threads.submit(Int8Llama, part) for name, part in llamas.items()}
        made |= {name: threads.submit(_Int8Linear, part) for name, part in linears.items()}
    for name, future in made.items():
        model.set_submodule(name, future.result())
