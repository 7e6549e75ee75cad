"""Name the file beside each video that takes its captions."""

from collections import Counter
from pathlib import Path

from vidcap.data.names import clip_id, has_video_extension
from vidcap.workspace.discovery import absolute


def sidecar_paths(videos: list[Path], suffix: str) -> dict[Path, Path]:
    """clip.txt for clip.mp4, but clip.mp4.txt if there is a clip.mov too."""
    folders = {Path(absolute(video)).parent for video in videos}
    stems = Counter(
        folder / clip_id(file.name)
        for folder in folders
        if folder.is_dir()
        for file in folder.iterdir()
        if has_video_extension(file.name)
    )
    paths = {}
    for video in videos:
        whole = Path(absolute(video))
        stem = whole.with_name(clip_id(whole.name))
        paths[video] = Path(f"{whole if stems[stem] > 1 else stem}{suffix}")
    return paths
