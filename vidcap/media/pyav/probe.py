"""Learn a video's timeline from its packets, without decoding them. Headers are too often wrong."""

from array import array
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from vidcap.configs import limits
from vidcap.errors import VideoError
from vidcap.media.pyav.container import open_video, packets
from vidcap.media.pyav.picture import is_plain
from vidcap.media.sampling import Beat


@dataclass(frozen=True)
class Probe:
    pixels: int
    stamps: np.ndarray  # when each frame is shown, in rising order and in units of `unit` seconds
    unit: Fraction
    last_length: int  # how many units the last frame stays
    counted: bool  # frames carry no usable time: the n-th one decoded is shown at stamps[n]
    oddity: str | None  # why this is not plain constant-rate H.264 in MP4 or MOV, if it is not
    skippable: bool = False  # each packet is one whole H.264 frame, with its own time
    keys: tuple[int, ...] = ()  # the stamps of key frames, if no frame refers across one

    @property
    def _rounding(self) -> Fraction:
        # Matroska rounds 2/3 s up to 667 ms. A coarse unit, as in AVI, is a frame period and exact.
        return self.unit / 2 if self.unit <= Fraction(1, 1000) else Fraction(0)

    def seconds(self, stamp: int) -> Fraction:
        """The earliest time, from the first frame, that a stamp can stand for."""
        return (int(stamp) - int(self.stamps[0])) * self.unit - self._rounding

    def numbers(self, times: list[Fraction]) -> np.ndarray:
        """Which frame is on screen at each time."""
        stamps = [int(self.stamps[0]) + (time + self._rounding) // self.unit for time in times]
        return np.searchsorted(self.stamps, stamps, "right") - 1

    @property
    def duration(self) -> Fraction:
        return self.seconds(self.stamps[-1] + self.last_length) - self._rounding

    @property
    def length(self) -> float:
        """In seconds, as a player shows it. `duration` is the least that it can be."""
        return float(self.duration + 2 * self._rounding)


def probe(path: Path, beat: Beat) -> Probe:
    with open_video(path) as stream:
        width, height = stream.codec_context.width, stream.codec_context.height
        if (pixels := width * height) > limits.MEGAPIXELS.value * 1e6:
            raise VideoError(f"its {width}x{height} frames are over {limits.MEGAPIXELS}.")
        found = _scan(stream, pixels, beat)
    if found.duration > limits.HOURS.value * 3600:
        raise VideoError(f"it lasts {float(found.duration) / 3600:.3g} hours, over {limits.HOURS}.")
    return found


def _scan(stream: av.VideoStream, pixels: int, beat: Beat) -> Probe:
    formats, codec = stream.container.format.name.split(","), stream.codec_context.name
    # AVI stores decoding order only, and FFmpeg's guesses for these codecs follow that order.
    by_slot = "avi" in formats and codec in ("h264", "hevc")
    oddity = None if "mp4" in formats and codec == "h264" else f"{codec} in {formats[0]}"
    skippable = codec == "h264" and ("mp4" in formats or "matroska" in formats)
    stamps, lengths, keys = array("q"), array("q"), []
    total, cut, opening = 0, False, None
    for total, packet in enumerate(packets(stream, beat), 1):
        cut = packet.is_corrupt
        oddity = oddity or _packet_oddity(packet, stream, first=total == 1)
        stamp = packet.dts if by_slot or packet.pts is None else packet.pts
        skippable = skippable and packet.pts is not None
        if stamp is None:
            continue
        opening = stamp if opening is None else opening
        if stamp >= opening and not packet.is_discard:  # earlier frames refer to a key frame that is gone
            stamps.append(stamp)
            lengths.append(packet.duration or 0)
            keys += [stamp] if packet.is_keyframe else []
    if cut and "mpegts" not in formats:  # a broadcast recording may stop anywhere
        raise VideoError("not a whole video: truncated inside its last frame. Copy or download it again.")
    if total and opening is None and stream.guessed_rate:  # a bare bitstream
        return Probe(pixels, np.arange(total), 1 / Fraction(stream.guessed_rate), 1, True, oddity)
    if not stamps or not stream.time_base:
        raise VideoError("its video stream has no frames.")

    ordered = np.sort(stamps)
    steps = np.diff(ordered)
    last_length = lengths[int(np.argmax(stamps))] or (int(np.median(steps)) if len(steps) else 1)
    keys = [] if oddity else keys  # so far, an oddity is another format, or key frames that are not IDR
    if ordered[0] != 0 or len(ordered) != stream.frames:
        oddity = oddity or "an edit list or fragments"
    if (steps != last_length).any():
        oddity = oddity or "a variable frame rate"
    if not oddity and not _opens_plainly(stream):
        oddity = "rotation, non-square pixels or unusual colour"
    return Probe(pixels, ordered, Fraction(stream.time_base), last_length, by_slot, oddity, skippable, tuple(keys))


def _packet_oddity(packet: av.Packet, stream: av.VideoStream, first: bool) -> str | None:
    """Only IDR frames are safe to seek to, and a later parameter set may change the frame size."""
    if not packet.is_keyframe:
        return None
    header = stream.codec_context.extradata or b""
    if len(header) < 5 or header[0] != 1:
        return "H.264 without an avcC header"
    data, width, at, kinds = bytes(packet), (header[4] & 3) + 1, 0, set()
    while at + width < len(data):
        kinds.add(data[at + width] & 31)
        at += width + int.from_bytes(data[at : at + width])
    if 5 not in kinds:
        return "open groups of pictures"
    changes = 7 in kinds or packet.has_sidedata("new_extradata")
    return "parameters that may change midway" if changes and not first else None


def _opens_plainly(stream: av.VideoStream) -> bool:
    container = stream.container
    assert isinstance(container, av.container.InputContainer)
    if len(container.streams.video) > 1:
        return False
    container.seek(0, stream=stream)
    frame = next(container.decode(stream), None)
    return frame is not None and is_plain(frame, stream)
