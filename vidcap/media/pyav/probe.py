"""Learn a video's timeline from its packets, without decoding them. Headers are too often wrong."""

from array import array
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from vidcap.configs import limits
from vidcap.errors import VideoError
from vidcap.media.pyav.container import format_of, may_jump, open_video, packets
from vidcap.media.pyav.picture import is_plain
from vidcap.media.sampling import Beat

_CODEC_DELAY = Fraction(1, 5)  # seconds; encoders' own delays make most pictures start a little after their sound
_OTHER_PROGRAMME = 60  # seconds; a stream that starts this much earlier in a broadcast is on another clock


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
    lead: int = 0  # how many units a player's clock runs before the first frame, which stands in for that time
    hidden: tuple[int, ...] = ()  # the stamps of frames that are stored and never shown
    entries: tuple[int, ...] = ()  # the stamps of all key frames

    @property
    def _zero(self) -> int:
        return int(self.stamps[0]) - self.lead

    @property
    def rounding(self) -> Fraction:
        # Matroska rounds 2/3 s up to 667 ms. A coarse unit, as in AVI, is a frame period and exact.
        return self.unit / 2 if self.unit <= Fraction(1, 1000) else Fraction(0)

    def seconds(self, stamp: int) -> Fraction:
        """The earliest time, on a player's clock, that a stamp can stand for."""
        return (int(stamp) - self._zero) * self.unit - self.rounding

    def numbers(self, times: list[Fraction]) -> np.ndarray:
        """Which frame is on screen at each time."""
        stamps = [self._zero + (time + self.rounding) // self.unit for time in times]
        return np.maximum(np.searchsorted(self.stamps, stamps, "right") - 1, 0)

    @property
    def duration(self) -> Fraction:
        return self.seconds(self.stamps[-1] + self.last_length) - self.rounding

    @property
    def length(self) -> float:
        """In seconds, as a player shows it. `duration` is the least that it can be."""
        return float(self.duration + 2 * self.rounding)


def probe(path: Path, beat: Beat, least_lead: Fraction = _CODEC_DELAY) -> Probe:
    """A picture that starts less than `least_lead` seconds late is taken to start at 0."""
    with open_video(path) as stream:
        width, height = stream.codec_context.width, stream.codec_context.height
        if (pixels := width * height) > limits.MEGAPIXELS.value * 1e6:
            raise VideoError(f"its {width}x{height} frames are over {limits.MEGAPIXELS}.")
        found = _scan(stream, pixels, beat)
        if (lead := _lead(stream, found)) >= least_lead:
            found = replace(found, lead=round(lead / found.unit))
    if found.duration > limits.HOURS.value * 3600:
        raise VideoError(f"it lasts {float(found.duration) / 3600:.3g} hours, over {limits.HOURS}.")
    return found


def _lead(stream: av.VideoStream, found: Probe) -> Fraction:
    """How long after the file's earliest stream the first frame comes."""
    container = stream.container
    assert isinstance(container, av.container.InputContainer)
    if container.start_time is None:
        return Fraction(0)
    lead = int(found.stamps[0]) * found.unit - Fraction(container.start_time, av.time_base)
    if format_of(stream) == "avi" and stream.codec_context.has_b_frames and not found.counted:
        lead -= found.last_length * found.unit  # FFmpeg's guessed times are a frame late
    return Fraction(0) if may_jump(stream) and lead > _OTHER_PROGRAMME else lead


def _scan(stream: av.VideoStream, pixels: int, beat: Beat) -> Probe:
    container, codec = format_of(stream), stream.codec_context.name
    # AVI stores decoding order only, and FFmpeg's guesses for these codecs follow that order.
    by_slot = container == "avi" and codec in ("h264", "hevc")
    oddity = None if container == "mov" and codec == "h264" else f"{codec} in {container}"
    skippable = codec == "h264" and container in ("mov", "matroska")
    stamps, lengths, keys, hidden = array("q"), array("q"), [], []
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
        else:
            hidden.append(stamp)
    if cut and container != "mpegts":  # a broadcast recording may stop anywhere
        raise VideoError("not a whole video: truncated inside its last frame. Copy or download it again.")
    if total and opening is None and stream.guessed_rate:  # a bare bitstream
        return Probe(pixels, np.arange(total), 1 / Fraction(stream.guessed_rate), 1, True, oddity)
    if not stamps or not stream.time_base:
        raise VideoError("its video stream has no frames.")

    ordered = np.sort(stamps)
    steps = np.diff(ordered)
    last_length = lengths[int(np.argmax(stamps))] or (int(np.median(steps)) if len(steps) else 1)
    entries = tuple(sorted(keys)) if steps.all() else ()
    closed = () if oddity else tuple(keys)  # so far, an oddity is another format, or key frames that are not IDR
    if ordered[0] != 0 or len(ordered) != stream.frames:
        oddity = oddity or "an edit list or fragments"
    if (steps != last_length).any():
        oddity = oddity or "a variable frame rate"
    if not oddity and not _opens_plainly(stream):
        oddity = "rotation, cropping, non-square pixels or unusual colour"
    unit = Fraction(stream.time_base)
    return Probe(pixels, ordered, unit, last_length, by_slot, oddity, skippable, closed, 0, tuple(hidden), entries)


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
    # Left to itself, as in decord, a decoder applies only part of a crop at the left edge.
    return frame is not None and frame.width == stream.codec_context.width and is_plain(frame, stream)
