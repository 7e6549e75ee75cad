"""Convert a frame's colours to standard-range RGB, whatever its tags and pixel format."""

from collections import defaultdict

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, VideoReformatter

from vidcap.media.pyav.hdr import is_hdr, tone_mapped

# Colour matrices, by their numbers in ITU-T H.273.
_RGB, _BT709, _UNTAGGED, _YCGCO, _BT2020 = 0, 1, 2, 8, 9
_PLAIN = (_BT709, _UNTAGGED, 5, 6)  # the last two are BT.601
_USUAL = (*_PLAIN, 4, 7, _BT2020)  # swscale refuses the rest
_LIKE_BT2020 = (10, 14)  # its constant-luminance form, and ICtCp


def has_plain_colour(frame: av.VideoFrame) -> bool:
    return frame.colorspace in _PLAIN and not is_hdr(frame)


def has_usual_matrix(frame: av.VideoFrame) -> bool:
    return frame.colorspace in _USUAL


class Converter:
    """Converts one stream's frames, at one size."""

    def __init__(self, width: int, height: int) -> None:
        self._size = width, height
        self._scalers: dict[str, VideoReformatter] = defaultdict(VideoReformatter)  # by target format

    def rgb(self, frame: av.VideoFrame) -> np.ndarray:
        if frame.colorspace == _YCGCO and not frame.format.is_rgb:
            y, cg, co = self._scaled(frame, "yuv444p") - np.array([0, 128, 128], np.int16)[:, None, None]
            return np.stack([y - cg + co, y + cg, y - cg - co], -1).clip(0, 255).astype(np.uint8)
        if not has_usual_matrix(frame):
            frame.colorspace = _nearest_matrix(frame)
        return tone_mapped(frame, *self._size) if is_hdr(frame) else self._scaled(frame, "rgb24")

    def alpha(self, frame: av.VideoFrame) -> np.ndarray:
        return self._scaled(frame, "rgba")[..., 3]

    def _scaled(self, frame: av.VideoFrame, to: str) -> np.ndarray:
        matrix = None if has_usual_matrix(frame) else Colorspace.DEFAULT  # on both sides, it converts nothing
        scaled = self._scalers[to].reformat(
            frame, *self._size, to, matrix, matrix, "BICUBIC", dst_color_range=ColorRange.JPEG, threads=1
        )
        return scaled.to_ndarray()


def _nearest_matrix(frame: av.VideoFrame) -> int:
    """The one that goes with the frame's primaries."""
    if frame.colorspace in _LIKE_BT2020 or frame.color_primaries == ColorPrimaries.BT2020:
        return _BT2020
    return _BT709 if frame.color_primaries == ColorPrimaries.BT709 and frame.colorspace != _RGB else _UNTAGGED
