"""Turn decoded frames into what a player shows: upright, square pixels, standard-range RGB."""

from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from vidcap.errors import VideoError

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_UPRIGHT = (1, 0, 0, 1)
_PLAIN_MATRICES = (1, 2, 5, 6)  # BT.709, untagged, and the two names of BT.601


class Screen:
    """Shows a stream's frames at the size and orientation of its first."""

    def __init__(self, first: av.VideoFrame, stream: av.VideoStream) -> None:
        self._width = max(1, round(first.width * _pixel_aspect(stream)))
        self._height = first.height
        self._orientation = _orientation(first)
        self._reformatter = VideoReformatter()  # kept: building a tone map takes far longer than using it

    def show(self, frame: av.VideoFrame) -> np.ndarray:
        hdr = frame.color_trc in _HDR
        rgb = self._reformatter.reformat(
            frame,
            self._width,
            self._height,
            "rgb24",
            interpolation="BICUBIC",
            # Given a target curve and gamut, swscale tone-maps.
            dst_color_trc=ColorTrc.BT709 if hdr else None,
            dst_color_primaries=ColorPrimaries.BT709 if hdr else None,
            threads=1,
        ).to_ndarray()
        a, b, c, d = self._orientation  # the pixel stored at (x, y) is shown at (ax + cy, bx + dy)
        return np.ascontiguousarray(rgb[::d, ::a] if a else rgb.swapaxes(0, 1)[::b, ::c])


def is_plain(frame: av.VideoFrame, stream: av.VideoStream) -> bool:
    """Whether a bare conversion to RGB already gives what a player shows."""
    return (
        frame.format.name == "yuv420p"
        and frame.colorspace in _PLAIN_MATRICES
        and frame.color_trc not in _HDR
        and not frame.interlaced_frame
        and _pixel_aspect(stream) == 1
        and _orientation(frame) == _UPRIGHT
    )


def _pixel_aspect(stream: av.VideoStream) -> Fraction:
    """Pixels are square unless the file says otherwise. PyAV 18 gives None for that, and later ones 0/1."""
    return Fraction(stream.sample_aspect_ratio or 1)


def _orientation(frame: av.VideoFrame) -> tuple[int, ...]:
    """The signs of the display matrix, which covers mirroring as well as rotation."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return _UPRIGHT
    a, b, c, d = (int(sign) for sign in np.sign(np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]))
    if (a and d and not b and not c) or (b and c and not a and not d):
        return a, b, c, d
    if not (a or b or c or d):
        return _UPRIGHT
    raise VideoError(f"it is rotated by {frame.rotation} degrees; only quarter turns are supported.")
