"""Tell the user's videos from whatever else a folder holds, and say what that was."""

import os
import re
from collections import Counter
from pathlib import Path

from vidcap.data.names import ANNOTATION_EXTENSIONS, has_video_extension
from vidcap.errors import count, some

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


def is_system_folder(path: Path) -> bool:
    return bool(_SYSTEM_FOLDER.search("/".join(path.absolute().parts[-3:])))


def is_video(file: Path) -> bool:
    """A file that has a video's name and cannot be read counts, so that it is reported as a failure."""
    signature = _SIGNATURES.get(file.suffix.lower())
    if signature is None or not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on a permission error)
        return has_video_extension(file.name)
    try:
        with file.open("rb") as stream:
            return bool(re.match(signature, stream.read(4096)))
    except OSError:
        return has_video_extension(file.name)


def passed_over(root: Path, files: list[Path], skipped: list[Path], albums: list[Path]) -> tuple[str, ...]:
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
