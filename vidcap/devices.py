"""Choose where torch computes."""

import torch

from vidcap.errors import UsageError, VidcapError


def choose_device(name: str) -> torch.device:
    """`auto` takes CUDA, then Apple's MPS, then the CPU."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name == "auto":
        return torch.device(next(kind for kind, number in counts.items() if number))
    kind, colon, index = name.partition(":")
    if kind not in counts or (colon and not index.isdecimal()):
        raise UsageError(f"'{name}' is not a device. Choose auto, cpu, mps, cuda or cuda:N.")
    if int(index or 0) >= counts[kind]:
        raise VidcapError(f"This machine has no device '{name}'. Use `--device auto`.")
    return torch.device(name)


def backbone_devices(name: str) -> list[torch.device]:
    """As `choose_device`, but `auto` and `cuda` take every visible GPU."""
    device = choose_device(name)
    if device.type == "cuda" and device.index is None:
        return [torch.device("cuda", number) for number in range(torch.cuda.device_count())]
    return [device]


def captioner_device(name: str) -> torch.device:
    """As `choose_device`, but `auto` passes over MPS: a captioner's work is many small steps."""
    device = choose_device(name)
    return torch.device("cpu") if name == "auto" and device.type == "mps" else device
