"""Find the videos that a list of files and folders names, give each an id, and say what else was passed over."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from vidcap.data.names import ANNOTATION_EXTENSIONS, clip_id, has_sound_extension, has_video_extension, recording_id
from vidcap.errors import UsageError, count, some
from vidcap.files import PathLike
from vidcap.media.sequence import is_clip, numbered_images

log = logging.getLogger(__name__)
Paths = PathLike | Iterable[PathLike]

# Folders of previews, proxies, snapshots and deleted files. Each pattern matches the end of a path.
_SYSTEM_FOLDERS = (
    r"@(eaDir|tmp|sharebin|sharesnap|Recycle|Recently-Snapshot|Transcode|__thumb)",  # Synology, QNAP
    r"#recycle|[#~]snapshot|trashbox|Network Recycle Bin( \d+)?",  # those and other NAS boxes
    r"\$RECYCLE\.BIN|(?-i:RECYCLE[DR]|Recycle Bin)|System Volume Information|FOUND\.\d{3}",  # Windows
    r"__MACOSX|Network Trash Folder|Temporary Items|Backups\.backupdb",  # macOS
    r"lost\+found|LOST\.DIR",  # Linux, Android
    r"(M4ROOT|XDROOT)/(SUB|THMBNL)",  # Sony's cards
    r"[^/]*\.photoslibrary/(resources|private|scopes)|[^/]*\.lrdata",  # Photos, Lightroom
    r"[^/]*\.(fcpbundle|imovielibrary)/[^/]+/(Render Files|Transcoded Media)",  # Final Cut, iMovie
    r"Adobe Premiere Pro Video Previews|CacheClip",  # Premiere, Resolve
    r"Plex Versions|[^/]*\.trickplay",  # Plex, Jellyfin
)
_SYSTEM_FOLDER = re.compile(rf"(^|/)({'|'.join(_SYSTEM_FOLDERS)})\Z", re.IGNORECASE)

# Extensions that other kinds of file have too, and how a video starts. An empty file is a failed copy of one.
_NOT_TEXT = rb"(?s).*[\0\xff]|\Z"
_START_CODE = rb"\0{2,3}\x01"
_SIGNATURES = {
    ".ts": _NOT_TEXT,  # or TypeScript
    ".mts": _NOT_TEXT,
    ".dif": _NOT_TEXT,  # or a spreadsheet
    ".nut": _NOT_TEXT,  # or a script
    ".mod": rb"\0+\x01\xba|\Z",  # or go.mod, or music
    ".dat": rb"\0\0\x01\xba|(?s:RIFF....CDXA)",  # a Video CD's
    ".264": _START_CODE,  # a security camera's
    ".265": _START_CODE,
}
_MOST_KINDS = 20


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


def fuller_id(known: str, new: str) -> str:
    """Of two ids for one path. A video that was given with its folders keeps their names when it is given alone."""
    return new if new.count("/") > known.count("/") else known


def find_videos(paths: list[Path], workdir: Path, sound: bool = False) -> tuple[list[Video], dict[Path, str]]:
    """The videos, in a stable order, and the cause for each path that gave none. Says what else a folder holds.

    With `sound`, sound files count too.
    """
    if not paths:
        raise UsageError("No videos were given.")
    videos: dict[str, Video] = {}
    failed: dict[Path, str] = {}
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a permission error)
            found = _videos_in(path, workdir, failed, sound)
            if not found:
                failed.setdefault(path, f"this folder holds no videos{' or sound files' * sound}.")
        else:
            found = [Video((recording_id if sound else clip_id)(path.name), path, path.parent)]
        for video in found:
            videos.setdefault(absolute(video.path), video)
    return _told_apart(list(videos.values())), failed


def _videos_in(root: Path, workdir: Path, failed: dict[Path, str], sound: bool) -> list[Video]:
    """The video files, and each folder that has a video's frames and no video in it or below it."""
    skipped: list[Path] = []
    files = list(_walk(root, _barred(root, workdir), failed, skipped))
    videos = list(filter(_is_video, files))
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
    videos += [file for file in files if sound and has_sound_extension(file.name) and root not in clips]
    used = set(videos).union(*clips.values())
    _say_once(absolute(root), _passed_over(root, [file for file in files if file not in used], skipped, albums))
    if root in clips:
        whole = Path(absolute(root))
        return [Video(whole.name, root, whole.parent)]
    return [Video(recording_id(path.relative_to(root).as_posix()), path, root) for path in [*videos, *clips]]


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
        if entry.name.startswith(".") or (is_folder and _is_system_folder(path)):  # a dot covers macOS's ._clip.mp4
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


def _is_system_folder(path: Path) -> bool:
    return bool(_SYSTEM_FOLDER.search("/".join(path.absolute().parts[-3:])))


def _is_video(file: Path) -> bool:
    """A file that has a video's name and cannot be read counts, so that it is reported as a failure."""
    signature = _SIGNATURES.get(file.suffix.lower())
    if signature is None or not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on a permission error)
        return has_video_extension(file.name)
    try:
        with file.open("rb") as stream:
            return bool(re.match(signature, stream.read(4096)))
    except OSError:
        return has_video_extension(file.name)


def _passed_over(root: Path, files: list[Path], skipped: list[Path], albums: list[Path]) -> tuple[str, ...]:
    """Messages about the `files` that are no part of a clip, and the hidden and system paths that were `skipped`."""
    folders = [path for path in skipped if os.path.isdir(path)]  # noqa: PTH112
    kinds = Counter(file.suffix.lower() or "with no extension" for file in files)
    kinds += Counter(hidden=len(skipped) - len(folders))
    lines = []
    if kinds.keys() - ANNOTATION_EXTENSIONS:  # captions files alone are worth no message
        listed = some([f"{number:,} {kind}" for kind, number in kinds.most_common()], _MOST_KINDS)
        lines.append(f"Passed over {count(kinds.total(), 'file')} in {root}: {listed}. Name one to read it as a video.")
    if folders:
        names = some(list(dict.fromkeys(folder.name for folder in folders)))
        lines.append(f"Passed over {count(len(folders), 'hidden or system folder')} in {root}: {names}.")
    if albums:
        lines.append(
            f"Took the images in {some(list(map(str, albums)), 3)} for photos. "
            "If they are a video's frames, name them frame1, frame2 and so on."
        )
    return tuple(lines)
