"""Run an exported backbone with ONNX Runtime, on the CPU. Needs no torch."""

import os

# Its official builds report usage to their maker, unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

from vidcap.media.cores import usable_cores


class Exported:
    """Each core takes whole frames: that needs no meeting after every layer, as sharing one frame would."""

    batch_size = 1
    on_cpu = True

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # errors come as exceptions
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.lanes = usable_cores()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return np.concatenate([self._session.run(None, {"pixels": frame[None]})[0] for frame in pixels])
