"""Hold frames of a coded picture by changing only their times, so that nothing is encoded again."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av

from vidcap.errors import VideoError, brief


def write_held(picture: Path, rate: Fraction, holds: Iterable[tuple[int, int]], output: Path) -> None:
    """`picture` is an MP4 file at a steady `rate`, whose frames are stored in the order in which they are shown.

    Each hold is a frame's number, and for how many more frames it is shown.
    """
    try:
        with av.open(str(picture)) as old, av.open(str(output), "w", format="mp4") as new:
            stream, extra = old.streams.video[0], Counter[int]()
            copy = new.add_stream_from_template(stream)
            for frame, frames in holds:
                extra[min(frame, stream.frames - 1)] += frames
            shown = 0
            for number, packet in enumerate(packet for packet in old.demux(stream) if packet.size):
                packet.stream, packet.time_base = copy, 1 / rate
                packet.pts = packet.dts = shown
                packet.duration = 1 + extra[number]
                shown += 1 + extra[number]
                new.mux(packet)
    except av.FFmpegError as error:
        raise VideoError(f"its encoded picture in {picture} cannot be used ({brief(error)}). Delete that.") from error
