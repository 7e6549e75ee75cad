"""Write a described copy of a video that plays as the original does. Streams are copied only where that is safe."""

import logging
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from vidcap.errors import UsageError, VidcapError, VideoError
from vidcap.media import ffmpeg
from vidcap.media.ffmpeg import COPY, LAYOUTS, Hold, NewSound, Plan
from vidcap.media.mixing import RATE, Blocks, padded, with_holds
from vidcap.media.pyav.audio import Track, read_tracks
from vidcap.media.pyav.source import Source, read_source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Target:
    """A container, in FFmpeg's names."""

    muxer: str
    demuxer: str
    subtitles: str
    pictures: tuple[str, ...]  # the codecs that are copied into it
    sounds: tuple[str, ...]
    picture_encoders: tuple[str, ...] = ("libx264", "libopenh264")  # for the others, best first
    sound_encoders: tuple[str, ...] = ("aac",)
    for_browsers: bool = True  # if not, a picture is copied at any depth and with any colour tags
    most_channels: int = 8


_PCM = ("pcm_s16le", "pcm_s24le")
_MP4 = _Target("mp4", "mov", "mov_text", ("h264", "vp9", "av1"), ("aac", "mp3", "opus"))
_TARGETS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": _Target("mov", "mov", "mov_text", ("h264",), ("aac", "mp3", *_PCM)),
    ".mkv": _Target(
        "matroska",
        "matroska",
        "srt",
        ("h264", "hevc", "vp8", "vp9", "av1"),
        (*_MP4.sounds, *_PCM, "vorbis", "flac", "alac", "mp2", "ac3", "eac3", "dts", "truehd"),
        for_browsers=False,
    ),
    ".webm": _Target(
        "webm",
        "matroska",
        "webvtt",
        ("vp8", "vp9", "av1"),
        ("opus", "vorbis"),
        ("libvpx-vp9", "libvpx"),
        ("libopus", "libvorbis"),
    ),
}
_SOUND_ALONE = {
    ".m4a": _Target("mp4", "mov", "", (), (), ()),
    ".mp3": _Target("mp3", "mp3", "", (), (), (), ("libmp3lame",), most_channels=2),
}
_TIMED = ("mov", "matroska", "mpegts", "flv", "ivf")  # these say when each frame is shown; AVI, for one, does not
_SLACK = 0.5  # seconds by which a copy's length may differ


class Soundtrack(NamedTuple):
    """How the described sound is made from the film's own."""

    holds: Sequence[Hold]  # in order
    mix: Callable[[Blocks], Blocks]  # is given sound that is held already


@dataclass(frozen=True)
class Film:
    """A video, and what kind of copy is to be made of it."""

    source: Source
    target: _Target
    burn: bool
    tracks: list[Track]  # if it is to be described; the first is the one

    @property
    def seconds(self) -> float:
        return self.source.timeline.length

    def write(self, srt: str, output: Path, soundtrack: Soundtrack | None = None) -> None:
        with _naming(self.source.path), tempfile.TemporaryDirectory() as folder:
            if not soundtrack:
                self._mux(srt, output, [], ())
            elif not self.target.picture_encoders:
                self._encode(next(iter(self.tracks), None), soundtrack, output, self.target.muxer, described=True)
            else:
                self._mux(srt, output, self._new_sounds(soundtrack, Path(folder)), soundtrack.holds)

    def _new_sounds(self, soundtrack: Soundtrack, folder: Path) -> list[NewSound]:
        """The described track and, if the film is held, the originals, which must wait with it."""
        muxer = "mp4" if self.target.sound_encoders == ("aac",) else self.target.muxer  # it notes the encoder's delay
        tracks = [next(iter(self.tracks), None), *(self.tracks if soundtrack.holds else ())]
        return [self._encode(each, soundtrack, folder / str(n), muxer, not n) for n, each in enumerate(tracks)]

    def _encode(self, track: Track | None, soundtrack: Soundtrack, path: Path, muxer: str, described: bool) -> NewSound:
        needed = min(track.channels if track else 1, self.target.most_channels)
        channels, each = min(count for count in LAYOUTS if count >= needed), RATE / self.source.rate
        holds, shift = [], 0
        for hold in soundtrack.holds:  # a frame may not be a whole number of samples, so round the sum
            holds.append((round(hold.frame * each), round((shift + hold.frames) * each) - round(shift * each)))
            shift += hold.frames
        blocks = ffmpeg.read_sound(self.source.path, track, RATE, channels) if track else ()
        held = with_holds(padded(blocks, math.ceil(self.seconds * RATE), channels), holds)
        sound = NewSound(path, track.language if track else "und", described)
        encoder = ffmpeg.choose("encoder", *self.target.sound_encoders)
        ffmpeg.write_sound(soundtrack.mix(held) if described else held, channels, encoder, muxer, sound)
        return sound

    def _mux(self, srt: str, output: Path, new_sounds: list[NewSound], holds: Sequence[Hold]) -> None:
        source, target = self.source, replace(self.target, pictures=()) if holds else self.target
        if None in source.sounds:
            log.warning("%s: a sound track that FFmpeg cannot decode is left out.", source.path)
        seconds = self.seconds + sum(hold.frames for hold in holds) / source.rate
        # Only trying tells whether a container takes a stream as it is. If not, encode the sound, and then both.
        no_sound = replace(target, sounds=())
        plans = (_plan(source, each, self.burn) for each in (target, no_sound, replace(no_sound, pictures=())))
        if new_sounds:
            kept = [] if holds else [track.number for track in self.tracks]
            plans = (
                replace(plan, sounds={n: plan.sounds[n] for n in kept}, new_sounds=new_sounds, holds=holds)
                for plan in plans
            )
        for plan, _ in groupby(plans):
            if (error := ffmpeg.write(source, plan, srt, output) or _fault(output, seconds)) is None:
                return
        raise VideoError(f"ffmpeg could not write it ({error}).")


def open_film(video: Path, output: Path, burn: bool = False, speak: bool = False, pause: bool = False) -> Film:
    """Raises now what writing would raise for want of a readable video or an able ffmpeg program."""
    targets = _TARGETS | (_SOUND_ALONE if speak and not burn else {})
    if not (target := targets.get(output.suffix.lower())):
        hint = " Sound alone needs `--speak`, without `--burn`." if output.suffix.lower() in _SOUND_ALONE else ""
        raise UsageError(f"{output}: choose an output that ends in {', '.join(targets)}.{hint}")
    ffmpeg.check_installed()
    with _naming(video):
        source = read_source(video)
        ffmpeg.choose("muxer", target.muxer)
        if target.picture_encoders:
            _plan(source, replace(target, pictures=()) if pause else target, burn)
        if not speak:
            return Film(source, target, burn, [])
        ffmpeg.choose("encoder", *target.sound_encoders)
        for name in ffmpeg.SOUND_FILTERS:
            ffmpeg.choose("filter", name, needed_by="`--speak`")
        if source.sounds and not any(source.sounds):
            raise VideoError("FFmpeg cannot decode its sound, so its dialogue cannot be found. Convert it to AAC.")
        return Film(source, target, burn, read_tracks(source))


def _plan(source: Source, target: _Target, burn: bool) -> Plan:
    if burn:
        ffmpeg.choose("filter", "subtitles", needed_by="`--burn`")
    sounds = {
        number: COPY if codec in target.sounds else ffmpeg.choose("encoder", *target.sound_encoders)
        for number, codec in enumerate(source.sounds)
        if codec
    }
    copied = not burn and _plays(source, target) and _survives_copying(source, target)
    picture = COPY if copied else ffmpeg.choose("encoder", *target.picture_encoders)
    return Plan(target.muxer, picture, sounds, None if burn else ffmpeg.choose("encoder", target.subtitles))


def _plays(source: Source, target: _Target) -> bool:
    common = ("yuv420p", "yuvj420p") if source.codec == "h264" else ("yuv420p", "yuva420p", "yuv420p10le")
    in_browsers = source.pixel_format in common and source.usual_matrix
    return source.codec in target.pictures and (in_browsers or not target.for_browsers)


def _survives_copying(source: Source, target: _Target) -> bool:
    """What a container says about the picture is lost, unless the ffmpeg program writes it again."""
    stamps, hidden = source.timeline.stamps, source.timeline.hidden
    spliced = any(stamps[0] <= stamp <= stamps[-1] for stamp in hidden)
    if source.container not in _TIMED or source.cropped or spliced:
        return False
    if source.turned or hidden:
        return source.container == target.demuxer == "mov"
    return not source.transparent or source.container == target.demuxer


def _fault(output: Path, expected: float) -> str | None:
    """The program can report success for a file that is empty, or that has a gap where recordings were joined."""
    try:
        seconds = read_source(output).timeline.length
    except VideoError:
        return "its copy could not be read back"
    return f"its copy lasted {seconds:.1f} s" if abs(seconds - expected) > _SLACK else None


@contextmanager
def _naming(video: Path) -> Iterator[None]:
    try:
        yield
    except VideoError as error:
        raise VidcapError(f"{video}: {error}") from error
