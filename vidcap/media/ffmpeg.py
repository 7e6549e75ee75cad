"""Write a subtitled copy of a video with the ffmpeg program. All use of ffmpeg-python."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import ffmpeg

from vidcap.errors import UsageError, VidcapError

# By extension: FFmpeg's names for the container, and for its kind of subtitles.
_CONTAINERS = {
    ".mp4": ("mp4", "mov_text"),
    ".m4v": ("mp4", "mov_text"),
    ".mov": ("mov", "mov_text"),
    ".mkv": ("matroska", "srt"),
    ".webm": ("webm", "webvtt"),
}


def check_render(output: Path) -> None:
    if output.suffix.lower() not in _CONTAINERS:
        raise UsageError(f"{output}: choose an output that ends in {', '.join(_CONTAINERS)}.")
    if not shutil.which("ffmpeg"):
        raise VidcapError(
            "`render` needs the ffmpeg program. Install it, or write subtitles with `caption -o FILE.vtt`."
        )


def add_subtitles(video: Path, srt: str, output: Path, suffix: str, burn: bool) -> None:
    """Streams are copied where the container that `suffix` names allows it, and encoded again where not."""
    container, subtitle_codec = _CONTAINERS[suffix.lower()]
    with tempfile.TemporaryDirectory() as folder:
        # ffmpeg runs in this folder, so that no user's path has to survive a filter graph's quoting.
        Path(folder, "cues.srt").write_text(srt, encoding="utf-8")
        source = ffmpeg.input(f"file:{video.absolute()}", protocol_whitelist="file")
        streams = [source["V:0"], source["a?"]]
        if burn:
            streams[0] = streams[0].filter("subtitles", "cues.srt")
        else:
            streams.append(ffmpeg.input("cues.srt")["s"])
        for copied in [("a",), ()] if burn else [("v", "a"), ("v",), ("a",), ()]:
            options = {f"c:{kind}": "copy" for kind in copied} | {"f": container}
            options |= {} if burn else {"c:s": subtitle_codec, "metadata:s:s:0": "title=Descriptions"}
            command = ffmpeg.output(*streams, f"file:{output.absolute()}", **options)
            arguments = command.global_args("-nostdin", "-loglevel", "error").compile(overwrite_output=True)
            finished = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, errors="replace")
            if finished.returncode == 0:
                return
    raise VidcapError(f"{video}: ffmpeg could not write it ({' '.join(finished.stderr.split())[-300:]}).")
