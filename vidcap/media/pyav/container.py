"""Open a file's video stream and walk its packets on one continuous clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av

from vidcap.errors import VideoError
from vidcap.media.sampling import Beat
from vidcap.media.truncation import declared_size

# Self-contained formats only: a playlist named clip.mp4 must not make FFmpeg open other files or URLs.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,gif,apng,mxf,dv,rm,nut,ivf,yuv4mpegpipe,h264,hevc,m4v,"
    "mp3,wav,flac,aac"
)
_LONGEST_GAP = 10  # seconds; beyond it, as in the ffmpeg program, a broadcast clock is taken to have jumped
# PyAV 18 refuses a file whose tags are not UTF-8 unless it is told otherwise. Later ones read it, and have no option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}


@contextmanager
def open_video(path: Path) -> Iterator[av.VideoStream]:
    """The stream that a player would show. FFmpeg's errors inside the block become VideoError."""
    size, declared = path.stat().st_size, declared_size(path)
    if size == 0:
        raise VideoError("the file is empty. Copy or download it again.")
    if size < declared:
        raise VideoError(f"not a whole video: truncated at {size:,} of {declared:,} bytes. Copy or download it again.")
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file"}
    try:
        container = av.open(f"file:{path.absolute()}", container_options=options, **_ANY_TAGS)
    except av.FFmpegError as error:
        raise VideoError(f"not a video in any format that vidcap reads ({error.strerror}).") from error
    with container:
        flags = av.stream.Disposition
        streams = [s for s in container.streams.video if not s.disposition & flags.attached_pic]
        if not streams:
            raise VideoError("no video stream: the file holds only sound, pictures or data.")
        stream = max(streams, key=lambda s: bool(s.disposition & flags.default))
        if stream.codec_context is None:
            raise VideoError("no decoder for its video codec. Convert it to H.264.")
        try:
            yield stream
        except av.FFmpegError as error:
            raise damaged(error.strerror) from error


def damaged(detail: object) -> VideoError:
    return VideoError(f"the video is damaged ({detail}). `ffmpeg -i IN OUT.mp4` saves what can be read.")


def packets(stream: av.VideoStream, beat: Beat) -> Iterator[av.Packet]:
    """The stream's packets from its first key frame, with joins between recordings closed."""
    container = stream.container
    assert isinstance(container, av.container.InputContainer) and stream.time_base
    may_jump = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
    started, offset, last, step = False, 0, None, 0
    for packet in container.demux(stream):
        beat()
        started = started or packet.is_keyframe
        if not started or not packet.size:
            continue
        if may_jump and packet.dts is not None:
            if last is not None and not 0 <= (packet.dts + offset - last) * stream.time_base <= _LONGEST_GAP:
                offset = last + step - packet.dts
            last, step = packet.dts + offset, packet.duration or step
            packet.dts = last
        if packet.pts is not None:
            packet.pts += offset
        yield packet
