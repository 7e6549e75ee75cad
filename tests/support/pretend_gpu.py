"""A GPU for machines that have none. Tensors stay on the CPU, and a tag on the storage says where they would be."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_CPU = torch.device("cpu")
_MAY_MIX = {"copy_", "__setitem__", "__set__", "_has_compatible_shallow_copy_type"}
# Their second argument and second result are lengths, which stay on the CPU.
_PACKING = ("_pack_padded_sequence", "_pad_packed_sequence")


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _place(tensor):
    return getattr(tensor.untyped_storage(), "pretend_device", tensor.device)


def _real(device):
    return _CPU if device.type in ("cuda", "mps") else device


class PretendGpu(TorchFunctionMode):
    """Raises where a real one would: on mixed devices, and on `.numpy()`. `calls` are the functions that ran on it."""

    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__" and (asked := function.__self__.__name__) in ("device", "is_cuda", "is_mps", "is_cpu"):
            return _place(args[0]) if asked == "device" else asked == f"is_{_place(args[0]).type}"
        if name in ("_parse_to", "device", "pin_memory"):
            return args[0] if name == "pin_memory" else function(*args, **kwargs)
        if name in ("to", "cpu"):
            device, dtype, *_ = torch._C._nn._parse_to(*args[1:], **kwargs) if name == "to" else (_CPU, None)
            device = device or _place(args[0])
            layout = kwargs.get("memory_format", torch.preserve_format)
            moved = args[0].to(_real(device), dtype, copy=device.type != _place(args[0]).type, memory_format=layout)
            return self._put(moved, device)
        device = self._common_device(name, args, kwargs)
        if kwargs.get("device") is not None:
            device = torch.device(kwargs["device"])
            kwargs["device"] = _real(device)
        result = function(*args, **kwargs)
        if device != _CPU:
            self.calls.add(name)
            self._put(result[0] if name in _PACKING else result, device)
        return result

    def _common_device(self, name, args, kwargs):
        inputs = _tensors(args[0] if name == "__deepcopy__" else args, kwargs)  # its memo holds the whole model
        if name in (*_PACKING, "lstm", "gru"):
            if _place(lengths := args[1]) != _CPU:
                raise RuntimeError(f"{name}: lengths must be on the CPU")
            inputs = [tensor for tensor in inputs if tensor is not lengths]
        device = next((place for place in map(_place, inputs) if place != _CPU), _CPU)
        if name in _MAY_MIX or (name == "__getitem__" and _place(args[0]) == device):  # indices may be on the CPU
            return _place(args[0])
        if device != _CPU and name in ("numpy", "__array__"):
            raise TypeError(f"can't convert a tensor on {device} to numpy")
        if device != _CPU and any(tensor.dim() and _place(tensor) == _CPU for tensor in inputs):
            raise RuntimeError(f"{name}: expected all tensors on one device, and found {device} and cpu")
        return device

    def _put(self, result, device):
        for tensor in _tensors(result) if device != _real(device) else []:
            tensor.untyped_storage().pretend_device = torch.device(device.type, device.index or 0)
        return result


def plug_in(kind, monkeypatch):
    """Make torch report one GPU of that kind, cuda or mps. Returns the mode to enter."""
    calls = set()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: kind == "mps")
    monkeypatch.setattr(torch.backends.cudnn, "is_acceptable", lambda tensor: False)
    answers = {"device_count": int(kind == "cuda"), "is_bf16_supported": False, "get_device_name": "pretend GPU"}
    for name, answer in {**answers, "synchronize": None, "stream": nullcontext()}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(torch.cuda, "Stream", nullcontext)
    # A mode holds in one thread only.
    threads = partial(ThreadPoolExecutor, initializer=lambda: PretendGpu(calls).__enter__())
    monkeypatch.setattr("vidcap.extractors.ThreadPoolExecutor", threads)
    return PretendGpu(calls)
