"""Write a copy of a video that carries its timed descriptions."""

from pathlib import Path

from vidcap.errors import UsageError, VidcapError
from vidcap.files import replacing
from vidcap.media.render import add_subtitles, check_render
from vidcap.pipeline.commands.caption import Model
from vidcap.text.formats import FORMATS


def check_paths(video: Path, output: Path, overwrite: bool, burn: bool = False) -> None:
    """Call this before loading a model."""
    if not video.is_file():
        raise VidcapError(f"{video}: there is no such video file.")
    if output.exists() and output.samefile(video):
        raise UsageError(f"{output}: this is the input, which is never overwritten. Choose another output.")
    if output.is_dir() or (output.exists() and not overwrite):
        raise UsageError(f"{output}: it exists. Choose another output, or pass `--overwrite`.")
    check_render(video, output, burn)


def render(model: Model, video: Path, output: Path, burn: bool, segments: str, beam: int | None) -> int:
    """Returns the number of cues."""
    result = model.caption_all(video, beam=beam, segments=segments)
    if result.failed:
        raise VidcapError(f"{output} was not written.")
    with replacing(output) as temporary:
        add_subtitles(video, "".join(FORMATS["srt"](result.captions)), temporary, output.suffix, burn)
    return len(result.captions)
