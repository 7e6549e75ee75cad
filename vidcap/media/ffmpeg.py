"""Run the ffmpeg program. All use of ffmpeg-python."""

import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain, count, repeat
from pathlib import Path
from typing import IO, Any, NamedTuple

import ffmpeg
import numpy as np

from vidcap.errors import VidcapError, VideoError
from vidcap.media.mixing import RATE, Blocks
from vidcap.media.pyav.audio import Track
from vidcap.media.pyav.source import Source

COPY = "copy"
LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}  # of sound that is encoded; Opus refuses some others
SOUND_FILTERS = ("aformat", "alimiter", "aresample")  # those that `read_sound` and `write_sound` use
_BLOCK = 2**16  # samples
_CEILING = 0.79  # -2 dB, as an encoder adds a little to the peaks
_INSTEAD = "or write subtitles with `caption -o FILE.vtt`."
_PATIENCE = {"analyzeduration": "60M", "probesize": "100M"}  # microseconds and bytes, for a stream that starts late
_BT709 = {"colorspace": "bt709", "color_primaries": "bt709", "color_trc": "bt709"}
# The encoders' own defaults are coarse, or very slow.
_QUALITY: dict[str, dict[str, Any]] = {
    "libx264": {"crf": 20},
    "libopenh264": {"b:v": "8M"},
    "libvpx-vp9": {"crf": 30, "b:v": 0, "cpu-used": 4, "row-mt": 1},
    "libvpx": {"crf": 10, "b:v": "8M", "cpu-used": 4},
}


class Hold(NamedTuple):
    frame: int  # its number at the source's steady rate
    frames: int  # for how many more it is shown


class NewSound(NamedTuple):
    """A file that `write_sound` made."""

    path: Path
    language: str
    described: bool


@dataclass(frozen=True)
class Plan:
    """For each stream, an encoder or COPY."""

    muxer: str
    picture: str
    sounds: dict[int, str]  # by their numbers among the source's audio streams
    subtitles: str | None  # None draws them into the picture
    new_sounds: Sequence[NewSound] = ()  # these come first
    holds: Sequence[Hold] = ()


def check_installed() -> None:
    if not shutil.which("ffmpeg"):
        raise VidcapError(f"`render` needs the ffmpeg program. Install it, {_INSTEAD}")


def choose(kind: str, *names: str, needed_by: str = "this output") -> str:
    """The first of these that the program has. `kind` is "encoder", "filter" or "muxer"."""
    program = shutil.which("ffmpeg") or "ffmpeg"
    for name in names:
        if name in _abilities(program, kind):
            return name
    raise VidcapError(
        f"{program}: {needed_by} needs the {names[0]} {kind}, which it lacks. Install a full build, {_INSTEAD}"
    )


@cache
def _abilities(program: str, kind: str) -> set[str]:
    try:
        listing = subprocess.run([program, f"-{kind}s"], capture_output=True, text=True, errors="replace", check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise VidcapError(f"{program}: this ffmpeg does not run. Install it again, {_INSTEAD}") from error
    return {words[1] for words in map(str.split, listing.stdout.splitlines()) if len(words) > 1}  # after the flags


def write(source: Source, plan: Plan, srt: str, output: Path) -> str | None:
    """Returns the program's complaint, if it fails.

    A picture that is encoded comes from vidcap's own reader: what the program does with tags varies by version.
    """
    original = _input(source.path)
    picture = stored = original[f"v:{source.number}"]
    options: dict[str, Any] = {"f": plan.muxer, "c:v": plan.picture}
    frames: Iterable[np.ndarray] = ()
    if plan.picture != COPY:
        rest = _held(map(_even, source.frames()), plan.holds)
        first = next(rest)
        frames = chain([first], rest)
        picture = _piped(source, first, burn=bool(srt) and plan.subtitles is None)
        options |= _QUALITY[plan.picture] | _BT709
    added = [_input(each.path)["a"] for each in plan.new_sounds]
    streams = [picture, *added, *(original[f"a:{number}"] for number in plan.sounds)]
    for number, encoder in enumerate([COPY] * len(added) + list(plan.sounds.values())):
        options[f"c:a:{number}"] = encoder
        if encoder != COPY:
            options[f"filter:a:{number}"] = f"aformat=channel_layouts={'|'.join(LAYOUTS.values())}"
        if added:
            options[f"disposition:a:{number}"] = "-default"
    for number, sound in enumerate(plan.new_sounds):
        options |= _tags(number, sound, plan.muxer)
    if plan.holds:
        options["map_chapters"] = -1  # they would come too soon
    if plan.subtitles and srt:
        streams.append(ffmpeg.input("cues.srt")["s"])
        options |= {"c:s": plan.subtitles, "metadata:s:s:0": "title=Descriptions"}
    if plan.muxer in ("mp4", "mov"):
        options["movflags"] = "+faststart"  # a browser can start before it has the whole file
    command = ffmpeg.output(*streams, f"file:{output.absolute()}", **options)
    if plan.picture != COPY:
        # A broadcast's clock starts with the earliest stream in use, so the stored picture must be in use too.
        # Coming first, this also makes the original the first input, whose title and other tags are kept.
        command = ffmpeg.merge_outputs(stored.output("-", c=COPY, f="null", **{"frames:v": 1}), command)
    return _run(command, frames, srt)


def read_sound(video: Path, track: Track, rate: int, channels: int) -> Iterator[np.ndarray]:
    """Blocks of (samples, channels), from 0 on a player's clock. Gaps in the track are silence."""
    # A late start is filled in below: the filter's `first_pts` would fill it again whenever the format changes.
    filters = f"aresample={rate}:async=1:min_hard_comp=0.03,aformat=flt:channel_layouts={LAYOUTS[channels]}"
    command = _input(video)[f"a:{track.number}"].output("pipe:", f="f32le", af=filters)
    lead, size = round(track.start * rate), 4 * channels
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(_arguments(command), stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        assert process.stdout
        process.stdout.read(size * max(0, -lead))
        for start in count(0, _BLOCK):
            silent = min(max(0, lead - start), _BLOCK)
            if not (block := bytes(size * silent) + process.stdout.read(size * (_BLOCK - silent))):
                break
            yield np.nan_to_num(np.frombuffer(block, "<f4"), posinf=1, neginf=-1).reshape(-1, channels)
        if error := _complaint(process, errors):
            raise VidcapError(f"{video}: its sound could not be read ({error}). Try `ffmpeg -i IN OUT.mp4` first.")


def write_sound(blocks: Blocks, channels: int, encoder: str, muxer: str, sound: NewSound) -> None:
    """`blocks` are at RATE. Described sound goes through a limiter, so it cannot clip."""
    raw = ffmpeg.input("pipe:", f="f32le", ar=RATE, ac=channels)
    if sound.described:
        raw = raw.filter("alimiter", limit=_CEILING, level=0)
    options = {"f": muxer, "c:a": encoder, "b:a": f"{80 * channels}k"} | _tags(0, sound, muxer)
    if encoder == "aac":
        options["aac_coder"] = "fast"  # FFmpeg's advice above 64 kbit/s a channel
    if error := _run(raw.output(f"file:{sound.path.absolute()}", **options), blocks):
        raise VideoError(f"ffmpeg could not write its sound ({error}).")


def _input(path: Path) -> Any:
    return ffmpeg.input(f"file:{path.absolute()}", protocol_whitelist="file", **_PATIENCE)


def _tags(number: int, sound: NewSound, muxer: str) -> dict[str, str]:
    tags = {f"metadata:s:a:{number}": f"language={sound.language}"}
    if sound.described:
        name = "handler_name" if muxer in ("mp4", "mov") else "title"
        tags["metadata:s:a:00"] = f"{name}=Audio description"  # it is the first; ffmpeg-python takes an option once
        tags[f"disposition:a:{number}"] = "default+visual_impaired+descriptions"
    return tags


def _held(frames: Iterable[np.ndarray], holds: Sequence[Hold]) -> Iterator[np.ndarray]:
    extra = Counter[int]()
    for hold in holds:
        extra[hold.frame] += hold.frames
    for number, rgb in enumerate(frames):
        yield from repeat(rgb, 1 + extra.pop(number, 0))
    yield from repeat(rgb, extra.total())  # a hold at the very end


def _even(rgb: np.ndarray) -> np.ndarray:
    """4:2:0 needs even sides."""
    return np.pad(rgb, ((0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)), "edge")


def _piped(source: Source, first: np.ndarray, burn: bool) -> Any:
    size = f"{first.shape[1]}x{first.shape[0]}"
    picture = ffmpeg.input("pipe:", f="rawvideo", pix_fmt="rgb24", s=size, framerate=source.rate)
    if source.interlaced and not source.turned:
        picture = picture.filter("yadif")
    if burn:
        picture = picture.filter("subtitles", "cues.srt")
    picture = picture.filter("scale", out_color_matrix="bt709").filter("format", "yuv420p")
    return picture.filter("setparams", **_BT709)


def _arguments(command: Any) -> list[str]:
    return command.global_args("-nostdin", "-loglevel", "error").compile(overwrite_output=True)


def _run(command: Any, piped: Iterable[np.ndarray], srt: str = "") -> str | None:
    # ffmpeg runs in this folder, so that no user's path has to survive a filter graph's quoting.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        Path(folder, "cues.srt").write_text(srt, encoding="utf-8")
        with (
            suppress(BrokenPipeError),  # it stopped early, and says why
            subprocess.Popen(_arguments(command), cwd=folder, stdin=subprocess.PIPE, stderr=errors) as process,
        ):
            assert process.stdin
            process.stdin.writelines(array.tobytes() for array in piped)
        return _complaint(process, errors)


def _complaint(process: "subprocess.Popen[bytes]", errors: IO[bytes]) -> str | None:
    if not process.wait():
        return None
    errors.seek(0)
    return " ".join(errors.read().decode(errors="replace").split())[-300:] or f"exit status {process.returncode}"
