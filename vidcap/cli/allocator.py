"""Process-wide memory settings. The command line makes them; the Python API leaves its host alone."""

import atexit
import ctypes
import gc
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, only to fault it in again for the next batch."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 256 << 20)


def collect_seldom() -> None:
    """Importing torch and timm makes a million objects, which Python would search for cycles again and again."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # and once more on the way out
