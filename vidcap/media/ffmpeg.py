"""Run the ffmpeg program. All use of ffmpeg-python."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import ffmpeg
import numpy as np

from vidcap.errors import VidcapError
from vidcap.media.pyav.source import Source

COPY = "copy"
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


@dataclass(frozen=True)
class Plan:
    """For each stream, an encoder or COPY."""

    muxer: str
    picture: str
    sounds: dict[int, str]  # by their numbers among the source's audio streams
    subtitles: str | None  # None draws them into the picture


def check_installed() -> None:
    if not shutil.which("ffmpeg"):
        raise VidcapError(f"`render` needs the ffmpeg program. Install it, {_INSTEAD}")


def choose(kind: str, *names: str) -> str:
    """The first of these that the program has. `kind` is "encoder", "filter" or "muxer"."""
    program = shutil.which("ffmpeg") or "ffmpeg"
    for name in names:
        if name in _abilities(program, kind):
            return name
    needs = "`--burn`" if kind == "filter" else "this output"
    raise VidcapError(
        f"{program}: {needs} needs the {names[0]} {kind}, which it lacks. Install a full build, {_INSTEAD}"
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
    original = ffmpeg.input(f"file:{source.path.absolute()}", protocol_whitelist="file", **_PATIENCE)
    picture = stored = original[f"v:{source.number}"]
    options: dict[str, Any] = {"f": plan.muxer, "c:v": plan.picture}
    frames: Iterable[np.ndarray] = ()
    if plan.picture != COPY:
        rest = map(_even, source.frames())
        first = next(rest)
        frames = chain([first], rest)
        picture = _piped(source, first, burn=plan.subtitles is None)
        options |= _QUALITY[plan.picture] | _BT709
    streams = [picture, *(original[f"a:{number}"] for number in plan.sounds)]
    for number, encoder in enumerate(plan.sounds.values()):
        options[f"c:a:{number}"] = encoder
        if encoder != COPY:  # Opus refuses some layouts, such as AC-3's 5.1
            options[f"filter:a:{number}"] = "aformat=channel_layouts=mono|stereo|5.1|7.1"
    if plan.subtitles:
        streams.append(ffmpeg.input("cues.srt")["s"])
        options |= {"c:s": plan.subtitles, "metadata:s:s:0": "title=Descriptions"}
    if plan.muxer in ("mp4", "mov"):
        options["movflags"] = "+faststart"  # a browser can start before it has the whole file
    command = ffmpeg.output(*streams, f"file:{output.absolute()}", **options)
    if plan.picture != COPY:
        # A broadcast's clock starts with the earliest stream in use, so the stored picture must be in use too.
        # Coming first, this also makes the original the first input, whose title and other tags are kept.
        command = ffmpeg.merge_outputs(stored.output("-", c=COPY, f="null", **{"frames:v": 1}), command)
    return _run(command.global_args("-nostdin", "-loglevel", "error").compile(overwrite_output=True), frames, srt)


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


def _run(arguments: list[str], frames: Iterable[np.ndarray], srt: str) -> str | None:
    # ffmpeg runs in this folder, so that no user's path has to survive a filter graph's quoting.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        Path(folder, "cues.srt").write_text(srt, encoding="utf-8")
        with (
            suppress(BrokenPipeError),  # it stopped early, and says why
            subprocess.Popen(arguments, cwd=folder, stdin=subprocess.PIPE, stderr=errors) as process,
        ):
            assert process.stdin
            process.stdin.writelines(rgb.tobytes() for rgb in frames)
        if not process.wait():
            return None
        errors.seek(0)
        return " ".join(errors.read().decode(errors="replace").split())[-300:] or f"exit status {process.returncode}"
