"""Run the ffmpeg program. All use of ffmpeg-python."""

import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
from vidcap.media.pyav.contents import Chapter, Part
from vidcap.media.pyav.source import Source
from vidcap.text.cues import Cue
from vidcap.text.lettering import lettering

COPY, ATTACH = "copy", "attach"
LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}  # of sound that is encoded; Opus refuses some others
SOUND_FILTERS = ("aformat", "alimiter", "aresample")  # those that `read_sound` and `write_sound` use
_BLOCK = 2**16  # samples
_CEILING = 0.79  # -2 dB, as an encoder adds a little to the peaks
_INSTEAD = "or write subtitles with `caption -o FILE.vtt`."
_QUIET = ("-nostdin", "-loglevel", "error", "-y")
_PATIENCE = {"analyzeduration": "60M", "probesize": "100M"}  # microseconds and bytes, for a stream that starts late
_BT709 = {"colorspace": "bt709", "color_primaries": "bt709", "color_trc": "bt709"}
# The encoders' own defaults are coarse, or very slow.
_QUALITY: dict[str, dict[str, Any]] = {
    "libx264": {"crf": 20},
    "libopenh264": {"b": "8M"},
    "libvpx-vp9": {"crf": 30, "b": 0, "cpu-used": 4, "row-mt": 1},
    "libvpx": {"crf": 10, "b": "8M", "cpu-used": 4},
}


class Hold(NamedTuple):
    frame: int  # its number at the source's steady rate
    frames: int  # for how many more it is shown


class Stream(NamedTuple):
    """One of a new file's."""

    kind: str  # as a Part's
    origin: str | Path  # a specifier of one of the source's streams, or a file that holds just this one
    codec: str  # an encoder, COPY or, after all other streams, ATTACH
    tags: Mapping[str, str]
    flags: frozenset[str] = frozenset()
    own: Part | None = None  # what it was in the source
    cues: Sequence[Cue] = ()  # what it must show


@dataclass(frozen=True)
class Plan:
    muxer: str
    streams: Sequence[Stream]  # the picture first, if there is one
    tags: Mapping[str, str]
    free_tags: bool  # in MP4, tags may have any name, and there can be no cover
    chapters: Sequence[Chapter]
    seconds: float  # of the source's picture
    holds: Sequence[Hold] = ()
    burnt: Sequence[Cue] = ()
    in_order: bool = False  # an encoded picture's frames are stored as they are shown

    @property
    def encodes_picture(self) -> bool:
        return self.streams[0].kind == "video" and self.streams[0].codec != COPY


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


def write(source: Source, plan: Plan, output: Path, report: Callable[[float], None] = lambda _: None) -> str | None:
    """Returns the program's complaint, if it fails. `report` hears what share of a picture is encoded.

    A picture that is encoded comes from vidcap's own reader: what the program does with tags varies by version.
    The arguments are listed here, because ffmpeg-python can neither repeat an option nor read a file for tags alone.
    """
    files = {"tags.txt": _ffmetadata(plan)}
    inputs = [[*_listed(_PATIENCE), *_file(source.path)], ["-f", "ffmetadata", "-i", "tags.txt"]]
    options = ["-map_metadata", "1", "-map_metadata:s", "-1", "-map_chapters", "1"]
    frames: Iterable[np.ndarray] = ()
    for number, stream in enumerate(plan.streams):
        if stream.codec == ATTACH:
            options += "-attach", f"file:{stream.origin}"
        elif number == 0 and plan.encodes_picture:
            own = _reported(source.frames(plan.seconds), plan.seconds * source.rate, report)
            rest = _held(map(_even, own), plan.holds)
            height, width, _ = (first := next(rest)).shape
            frames, files["cues.ass"] = chain([first], rest), lettering(plan.burnt, width, height)
            options += "-map", f"{len(inputs)}:0", "-filter:0", _picture_filters(source, bool(plan.burnt))
            options += _listed(_BT709 | ({"bf": "0"} if plan.in_order else {}), ":0")
            raw = {"f": "rawvideo", "pix_fmt": "rgb24", "s": f"{width}x{height}", "framerate": source.rate}
            inputs.append([*_listed(raw), "-i", "pipe:"])
        elif isinstance(stream.origin, Path):
            options += "-map", f"{len(inputs)}:0"
            # Or the file's clock would start at its first cue.
            inputs.append([*_listed({"seek_timestamp": int(stream.kind == "subtitle")}), *_file(stream.origin)])
        else:
            options += "-map", f"0:{stream.origin}", *_listed(_filter(stream, source, plan.holds), f":{number}")
        options += _stream_options(number, stream)
    if plan.muxer in ("mp4", "mov"):  # with faststart, a browser can start before it has the whole file
        options += "-movflags", "+faststart" + "+use_metadata_tags" * plan.free_tags
        options += "-strict", "unofficial"  # or what marks a picture as 360° or 3D is lost
    # A broadcast's clock starts with the earliest stream in use, so the stored picture is always in use.
    in_use = ["-map", f"0:v:{source.number}", "-c", COPY, "-frames:v", "1", "-f", "null", "-"]
    outputs = [*in_use * plan.encodes_picture, *options, "-f", plan.muxer, f"file:{output.absolute()}"]
    return _run(["ffmpeg", *_QUIET, *chain(*inputs), *outputs], frames, files)


def read_sound(video: Path, track: Track, rate: int, channels: int) -> Iterator[np.ndarray]:
    """Blocks of (samples, channels), from 0 on a player's clock. Gaps in the track are silence."""
    # A late start is filled in below: the filter's `first_pts` would fill it again whenever the format changes.
    filters = f"aresample={rate}:async=1:min_hard_comp=0.03,aformat=flt:channel_layouts={LAYOUTS[channels]}"
    film = ffmpeg.input(f"file:{video.absolute()}", protocol_whitelist="file", **_PATIENCE)
    command = film[f"a:{track.number}"].output("pipe:", f="f32le", af=filters)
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


def write_sound(blocks: Blocks, channels: int, encoder: str, muxer: str, path: Path, limited: bool) -> None:
    """`blocks` are at RATE. Sound that is `limited` cannot clip."""
    raw = ffmpeg.input("pipe:", f="f32le", ar=RATE, ac=channels)
    if limited:
        raw = raw.filter("alimiter", limit=_CEILING, level=0)
    options = {"f": muxer, "c:a": encoder, "b:a": f"{80 * channels}k"}
    if encoder == "aac":
        options["aac_coder"] = "fast"  # FFmpeg's advice above 64 kbit/s a channel
    if error := _run(_arguments(raw.output(f"file:{path.absolute()}", **options)), blocks, {}):
        raise VideoError(f"ffmpeg could not write its sound ({error}).")


def _file(path: Path) -> list[str]:
    return ["-protocol_whitelist", "file", "-i", f"file:{path.absolute()}"]


def _listed(options: Mapping[str, object], specifier: str = "") -> list[str]:
    return [word for name, value in options.items() for word in (f"-{name}{specifier}", str(value))]


def _stream_options(number: int, stream: Stream) -> list[str]:
    tags = [word for name, value in stream.tags.items() for word in (f"-metadata:s:{number}", f"{name}={value}")]
    if stream.codec == ATTACH:
        return tags
    options = {"c": stream.codec, "disposition": "+".join(sorted(stream.flags)) or 0} | _QUALITY.get(stream.codec, {})
    if stream.codec == "mov_text":
        options["time_base"] = "1/1000"  # in microseconds, a gap of 36 minutes overflows
    return [*_listed(options, f":{number}"), *tags]


def _filter(stream: Stream, source: Source, holds: Sequence[Hold]) -> dict[str, str]:
    """For one of the source's streams, if the program is to encode it."""
    if stream.codec == COPY:
        return {}
    if stream.kind == "audio":
        return {"filter": f"aformat=channel_layouts={'|'.join(LAYOUTS.values())}"}
    delays = "".join(f"+gt(T,{float(at / source.rate)})*{float(frames / source.rate)}/TB" for at, frames in holds)
    return {"filter": f"setpts='PTS{delays}',pad=ceil(iw/2)*2:ceil(ih/2)*2,format=yuv420p"}


def _ffmetadata(plan: Plan) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[=;#\\\r\n[]", r"\\\g<0>", text) + " " * text.endswith("\\")  # or the line would run on

    def lines(tags: Mapping[str, str]) -> Iterator[str]:
        return (f"{escaped(name)}={escaped(value)}\n" for name, value in tags.items())

    text = [";FFMETADATA1\n", *lines(plan.tags)]
    for start, end, tags in plan.chapters:
        text += f"[CHAPTER]\nTIMEBASE=1/1000\nSTART={round(1000 * start)}\nEND={round(1000 * end)}\n", *lines(tags)
    return "".join(text)


def _reported(frames: Iterable[np.ndarray], total: float, report: Callable[[float], None]) -> Iterator[np.ndarray]:
    for number, rgb in enumerate(frames):
        report(number / total)
        yield rgb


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


def _picture_filters(source: Source, burn: bool) -> str:
    filters = ["yadif"] * (source.interlaced and not source.turned) + ["subtitles=cues.ass"] * burn
    tags = ":".join(map("=".join, _BT709.items()))
    return ",".join([*filters, "scale=out_color_matrix=bt709", "format=yuv420p", f"setparams={tags}"])


def _arguments(command: Any) -> list[str]:
    return command.global_args(*_QUIET).compile()


def _run(arguments: list[str], piped: Iterable[np.ndarray], files: Mapping[str, str]) -> str | None:
    # ffmpeg runs in this folder, so that no user's path has to survive a filter graph's quoting.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        for name, text in files.items():
            Path(folder, name).write_bytes(text.encode(errors="replace"))
        with (
            suppress(BrokenPipeError),  # it stopped early, and says why
            subprocess.Popen(arguments, cwd=folder, stdin=subprocess.PIPE, stderr=errors) as process,
        ):
            assert process.stdin
            try:
                process.stdin.writelines(array.tobytes() for array in piped)
                process.stdin.close()
                process.wait()
            except KeyboardInterrupt:  # or it might make its output again after that has been removed
                process.kill()
                process.wait()
                with suppress(BrokenPipeError):
                    process.stdin.close()
                raise
        return _complaint(process, errors)


def _complaint(process: "subprocess.Popen[bytes]", errors: IO[bytes]) -> str | None:
    if not process.wait():
        return None
    errors.seek(0)
    return " ".join(errors.read().decode(errors="replace").split())[-300:] or f"exit status {process.returncode}"
