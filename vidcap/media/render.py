"""Write a subtitled copy of a video that plays as the original does. Streams are copied only where that is safe."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from vidcap.errors import UsageError, VidcapError, VideoError
from vidcap.media import ffmpeg
from vidcap.media.ffmpeg import COPY, Plan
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
_TIMED = ("mov", "matroska", "mpegts", "flv", "ivf")  # these say when each frame is shown; AVI, for one, does not
_SLACK = 0.5  # seconds by which a copy's length may differ


def check_render(video: Path, output: Path, burn: bool) -> None:
    """Raise now what `add_subtitles` would raise for want of a readable video or an able ffmpeg program."""
    if output.suffix.lower() not in _TARGETS:
        raise UsageError(f"{output}: choose an output that ends in {', '.join(_TARGETS)}.")
    ffmpeg.check_installed()
    with _naming(video):
        _plan(read_source(video), _TARGETS[output.suffix.lower()], burn)


def add_subtitles(video: Path, srt: str, output: Path, suffix: str, burn: bool) -> None:
    """Write `output` in the container that `suffix` names."""
    target = _TARGETS[suffix.lower()]
    with _naming(video):
        source = read_source(video)
        if None in source.sounds:
            log.warning("%s: a sound track that FFmpeg cannot decode is left out.", video)
        # Only trying tells whether a container takes a stream as it is. If not, encode the sound, and then both.
        no_sound = replace(target, sounds=())
        plans = (_plan(source, each, burn) for each in (target, no_sound, replace(no_sound, pictures=())))
        for plan, _ in groupby(plans):
            if (error := ffmpeg.write(source, plan, srt, output) or _fault(source, output)) is None:
                return
        raise VideoError(f"ffmpeg could not write it ({error}).")


def _plan(source: Source, target: _Target, burn: bool) -> Plan:
    ffmpeg.choose("muxer", target.muxer)
    if burn:
        ffmpeg.choose("filter", "subtitles")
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


def _fault(source: Source, output: Path) -> str | None:
    """The program can report success for a file that is empty, or that has a gap where recordings were joined."""
    try:
        seconds = read_source(output).timeline.length
    except VideoError:
        return "its copy could not be read back"
    return f"its copy lasted {seconds:.1f} s" if abs(seconds - source.timeline.length) > _SLACK else None


@contextmanager
def _naming(video: Path) -> Iterator[None]:
    try:
        yield
    except VideoError as error:
        raise VidcapError(f"{video}: {error}") from error
