"""Run an exported backbone with ONNX Runtime, on the CPU. Needs no torch."""

import os

# Its official builds report usage to their maker, unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

from vidcap.media.cores import usable_cores


def session_of(model: bytes, keep_memory: bool = True) -> onnxruntime.InferenceSession:
    """It runs on the thread that calls it. With `keep_memory`, it holds on to its working memory between calls."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = keep_memory
    options.log_severity_level = 4  # errors come as exceptions
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Exported:
    """Each core takes whole frames: that needs no meeting after every layer, as sharing one frame would."""

    batch_size = 1
    on_cpu = True

    def __init__(self, model: bytes) -> None:
        self._session = session_of(model)
        self.lanes = usable_cores()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return np.concatenate([self._session.run(None, {"pixels": frame[None]})[0] for frame in pixels])
