"""Which working folder a command means when it only looks through a library, and none was named."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from vidcap.errors import VidcapError
from vidcap.files import PathLike, write_bytes
from vidcap.workspace import Workdir

log = logging.getLogger(__name__)


def find_workdir(named: PathLike | None) -> Workdir:
    """The one here, or else the nearest above, or else the one last indexed into. It says which, and makes none."""
    usual = Workdir.at(named)
    if named or os.environ.get("VIDCAP_WORKDIR") or os.path.lexists(usual.root):
        return usual
    above = (folder / usual.root.name for folder in usual.root.parent.parents)
    if nearest := next(filter(_is_own_folder, above), None):
        log.info("Using %s, the nearest working folder above this one.", nearest)
        return Workdir(nearest)
    if (last := _last_indexed(usual)) and os.path.isdir(last):  # noqa: PTH112 (Path.is_dir raises on a permission error)
        log.info("Using %s, the working folder that was last indexed into.", last)
        return Workdir(last)
    if last:
        log.info("The working folder that was last indexed into, %s, is not there now.", last)
    return usual


def note_indexed(workdir: Workdir) -> None:
    root = Path(os.path.abspath(workdir.root))  # noqa: PTH100 (links keep their own names)
    if root != _last_indexed(workdir):
        with suppress(VidcapError):  # the cache folder may be read-only
            write_bytes(_record(workdir), os.fsencode(root))


def _last_indexed(workdir: Workdir) -> Path | None:
    try:
        path = Path(os.fsdecode(_record(workdir).read_bytes()))
    except (OSError, ValueError):
        return None
    return path if path.is_absolute() else None


def _record(workdir: Workdir) -> Path:
    """In the user's cache folder."""
    return workdir.exports.places[0].with_name("last-indexed")


def _is_own_folder(path: Path) -> bool:
    """Anyone may have left one in a folder such as /tmp, and uploads would go into it."""
    try:
        return path.is_dir() and (os.name == "nt" or path.stat().st_uid == os.getuid())
    except OSError:
        return False
