"""Notice a cut-off download from the sizes in the container's own headers.

FFmpeg plays such a file up to the cut and reports success. Comparing durations instead would accuse
whole files whose duration is only an estimate.
"""

import struct
from pathlib import Path
from typing import BinaryIO


def declared_size(path: Path) -> int:
    """How many bytes an MP4/MOV, Matroska/WebM or AVI file says it has; 0 if it does not say."""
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
