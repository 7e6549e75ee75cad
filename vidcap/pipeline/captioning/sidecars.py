"""Write each video's captions into a file beside it."""

from collections import Counter
from pathlib import Path

from vidcap.data.names import clip_id, has_video_extension
from vidcap.files import bytes_digest, write_bytes
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.discovery import absolute
from vidcap.workspace.workdir import Workdir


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


def write_sidecar(path: Path, text: str, model: str, workdir: Workdir) -> None:
    """Such a file has no place to say which model wrote it, and `train` may find it, so that is recorded first."""
    content = text.encode(errors="backslashreplace")
    Catalogue(workdir).add_written(bytes_digest(content), model)
    write_bytes(path, content)
