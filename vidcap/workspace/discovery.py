"""Find the videos that a list of files and folders names, and give each an id."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from vidcap.data.names import clip_id
from vidcap.errors import UsageError
from vidcap.files import PathLike
from vidcap.media.sequence import is_clip, numbered_images
from vidcap.workspace.clutter import is_system_folder, is_video, passed_over

log = logging.getLogger(__name__)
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
    """The videos, in a stable order, and the cause for each path that gave none. Says what else a folder holds."""
    if not paths:
        raise UsageError("No videos were given.")
    videos: dict[str, Video] = {}
    failed: dict[Path, str] = {}
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a permission error)
            found = _videos_in(path, workdir, failed)
            if not found:
                failed.setdefault(path, "this folder holds no videos.")
        else:
            found = [Video(clip_id(path.name), path, path.parent)]
        for video in found:
            videos.setdefault(absolute(video.path), video)
    return _told_apart(list(videos.values())), failed


def _videos_in(root: Path, workdir: Path, failed: dict[Path, str]) -> list[Video]:
    """The video files, and each folder that has a video's frames and no video in it or below it."""
    skipped: list[Path] = []
    files = list(_walk(root, _barred(root, workdir), failed, skipped))
    videos = list(filter(is_video, files))
    with_videos = {folder for file in videos for folder in file.parents}
    others = defaultdict(list)
    for file in files:
        if file.parent not in with_videos:
            others[file.parent].append(file)
    series = {folder: images for folder, inside in others.items() if (images := numbered_images(inside))}
    clips = {folder: images for folder, images in series.items() if is_clip(images)}
    albums = [folder for folder in series if folder not in clips]
    if root in clips:
        clips = {root: clips[root]}
    used = set(videos).union(*clips.values())
    _say_once(absolute(root), passed_over(root, [file for file in files if file not in used], skipped, albums))
    if root in clips:
        whole = Path(absolute(root))
        return [Video(whole.name, root, whole.parent)]
    return [Video(clip_id(path.relative_to(root).as_posix()), path, root) for path in [*videos, *clips]]


@lru_cache(maxsize=1024)
def _say_once(folder: str, lines: tuple[str, ...]) -> None:
    """One command may look through a folder several times."""
    for line in lines:
        log.info("%s", line)


def walk(folder: Path, workdir: Path, failed: dict[Path, str]) -> Iterator[Path]:
    """The user's files below `folder`, outside the working folder. Folders that cannot be read go into `failed`."""
    return _walk(folder, _barred(folder, workdir), failed, [])


def _barred(folder: Path, workdir: Path) -> set[str]:
    return {os.path.realpath(workdir)} - {os.path.realpath(folder)}


def _walk(folder: Path, barred: set[str], failed: dict[Path, str], skipped: list[Path]) -> Iterator[Path]:
    """Links are followed, but never back into a folder above them. What is not the user's goes into `skipped`."""
    real = os.path.realpath(folder)
    if real in barred:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        failed[folder] = f"{error.strerror}."
        return
    for entry in entries:
        path, is_folder = folder / entry.name, os.path.isdir(entry)  # noqa: PTH112
        if entry.name.startswith(".") or (is_folder and is_system_folder(path)):  # a dot covers macOS's ._clip.mp4
            skipped.append(path)
        elif is_folder:
            yield from _walk(path, barred | {real}, failed, skipped)
        else:
            yield path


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
