"""Find the videos that a list of files and folders names, and give each an id."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vidcap.data.names import clip_id, has_video_extension
from vidcap.errors import UsageError
from vidcap.files import PathLike
from vidcap.media.sequence import numbered_images

Paths = PathLike | Iterable[PathLike]


@dataclass(frozen=True)
class Video:
    id: str
    path: Path  # as the user spelled it
    root: Path  # the folder that `id` is relative to


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def absolute(path: Path) -> str:
    """Without resolving links: a link's own name is the clip's name."""
    return os.path.abspath(path)  # noqa: PTH100


def find_videos(paths: list[Path], workdir: Path) -> tuple[list[Video], dict[Path, str]]:
    """The videos, in a stable order, and the cause for each path that gave none."""
    if not paths:
        raise UsageError("No videos were given.")
    videos: dict[str, Video] = {}
    failed: dict[Path, str] = {}
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a permission error)
            found = _videos_in(path, list(walk(path, workdir, failed)))
            if not found:
                failed.setdefault(path, "this folder holds no videos.")
        else:
            found = [Video(clip_id(path.name), path, path.parent)]
        for video in found:
            videos.setdefault(absolute(video.path), video)
    return _told_apart(list(videos.values())), failed


def _videos_in(root: Path, files: list[Path]) -> list[Video]:
    """The video files, and each folder that has numbered images and no video in it or below it."""
    videos = [file for file in files if has_video_extension(file.name)]
    with_videos = {folder for file in videos for folder in file.parents}
    others = defaultdict(list)
    for file in files:
        if file.parent not in with_videos:
            others[file.parent].append(file)
    sequences = [folder for folder, inside in others.items() if numbered_images(inside)]
    if root in sequences:
        whole = Path(absolute(root))
        return [Video(whole.name, root, whole.parent)]
    return [Video(clip_id(path.relative_to(root).as_posix()), path, root) for path in videos + sequences]


def walk(folder: Path, workdir: Path, failed: dict[Path, str]) -> Iterator[Path]:
    """The files below `folder`, outside the working folder. Folders that cannot be read go into `failed`."""
    return _walk(folder, {os.path.realpath(workdir)} - {os.path.realpath(folder)}, failed)


def _walk(folder: Path, barred: set[str], failed: dict[Path, str]) -> Iterator[Path]:
    """Links are followed, but never back into a folder above them."""
    real = os.path.realpath(folder)
    if real in barred:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        failed[folder] = f"{error.strerror}."
        return
    for entry in entries:
        if entry.name.startswith("."):  # hidden, which covers macOS's ._clip.mp4
            continue
        if os.path.isdir(entry):  # noqa: PTH112
            yield from _walk(folder / entry.name, barred | {real}, failed)
        else:
            yield folder / entry.name


def _told_apart(videos: list[Video]) -> list[Video]:
    """Lengthen ids that clash: a.mp4 and a.mov keep their extensions, train/a and test/a gain their folders."""
    while True:
        sharing = defaultdict(list)
        for number, video in enumerate(videos):
            sharing[video.id].append(number)
        clashes = [numbers for numbers in sharing.values() if len(numbers) > 1]
        if not clashes:
            return videos
        for numbers in clashes:
            one_folder = len({absolute(videos[number].path.parent) for number in numbers}) == 1
            for number in numbers:
                videos[number] = _lengthened(videos[number], one_folder)


def _lengthened(video: Video, by_extension: bool) -> Video:
    root = Path(absolute(video.root))
    if by_extension or root == root.parent:
        return replace(video, id=Path(absolute(video.path)).relative_to(root).as_posix())
    return replace(video, id=f"{root.name}/{video.id}", root=root.parent)
