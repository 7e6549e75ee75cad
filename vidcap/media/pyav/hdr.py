"""Tone-map PQ and HLG frames to BT.709, with swscale.

swscale takes seconds to build a tone map, and builds it again for each new frame size or pixel format.
So a process keeps its maps, and passes every frame through them in tiles of one size and format.
"""

from functools import lru_cache
from itertools import product

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

_FORMAT = "yuv420p16le"
_TILE = 160
_MARGIN = 8  # tiles overlap, since a pixel's colour is interpolated from its neighbours'
_STEP = _TILE - 2 * _MARGIN


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def tone_mapped(frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
    """(height, width, 3) uint8."""
    if frame.color_primaries not in list(ColorPrimaries):  # a reserved number, which swscale refuses
        frame.color_primaries = ColorPrimaries.BT2020
    whole = frame.reformat(width, height, _FORMAT, interpolation="BICUBIC", threads=1)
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
