"""Threads take turns to load or export a model.

transformers patches classes while it loads, and torch's ONNX exporter sets flags, both for the whole process.
"""

import threading

LOADING = threading.RLock()
