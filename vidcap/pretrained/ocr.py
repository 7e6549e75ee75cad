"""Find and read lines of text in a picture, with the PP-OCR models that RapidOCR ships. All use of RapidOCR."""

import re
from typing import Any

import numpy as np

import vidcap.runtime.session  # noqa: F401 (it turns ONNX Runtime's telemetry off, before RapidOCR loads that)

_DETECTED_AT = 640  # pixels of the longer side. The lines are then read from the picture as it is
# The model has Greek letters only as symbols. It misspells a Greek word, and is sure of it.
_GREEK_WORD = re.compile(r"(?=[a-z]{0,2}[\u0370-\u03ff])[a-z\u0370-\u03ff]{3}", re.IGNORECASE)


class Ocr:
    """For one thread. Pictures are (height, width, 3) uint8 RGB, and a box is four corners, clockwise from top left."""

    def __init__(self, threads: int) -> None:
        from rapidocr import RapidOCR  # slow to import

        settings: dict[str, Any] = {
            "Global.log_level": "critical",  # it warns of every picture that has no text
            "Global.use_cls": False,  # nothing in a video is upside down
            "Global.use_preprocess_img": False,
            "Global.use_vertical_padding": False,
            "Det.limit_type": "max",
            "Det.limit_side_len": _DETECTED_AT,
            "Rec.rec_img_shape": [3, 48, 96],  # the least width, to which a short word is padded
            "EngineConfig.onnxruntime.intra_op_num_threads": threads,
            "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
        }
        self._engine: Any = RapidOCR(params=settings)

    def find(self, rgb: np.ndarray) -> list[np.ndarray]:
        """Each line's box, as (4, 2) pixels across and down."""
        if min(rgb.shape[:2]) * _DETECTED_AT < 32 * max(*rgb.shape[:2], _DETECTED_AT):  # the detector's least side
            return []
        boxes = self._engine(_bgr(rgb), use_det=True, use_rec=False).boxes
        return [] if boxes is None else list(np.asarray(boxes, np.float32))

    def read(self, rgb: np.ndarray, box: np.ndarray) -> tuple[str, float]:
        """A line's text, and how sure that is, from 0 to 1."""
        from rapidocr.utils.process_img import get_rotate_crop_image

        found = self._engine(_bgr(get_rotate_crop_image(rgb, box.copy())), use_det=False, use_rec=True)
        if not found.txts or _GREEK_WORD.search(found.txts[0]):
            return "", 0.0
        return found.txts[0].strip(), float(found.scores[0])


def _bgr(rgb: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rgb[..., ::-1])
