"""The working folder's memory of videos: their ids, their content digests and what went wrong with them."""

import logging
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from vidcap.configs.recipe import Recipe
from vidcap.console import progress
from vidcap.data.examples import Example
from vidcap.files import bytes_digest, file_digest, key_of, parse_record, write_record, writing
from vidcap.media.sequence import numbered_images
from vidcap.workspace.discovery import Video, absolute
from vidcap.workspace.workdir import Workdir

log = logging.getLogger(__name__)
FORMAT = 1


@dataclass(frozen=True)
class Clip:
    id: str
    path: Path
    digest: str  # of the file's bytes

    @property
    def example(self) -> Example:
        """The whole clip, with no captions."""
        return Example(self.id, str(self.path), self.digest)


@dataclass(frozen=True)
class Entry:
    id: str
    root: str  # the folder that was extracted
    digest: str


@dataclass(frozen=True)
class Seen:
    id: str
    digest: str
    segments: str | float | None  # how it was last cut, if it ever was


@dataclass
class Library:
    """All paths are absolute."""

    clips: dict[str, Entry] = field(default_factory=dict)  # the videos given to `extract`
    recipe: Recipe | None = None  # of the latest `extract` or import, which is what `train` uses
    fused: list[Recipe] = field(default_factory=list)  # further features, which `train` joins to those
    imports: dict[str, dict[str, str]] = field(default_factory=dict)  # a store's key -> clip id -> digest
    captioned: dict[str, Seen] = field(default_factory=dict)  # the videos given to `caption`
    model_written: dict[str, str] = field(default_factory=dict)  # a sidecar's digest -> the model that wrote it
    failures: dict[str, str] = field(default_factory=dict)
    weights_files: dict[str, str] = field(default_factory=dict)  # digest of local weights -> their file
    # The rest only saves time.
    digests: dict[str, tuple[str, str]] = field(default_factory=dict)  # path -> stamp, digest
    verified: dict[str, str] = field(default_factory=dict)  # feature file -> its stamp when last read whole
    recipes: dict[str, Recipe] = field(default_factory=dict)  # key of `extract`'s options -> their recipe

    def use(self, recipe: Recipe, add: bool = False) -> None:
        """Make these the features that `train` uses; with `add`, beside those that it uses now."""
        if not add or self.recipe is None or self.recipe.imported:
            self.recipe, self.fused = recipe, []
        elif recipe != self.recipe and recipe not in self.fused:
            self.fused.append(recipe)

    @property
    def in_use(self) -> list[Recipe]:
        return [self.recipe, *self.fused] if self.recipe else []

    def state_of(self, path: str) -> str:
        """Whether an extracted video is still the `same`, has `changed`, or is `gone`."""
        if stamp_of(Path(path)) is None:
            return "gone"
        try:
            return "same" if self.digest_of(Path(path)) == self.clips[path].digest else "changed"
        except OSError:
            return "gone"

    def digest_of(self, path: Path) -> str:
        """Reads the file only if it was touched since it was last read."""
        if not (stat.S_ISREG(path.stat().st_mode) or path.is_dir()):
            raise OSError(0, "Not a regular file")
        key, stamp = absolute(path), stamp_of(path) or ""
        if key not in self.digests or self.digests[key][0] != stamp:
            self.digests[key] = stamp, _images_digest(path) if path.is_dir() else file_digest(path)
        return self.digests[key][1]


def _images_digest(folder: Path) -> str:
    return bytes_digest("".join(map(file_digest, numbered_images(folder.iterdir()))).encode())


def stamp_of(path: Path) -> str | None:
    """Changes whenever the file does: the inode's change time cannot be set back, as the modification time can."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return key_of([(image.name, stamp_of(image)) for image in numbered_images(path.iterdir())])
    except OSError:
        return None
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def read_library(workdir: Workdir) -> Library:
    try:
        return parse_record(workdir.library.read_bytes(), Library, FORMAT, workdir.library)
    except (FileNotFoundError, NotADirectoryError):
        return Library()
    except ValueError:
        log.warning("%s is damaged. `vidcap extract` rebuilds it; stored features are kept.", workdir.library)
        return Library()


@contextmanager
def updating(workdir: Workdir) -> Iterator[Library]:
    """Read, change and write the library under a lock, so that commands running at once lose nothing."""
    with writing(workdir.library):
        workdir.root.mkdir(parents=True, exist_ok=True)
        with FileLock(workdir.root / ".library.lock"):
            library = read_library(workdir)
            yield library
            write_record(workdir.library, library, FORMAT)


def remember_captioned(clips: list[Clip], segments: str | float | None, workdir: Workdir) -> None:
    """So that `search` finds them."""
    known = read_library(workdir).captioned
    seen = {}
    for clip in clips:
        before = known.get(path := absolute(clip.path))
        seen[path] = Seen(clip.id, clip.digest, segments or (before.segments if before else None))
    if not seen.items() <= known.items():
        with updating(workdir) as library:
            library.captioned.update(seen)


def identify(videos: list[Video], workdir: Workdir) -> tuple[list[Clip], dict[Path, str]]:
    """Each readable video with its digest, and the cause for each of the others."""
    library = read_library(workdir)
    known = dict(library.digests)
    clips, failed = [], {}
    with progress("Reading", len(videos), "files") as advance:
        for video in videos:
            try:
                clips.append(Clip(video.id, video.path, library.digest_of(video.path)))
            except OSError as error:
                failed[video.path] = f"{error.strerror}."
            advance(1)
    if fresh := dict(library.digests.items() - known.items()):
        with updating(workdir) as latest:
            latest.digests.update(fresh)
    return clips, failed
