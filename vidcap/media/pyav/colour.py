"""Convert a frame's colours to standard-range RGB, whatever its tags and pixel format. PQ and HLG are tone-mapped."""

from collections import defaultdict
from functools import lru_cache
from itertools import product

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

# Colour matrices, by their numbers in ITU-T H.273.
_RGB, _BT709, _UNTAGGED, _YCGCO, _BT2020 = 0, 1, 2, 8, 9
_PLAIN = (_BT709, _UNTAGGED, 5, 6)  # the last two are BT.601
_USUAL = (*_PLAIN, 4, 7, _BT2020)  # swscale refuses the rest
_LIKE_BT2020 = (10, 14)  # its constant-luminance form, and ICtCp
# swscale takes seconds to build a tone map, and builds it again for each new frame size or pixel format.
# So a process keeps its maps, and passes every frame through them in tiles of one size and format.
_TILE_FORMAT = "yuv420p16le"
_TILE = 160
_MARGIN = 8  # tiles overlap, since a pixel's colour is interpolated from its neighbours'
_STEP = _TILE - 2 * _MARGIN


def has_plain_colour(frame: av.VideoFrame) -> bool:
    return frame.colorspace in _PLAIN and not _is_hdr(frame)


def has_usual_matrix(frame: av.VideoFrame) -> bool:
    return frame.colorspace in _USUAL


class Converter:
    """Converts one stream's frames, at one size."""

    def __init__(self, width: int, height: int, interpolation: str = "BICUBIC") -> None:
        self._size, self._interpolation = (width, height), interpolation
        self._scalers: dict[str, VideoReformatter] = defaultdict(VideoReformatter)  # by target format

    def rgb(self, frame: av.VideoFrame) -> np.ndarray:
        if frame.colorspace == _YCGCO and not frame.format.is_rgb:
            y, cg, co = self._scaled(frame, "yuv444p") - np.array([0, 128, 128], np.int16)[:, None, None]
            return np.stack([y - cg + co, y + cg, y - cg - co], -1).clip(0, 255).astype(np.uint8)
        if not has_usual_matrix(frame):
            frame.colorspace = _nearest_matrix(frame)
        return _tone_mapped(frame, *self._size) if _is_hdr(frame) else self._scaled(frame, "rgb24")

    def alpha(self, frame: av.VideoFrame) -> np.ndarray:
        return self._scaled(frame, "rgba")[..., 3]

    def _scaled(self, frame: av.VideoFrame, to: str) -> np.ndarray:
        matrix = None if has_usual_matrix(frame) else Colorspace.DEFAULT  # on both sides, it converts nothing
        scaled = self._scalers[to].reformat(
            frame, *self._size, to, matrix, matrix, self._interpolation, dst_color_range=ColorRange.JPEG, threads=1
        )
        return scaled.to_ndarray()


def _nearest_matrix(frame: av.VideoFrame) -> int:
    """The one that goes with the frame's primaries."""
    if frame.colorspace in _LIKE_BT2020 or frame.color_primaries == ColorPrimaries.BT2020:
        return _BT2020
    return _BT709 if frame.color_primaries == ColorPrimaries.BT709 and frame.colorspace != _RGB else _UNTAGGED


def _is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def _tone_mapped(frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
    """(height, width, 3) uint8."""
    if frame.color_primaries not in list(ColorPrimaries):  # a reserved number, which swscale refuses
        frame.color_primaries = ColorPrimaries.BT2020
    whole = frame.reformat(width, height, _TILE_FORMAT, interpolation="BICUBIC", threads=1)
    # Only a conversion makes a frame with another's tags. One from a new size is sure to be a copy.
    tile = whole.reformat(2, 2 + (height == 2), interpolation="POINT", threads=1).reformat(_TILE, _TILE, threads=1)
    mastering = frame.side_data.get("MASTERING_DISPLAY_METADATA")
    mapper = _mapper(frame.color_trc, frame.color_primaries, frame.colorspace, frame.color_range, bytes(mastering or 0))
    planes = [
        (np.pad(_levels(source), (_MARGIN // shrink, _TILE // shrink), "edge"), _levels(target), shrink)
        for source, target, shrink in zip(whole.planes, tile.planes, (1, 2, 2), strict=True)
    ]
    rgb = np.empty((height + _STEP, width + _STEP, 3), np.uint8)
    for top, left in product(range(0, height, _STEP), range(0, width, _STEP)):
        for source, target, shrink in planes:
            target[:] = source[top // shrink :, left // shrink :][: len(target), : len(target)]
        mapped = mapper.reformat(
            tile,
            format="rgb24",
            interpolation="BICUBIC",
            dst_color_trc=ColorTrc.BT709,  # given a target curve and gamut, swscale tone-maps
            dst_color_primaries=ColorPrimaries.BT709,
            threads=1,
        )
        rgb[top : top + _STEP, left : left + _STEP] = mapped.to_ndarray()[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    return rgb[:height, :width]


@lru_cache(maxsize=8)
def _mapper(*tags: object) -> VideoReformatter:
    """One for each set of tags, as each holds one tone map."""
    return VideoReformatter()


def _levels(plane: av.video.plane.VideoPlane) -> np.ndarray:
    """A view that can be written to."""
    return np.frombuffer(memoryview(plane), "<u2").reshape(plane.height, -1)[:, : plane.width]
