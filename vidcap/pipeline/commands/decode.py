"""Stage 1 alone: cache each video's sampled frames."""

from contextlib import closing
from pathlib import Path

from vidcap.configs.recipe import DEFAULT_FPS, Sampling
from vidcap.files import PathLike
from vidcap.media import frame_cache
from vidcap.pipeline.decoding import Decoding, identify, settle, stream_frames
from vidcap.pipeline.report import Report, conclude
from vidcap.workspace.discovery import Paths, as_paths, find_videos
from vidcap.workspace.workdir import Workdir


def decode(
    paths: Paths,
    *,
    png: PathLike | None = None,
    fps: float = DEFAULT_FPS,
    max_frames: int | None = None,
    decoder: str = "auto",
    workers: int | None = None,
    workdir: PathLike | None = None,
) -> Report:
    """Cache the frames of files and folders losslessly, for `extract` to reuse.

    With `png`, also write them as `png`/<id>/000000.png, ... Bad files are skipped, and listed in the report.
    """
    folder, sampling, options = Workdir.at(workdir), Sampling(fps, max_frames), Decoding(decoder, workers)
    videos, unfound = find_videos(as_paths(paths), folder.root)
    clips, failed = identify(videos, unfound, folder)
    missing = [clip for clip in clips if not frame_cache.is_sound(folder.cached_frames(clip.digest, sampling))]
    with closing(stream_frames(missing, folder, sampling, options)) as events:
        failed |= settle(missing, events, "Decoding")
    if png is not None:
        for clip in clips:
            if clip.path not in failed:
                frame_cache.export(folder.cached_frames(clip.digest, sampling), Path(png, clip.id))
    return conclude(folder, clips, missing, failed)
