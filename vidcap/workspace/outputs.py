"""Name and write files among the user's own. Only vidcap's earlier output is replaced; anything else is kept aside."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from vidcap.data.names import clip_id, has_sound_extension, has_video_extension, recording_id
from vidcap.errors import VidcapError, some
from vidcap.files import bytes_digest, copy_access, file_digest, key_of, set_aside, write_bytes
from vidcap.text.formats import Caption
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.discovery import absolute

log = logging.getLogger(__name__)


def write_output(path: Path, content: bytes, workdir: Workdir, model: str = "", rows: Sequence[Caption] = ()) -> None:
    """`model` wrote the `rows` in it. That is recorded first, as `train` may find the file whatever happens next."""
    remember([bytes_digest(content), *([place_key(path)] if model else [])], workdir, model, rows)
    with keeping_aside([path], workdir):
        write_bytes(path, content)


@contextmanager
def output(path: Path, workdir: Workdir) -> Iterator[None]:
    """Around code that writes `path` whole."""
    with keeping_aside([path], workdir):
        yield
    remember([file_digest(path)], workdir)


def remember(digests: Iterable[str], workdir: Workdir, model: str = "", rows: Iterable[Caption] = ()) -> None:
    """Each of the model's `rows` is remembered apart, so that an edit to one leaves the others known as its own."""
    keys = [caption_key(row.path, row.caption) for row in rows if not row.corrected]
    try:
        Catalogue(workdir).add_written([*digests, *keys], model)
    except VidcapError as error:  # the output itself may still have a place
        if model:
            log.warning("%s So `train` will not know that a model wrote this output.", error)


def place_key(path: Path) -> str:
    return key_of("place", str(path.resolve()))


def caption_key(video: str, caption: str) -> str:
    """The same whatever the file's format, and however it names the video or spaces and punctuates the words."""
    name = clip_id(video.replace("\\", "/").rpartition("/")[2])
    return key_of(*(re.sub(r"\W", "", unicodedata.normalize("NFKC", text).casefold()) for text in (name, caption)))


@contextmanager
def keeping_aside(paths: Iterable[Path], workdir: Workdir) -> Iterator[None]:
    """Rename those that vidcap did not write, or that were edited since. If the block fails, they come back."""
    digests = {path: file_digest(path) for path in paths if path.is_file() and path.stat().st_size}
    ours, kept = Catalogue(workdir).written_by(digests.values()), {}
    try:
        for path in (path for path, digest in digests.items() if digest not in ours):
            kept[path] = set_aside(path)
        yield
    except BaseException:
        for path in [path for path in kept if not path.exists()]:
            with suppress(OSError):
                kept[path].rename(path)
                del kept[path]
        raise
    finally:
        for path, aside in kept.items():
            copy_access(aside, path)
        if kept:
            names = (some(list(map(str, each)), 3) for each in (kept.keys(), kept.values()))
            log.warning("%s: this was not as vidcap wrote it, so it is kept as %s.", *names)


def sidecar_paths(videos: list[Path], suffix: str) -> dict[Path, Path]:
    """clip.txt for clip.mp4, but clip.mp4.txt if there is a clip.mov too. A sound file gives way to a video."""
    folders = {Path(absolute(video)).parent for video in videos}
    stems = Counter(
        (folder / recording_id(file.name), has_sound_extension(file.name))
        for folder in folders
        if folder.is_dir()
        for file in folder.iterdir()
        if has_video_extension(file.name) or has_sound_extension(file.name)
    )
    paths = {}
    for video in videos:
        whole = Path(absolute(video))
        stem = whole.with_name(recording_id(whole.name))
        sharing = stems[stem, False] + stems[stem, True] * has_sound_extension(whole.name)
        paths[video] = Path(f"{whole if sharing > 1 else stem}{suffix}")
    return paths
