"""Load a small ONNX model, on the CPU."""

import os

# Its official builds report usage to their maker, unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from pathlib import Path

import onnxruntime


def open_session(model: Path) -> onnxruntime.InferenceSession:
    """Each call runs on the caller's thread alone."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # these grow with each new length of input
    options.log_severity_level = 4  # errors come as exceptions
    return onnxruntime.InferenceSession(model.read_bytes(), options, ["CPUExecutionProvider"])
