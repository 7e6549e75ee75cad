"""Open a file's video stream, walk its packets on one continuous clock, and notice if the file was cut off."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import av
import av.logging

from vidcap.errors import VideoError
from vidcap.media.sampling import Beat

# Self-contained formats only: a playlist named clip.mp4 must not make FFmpeg open other files or URLs.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,gif,apng,mxf,dv,rm,nut,ivf,yuv4mpegpipe,h264,hevc,m4v,"
    "wtv,mjpeg,mp3,wav,flac,aac,ac3,eac3,aiff,amr,au,caf,w64,wv"
)
LONGEST_GAP = 10  # seconds; beyond it, as in the ffmpeg program, a broadcast clock is taken to have jumped
_PYAV_18 = av.__version__.startswith("18.")
# PyAV 18 refuses a file whose tags are not UTF-8 unless it is told otherwise. Later ones read it, and have no option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if _PYAV_18 else {}


class Crop(NamedTuple):
    """How many stored pixels are hidden at each edge."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


@contextmanager
def open_file(path: Path) -> Iterator[av.container.InputContainer]:
    """A video or a sound file. FFmpeg's errors inside the block become VideoError."""
    size, declared = path.stat().st_size, _declared_size(path)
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
        try:
            yield container
        except av.FFmpegError as error:
            raise damaged(error.strerror) from error


@contextmanager
def open_video(path: Path) -> Iterator[av.VideoStream]:
    """The stream that a player would show."""
    with open_file(path) as container:
        flags = av.stream.Disposition
        streams = [s for s in container.streams.video if not s.disposition & flags.attached_pic]
        if not streams:
            raise VideoError("no video stream: the file holds only sound, pictures or data.")
        stream = max(streams, key=lambda s: bool(s.disposition & flags.default))
        if stream.codec_context is None:
            raise VideoError("no decoder for its video codec. Convert it to H.264.")
        yield stream


def damaged(detail: object) -> VideoError:
    return VideoError(f"the video is damaged ({detail}). `ffmpeg -i IN OUT.mp4` saves what can be read.")


def format_of(stream: av.VideoStream) -> str:
    """FFmpeg's name for its container. "mov" covers MP4, and "matroska" covers WebM."""
    return stream.container.format.name.partition(",")[0]


def has_broadcast_clock(file: av.container.Container) -> bool:
    """One that can start anywhere and restart midway."""
    return av.format.Flags.ts_discont in av.format.Flags(file.format.flags)


def may_jump(stream: av.VideoStream) -> bool:
    return has_broadcast_clock(stream.container)


def crop_of(stream: av.VideoStream) -> Crop:
    """The container's own (`clap` in MOV and MP4, PixelCrop in Matroska), which no decoder applies."""
    if not _PYAV_18:
        found = getattr(stream.codec_context, "coded_side_data", {}).get("frame_cropping")
        return Crop(*struct.unpack("<4I", found)) if found else Crop()
    # PyAV 18 shows it only in FFmpeg's description of the file, which goes through the log.
    level = av.logging.get_level()
    av.logging.set_level(av.logging.INFO)
    try:
        description = cast(Any, stream.container).dumps_format()
    finally:
        av.logging.set_level(level)
    own = description.partition(f"\n  Stream #0:{stream.index}")[2].partition("\n  Stream #")[0]
    found = re.search(r"^ {6}Frame cropping: (\d+)/(\d+)/(\d+)/(\d+)$", own, re.IGNORECASE | re.MULTILINE)
    return Crop(*map(int, found.group(3, 4, 1, 2))) if found else Crop()


def decoded(stream: av.VideoStream, fed: Iterable[av.Packet], threads: int = 1) -> Iterator[av.VideoFrame]:
    decoder = decoder_of(stream)
    if threads > 1:
        decoder.thread_count, decoder.thread_type = threads, "AUTO"
    return (frame for packet in chain(fed, [None]) for frame in decoder.decode(packet))


def decoder_of(stream: av.VideoStream) -> av.VideoCodecContext:
    decoder = stream.codec_context
    # WebM keeps alpha beside the picture, where only libvpx looks for it.
    library = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(decoder.name, "")
    if library in av.codecs_available and "alpha_mode" in map(str.lower, stream.metadata):
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(library, "r"))
    decoder.thread_count = 1  # files are decoded side by side, and frame threads can swallow errors
    decoder.flags |= av.codec.context.Flags.unaligned  # or a crop in the bitstream leaves some of the left edge
    return decoder


def packets(stream: av.VideoStream, beat: Beat) -> Iterator[av.Packet]:
    """The stream's packets from its first key frame, with joins between recordings closed."""
    container = stream.container
    assert isinstance(container, av.container.InputContainer) and stream.time_base
    jumps = may_jump(stream)
    started, offset, last, step = False, 0, None, 0
    for packet in container.demux(stream):
        beat()
        started = started or packet.is_keyframe
        if not started or not packet.size:
            continue
        if jumps and packet.dts is not None:
            if last is not None and not 0 <= (packet.dts + offset - last) * stream.time_base <= LONGEST_GAP:
                offset = last + step - packet.dts
            last, step = packet.dts + offset, packet.duration or step
            packet.dts = last
        if packet.pts is not None:
            packet.pts += offset
        yield packet


def _declared_size(path: Path) -> int:
    """How many bytes an MP4/MOV, Matroska/WebM or AVI file says it has; 0 if it does not say.

    FFmpeg plays a cut-off download up to the cut and reports success. Comparing durations instead would accuse
    whole files whose duration is only an estimate.
    """
    with path.open("rb") as file:
        head = file.read(8)
        if head[:4] == b"\x1a\x45\xdf\xa3":
            return _matroska(file)
        if head[:4] == b"RIFF":
            return _riff(file)
        if head[4:] in (b"ftyp", b"moov", b"mdat", b"wide", b"free"):
            return _mp4(file)
    return 0


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size).ljust(size, b"\0")


def _mp4(file: BinaryIO) -> int:
    offset = end = 0
    length = file.seek(0, 2)
    while offset < length:
        size, kind, wide_size = struct.unpack(">I4sQ", _read(file, offset, 16))
        size = wide_size if size == 1 else size
        if size < 8:
            break
        offset += size
        if kind in (b"mdat", b"moov", b"moof"):  # phones append trailers that are not boxes
            end = offset
    return end


def _riff(file: BinaryIO) -> int:
    end = 0
    while True:  # past 1 GB, an AVI file is a row of RIFF chunks
        start = end + end % 2
        kind, size = struct.unpack("<4sI", _read(file, start, 8))
        if kind != b"RIFF" or size == 0xFFFFFFFF:
            return end
        end = start + 8 + size


def _matroska(file: BinaryIO) -> int:
    end = 0
    for element in (b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"):  # the EBML header, then the segment
        head = _read(file, end, 12)
        if head[:4] != element or not head[4]:
            return 0
        width = 9 - head[4].bit_length()
        unknown = (1 << 7 * width) - 1  # what live streams write
        size = int.from_bytes(head[4 : 4 + width]) & unknown
        if size == unknown or size >= 1 << 50:
            return 0
        end += 4 + width + size
    return end
