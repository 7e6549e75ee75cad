"""Encode frames as an ordinary H.264 MP4 file, without the ffmpeg program."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from vidcap.files import replacing


def write_video(path: Path, frames: Iterable[np.ndarray], fps: int) -> None:
    """`frames` are (height, width, 3) uint8, with even sides."""
    with replacing(path) as temporary, av.open(f"file:{temporary}", "w", format="mp4") as container:
        stream = container.add_stream("libx264", fps, {"preset": "veryfast", "threads": "1"})
        assert isinstance(stream, av.VideoStream)
        for number, rgb in enumerate(frames):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = rgb.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(stream.encode(None))
