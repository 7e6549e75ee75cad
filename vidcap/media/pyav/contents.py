"""All that a film holds beside its picture: tracks, covers, tags and chapters. Subtitles are read and written whole."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, cast

import av

from vidcap.errors import VideoError
from vidcap.media.pyav.container import decoded, may_jump, open_file, open_video, packets
from vidcap.media.pyav.source import Source
from vidcap.media.sampling import Beat
from vidcap.text.cues import Cue, Span

# The dispositions that every ffmpeg program since 5.0 knows by name.
_FLAGS = "default dub original comment lyrics karaoke forced hearing_impaired visual_impaired captions descriptions"
_LETTERS = {"video": "v", "audio": "a", "subtitle": "s", "attachment": "t"}
_MILLISECOND = Fraction(1, 1000)
_BLANK_SCC = b"Scenarist_SCC V1.0\n\n"
_ERASE_SCREEN = b"\xfc\x94\x2c"  # in CEA-608
_PLACEMENT = re.compile(r"\{\\an7\}\{\\pos[^{}]*\}(?:\\h)*")  # of closed captions, which no other text format can keep
_UNTIL_THE_NEXT = 0xFFFFFFFF  # a decoder's length for a cue that has none
_BLANK_ASS = b"""[Script Info]
ScriptType: v4.00+

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, BackColour, Alignment
Style: Default,Arial,16,&Hffffff,&H0,2

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""


class Packet(NamedTuple):
    start: float
    end: float
    data: bytes


class Chapter(NamedTuple):
    start: float
    end: float
    tags: Mapping[str, str]


@dataclass(frozen=True)
class Part:
    """One of a file's streams."""

    index: int
    kind: str  # video, audio, subtitle, cover, attachment or data
    specifier: str  # how the ffmpeg program knows it, such as a:1
    codec: str
    tags: Mapping[str, str]
    flags: frozenset[str]
    packets: list[Packet] = field(default_factory=list)  # of subtitles or a cover
    cues: list[Cue] = field(default_factory=list)  # of subtitles that are text, with ASS markup


@dataclass(frozen=True)
class Contents:
    """Times are seconds on a player's clock."""

    parts: list[Part]
    tags: Mapping[str, str]
    chapters: list[Chapter]
    sounds: list[Span]  # when each sound track starts and ends

    def of(self, kind: str) -> list[Part]:
        return [part for part in self.parts if part.kind == kind]


def read_contents(path: Path, zero: float = 0) -> Contents:
    """`zero` is the time in the file at which a player's clock starts."""
    with _opened(path) as (file, jumps):
        parts, sounds = list(_parts(file)), dict[int, Span]()
        wanted = [file.streams[part.index] for part in parts if part.kind in ("audio", "subtitle", "cover")]
        for packet in file.demux(wanted) if wanted else ():
            if not packet.size:
                continue
            part, unit = parts[packet.stream.index], packet.time_base or 0
            start, length = float((packet.pts or 0) * unit) - zero, float((packet.duration or 0) * unit)
            if part.kind == "audio":  # a broadcast's clock may restart, so there the lengths are summed
                first, last = sounds.get(part.index, (start, start))
                sounds[part.index] = first, (last if jumps else start) + length
            else:
                part.packets.append(Packet(start, start + length, bytes(packet)))
                part.cues.extend(_decoded(packet, start, zero) if part.kind == "subtitle" else ())
        chapters = [
            Chapter(float(each["start"] * unit) - zero, float(each["end"] * unit) - zero, _named(each["metadata"]))
            for each in file.chapters()
            if (unit := each["time_base"] or 0)
        ]
        return Contents(parts, _named(file.metadata), chapters, list(sounds.values()))


def read_word_tracks(path: Path, beat: Beat) -> list[Part]:
    """The tracks of sound and subtitles, in a video or a sound file. The subtitles have their cues, and no packets."""
    with open_file(path) as file:
        parts, zero = list(_parts(file)), (file.start_time or 0) / av.time_base
        # All streams are read, or there would be no sign of life between two cues that lie far apart.
        for packet in file.demux() if file.streams.subtitles else ():
            beat()
            if packet.size and packet.stream.type == "subtitle" and packet.stream.index < len(parts):
                start = float((packet.pts or 0) * (packet.time_base or 0)) - zero
                parts[packet.stream.index].cues.extend(_decoded(packet, start, zero))
        return [part for part in parts if part.kind in ("audio", "subtitle")]


def read_closed_captions(source: Source) -> list[Cue]:
    """Those inside the picture's bitstream. Only decoding puts them in order."""
    with open_video(source.path) as picture, av.open(io.BytesIO(_BLANK_SCC), "r", "scc") as blank:
        found = [
            (float(source.timeline.seconds(frame.pts)), bytes(data))
            for frame in decoded(picture, packets(picture, lambda: None))
            if frame.pts is not None and (data := frame.side_data.get("A53_CC")) is not None
        ]
        found.append((source.timeline.length, _ERASE_SCREEN))  # a cue is known only when it ends
        timed = (Packet(max(0, time), max(0, time), data) for time, data in found)
        return [cue for each in timed for cue in _decoded(_packet(each, blank.streams[0]), each.start)]


def write_packets(moved: Iterable[Packet], film: Path, part: Part, path: Path) -> None:
    """A Matroska file that holds one of the film's subtitle tracks, in its own codec, with these packets."""
    with _opened(film) as (file, _):
        _write(moved, file.streams[part.index], path)


def write_cues(cues: Sequence[Cue], path: Path) -> None:
    """A Matroska file of one ASS track, which unlike an ASS file keeps milliseconds."""
    events = (Packet(*cue.span, f"{n},0,Default,,0,0,0,,{cue.caption}".encode()) for n, cue in enumerate(cues))
    with av.open(io.BytesIO(_BLANK_ASS), "r", "ass") as blank:
        _write(events, blank.streams[0], path)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[av.container.InputContainer, bool]]:
    with open_video(path) as picture:
        yield cast(av.container.InputContainer, picture.container), may_jump(picture)


def _parts(file: av.container.InputContainer) -> Iterator[Part]:
    known, numbers = av.stream.Disposition, Counter[str]()
    for stream in file.streams:
        kind: str = stream.type if stream.type in _LETTERS else "data"
        if stream.disposition & known.attached_pic:  # MP4's pictures of chapters have this flag too
            kind = "data" if stream.disposition & known.timed_thumbnails and stream.frames > 1 else "cover"
        context, letter = stream.codec_context, _LETTERS.get(stream.type, "d")
        codec = context.codec.canonical_name if context else getattr(stream, "name", None) or ""
        flags = frozenset(name for name in _FLAGS.split() if stream.disposition & known[name])
        yield Part(stream.index, kind, f"{letter}:{numbers[letter]}", codec, _named(stream.metadata), flags)
        numbers[letter] += 1


def _named(tags: Mapping[str, str]) -> dict[str, str]:
    """Matroska writes the names in capitals."""
    return {name.lower() if name.isupper() else name: value for name, value in tags.items() if name and value}


def _decoded(packet: av.Packet, start: float, zero: float = 0) -> Iterator[Cue]:
    """`start` is the packet's own, for a decoder that gives none."""
    stream = cast(Any, packet.stream)
    if not (stream.codec_context and stream.codec_context.codec.text_sub):
        return
    try:
        shown = stream.decode2(packet)
    except av.FFmpegError:  # a player skips it too
        return
    for rect in shown or ():
        text = _PLACEMENT.sub("", rect.ass.decode(errors="replace").split(",", 8)[-1])
        if text.strip() and not re.search(r"\\p[1-9]", text) and shown.end_display_time != _UNTIL_THE_NEXT:
            start = shown.pts / av.time_base - zero if shown.pts >= 0 else start
            yield Cue(round(start, 3), round(start + shown.end_display_time / 1000, 3), text)


def _write(timed: Iterable[Packet], template: av.stream.Stream, path: Path) -> None:
    try:
        with av.open(f"file:{path.absolute()}", "w", "matroska") as file:
            stream = file.add_stream_from_template(template, opaque=True)
            file.mux([_packet(each, stream) for each in sorted(timed, key=lambda each: each.start)])
    except av.FFmpegError as error:
        raise VideoError(f"a subtitle track could not be written ({error.strerror}).") from error


def _packet(timed: Packet, stream: av.stream.Stream) -> av.Packet:
    packet = av.Packet(timed.data)
    packet.stream, packet.time_base, packet.is_keyframe = stream, _MILLISECOND, True
    packet.pts = packet.dts = round(1000 * timed.start)
    packet.duration = round(1000 * timed.end) - round(1000 * timed.start)
    return packet
