"""Turn decoded frames into what a player shows: cropped, upright, opaque, with square pixels, in RGB."""

from copy import copy
from fractions import Fraction

import av
import numpy as np

from vidcap.errors import VideoError
from vidcap.media.images import on_black
from vidcap.media.pyav.colour import Converter, has_plain_colour
from vidcap.media.pyav.container import Crop, crop_of, format_of

_UPRIGHT = (1, 0, 0, 1)


class Screen:
    """Shows a stream's frames at the size and orientation of its first."""

    def __init__(self, first: av.VideoFrame, stream: av.VideoStream) -> None:
        aspect, crop = _pixel_aspect(stream), crop_of(stream)
        if crop.left + crop.right >= first.width or crop.top + crop.bottom >= first.height:
            crop = Crop()
        self._uncropped = max(1, round(first.width * aspect)), first.height
        self._converter = Converter(*self._uncropped)
        left, width = int(crop.left * aspect), max(1, round((first.width - crop.left - crop.right) * aspect))
        self._window = slice(crop.top, first.height - crop.bottom), slice(left, left + width)
        self._orientation = _orientation(first)
        self._container = format_of(stream)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of what it shows."""
        height, width = (lines.stop - lines.start for lines in self._window)
        return (width, height) if self._orientation[0] else (height, width)

    def resized(self, width: int, height: int, interpolation: str = "AREA") -> "Screen":
        """One that shows the same at another size, which costs far less than resizing what this one shows."""
        sides = (width, height) if self._orientation[0] else (height, width)
        whole, window = [], []
        for side, lines, uncropped in zip(sides, self._window[::-1], self._uncropped, strict=True):
            scale = side / (lines.stop - lines.start)
            start = int(lines.start * scale)
            whole.append(max(start + side, round(uncropped * scale)))
            window.append(slice(start, start + side))
        other = copy(self)
        other._converter, other._window = Converter(whole[0], whole[1], interpolation), (window[1], window[0])
        return other

    def show(self, frame: av.VideoFrame, opaque: bool = False) -> np.ndarray:
        """With `opaque`, the colours under any transparent parts show."""
        rgb = self._converter.rgb(frame)
        # FFmpeg has already made a GIF's transparent pixels white, as on a web page.
        if has_alpha(frame) and self._container != "gif" and not opaque:
            alpha = self._converter.alpha(frame)
            if alpha.any() or self._container != "avi":  # in AVI, the fourth byte of RGB is often left at 0
                rgb = on_black(rgb, alpha)
        rgb = rgb[self._window]
        a, b, c, d = self._orientation  # the pixel stored at (x, y) is shown at (ax + cy, bx + dy)
        return np.ascontiguousarray(rgb[::d, ::a] if a else rgb.swapaxes(0, 1)[::b, ::c])


def is_plain(frame: av.VideoFrame, stream: av.VideoStream) -> bool:
    """Whether a bare conversion to RGB already gives what a player shows."""
    return (
        frame.format.name == "yuv420p"
        and has_plain_colour(frame)
        and not frame.interlaced_frame
        and _pixel_aspect(stream) == 1
        and is_upright(frame)
        and not any(crop_of(stream))
    )


def is_upright(frame: av.VideoFrame) -> bool:
    return _orientation(frame) == _UPRIGHT


def has_alpha(frame: av.VideoFrame) -> bool:
    return frame.format.has_palette or any(component.is_alpha for component in frame.format.components)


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
