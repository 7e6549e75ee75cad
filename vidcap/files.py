"""Files that appear whole or not at all, versioned JSON records, and content digests."""

import dataclasses
import errno
import hashlib
import itertools
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
from filelock import FileLock

from vidcap.errors import VidcapError

T = TypeVar("T")
PathLike = str | os.PathLike[str]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a message with a remedy."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Choose a place that you can write to"
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise VidcapError(f"{path}: cannot write: {cause}. {remedy} and run again; earlier work is kept.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds. A file that was private stays so."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                temporary.touch(0o600)  # nor may others read it meanwhile
            yield temporary
            with temporary.open("r+b") as file:  # Windows flushes only a file that is open for writing
                os.fsync(file.fileno())
            copy_access(path, temporary)
            temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def copy_access(old: Path, new: Path) -> None:
    """Give `new` the group and the mode of `old`, if that exists and the file system has such things."""
    with suppress(OSError, AttributeError):  # Windows has no chown
        os.chown(new, -1, old.stat().st_gid)
    with suppress(OSError):
        shutil.copymode(old, new)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait to be the only writer of `path`. The operating system frees the lock when its holder dies."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            yield


def set_aside(path: Path) -> Path:
    """Rename a file to the first of name.1.bak, name.2.bak, ... that is free, and return that."""
    names = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    with writing(path):
        return path.rename(next(name for name in names if not os.path.lexists(name)))


def append_bytes(path: Path, lines: bytes, header: bytes = b"") -> None:
    """Add whole lines to a file, durably. A new file starts with `header`. If the write fails, none of it stays.

    The caller holds `locked(path)`.
    """
    with writing(path), path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 1))
        opening = header if not size else b"" if file.read(1) == b"\n" else b"\n"
        try:
            if file.write(opening + lines) < len(opening + lines):
                raise OSError(errno.ENOSPC, "")
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise


def _fields(record: Any) -> dict[str, Any]:
    """Every field. msgspec would leave out those that it filled with defaults, and defaults change."""
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def dump_record(record: Any, version: int) -> str:
    # json, not msgspec: it round-trips the surrogates that stand for non-UTF-8 file names.
    return json.dumps({"format": version, **_fields(record)}, default=_fields)


def parse_record(text: str | bytes, kind: type[T], version: int, source: Path) -> T:
    """Read what `dump_record` wrote. Raises ValueError if it is damaged, VidcapError if it is too new."""
    fields = json.loads(text)
    if not isinstance(fields, dict) or not isinstance(fields.get("format"), int):
        raise ValueError("it has no format version")
    check_version(fields["format"], version, source)
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error


def check_version(found: int, known: int, source: Path) -> None:
    if found > known:
        raise VidcapError(f"{source}: has format {found}, and this vidcap reads up to {known}. Upgrade vidcap.")


def write_record(path: Path, record: Any, version: int) -> None:
    write_bytes(path, dump_record(record, version).encode())


def read_record(path: Path, kind: type[T], version: int) -> T:
    try:
        return parse_record(path.read_bytes(), kind, version, path)
    except (OSError, ValueError) as error:
        raise VidcapError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}.") from error


def read_cached(path: Path, kind: type[T], version: int) -> T | None:
    """A record that can be computed again: None if it is absent or damaged."""
    try:
        return parse_record(path.read_bytes(), kind, version, path)
    except (OSError, ValueError):
        return None


def names_in(folder: Path) -> list[str]:
    """Empty if it cannot be listed."""
    try:
        return os.listdir(folder)  # noqa: PTH208 (many times as fast for a large one)
    except OSError:
        return []


def folder_stamp(path: Path) -> tuple[int, ...] | None:
    """Changes whenever something is added to the folder, replaced in it or taken out."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return stream_digest(file)


def stream_digest(file: BinaryIO) -> str:
    """Leaves the file at its start."""
    digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]  # type: ignore[call-overload]
    file.seek(0)
    return digest


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


# Stored keys hold these fields even at their defaults. Add none.
_ALWAYS_KEYED = {
    "Sampling": ("fps", "max_frames"),
    "Recipe": ("reuse",),
    "Prompting": ("style", "prompt", "frames"),
    "SearchConfig": ("beam", "length_power", "no_repeat", "samples", "temperature", "jury", "views"),
}


def keyed_fields(record: Any) -> dict[str, Any]:
    """Leaves out fields at their defaults, so that adding one changes no key, and those that equality ignores.

    A new field's default must therefore mean what was done before it, and never change.
    """
    always = _ALWAYS_KEYED.get(type(record).__name__, ())
    return {
        field.name: getattr(record, field.name)
        for field in dataclasses.fields(record)
        if field.compare and (field.name in always or getattr(record, field.name) != _default(field))
    }


def _default(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def key_of(*values: Any) -> str:
    """A short stable digest of dataclasses and plain values."""
    return bytes_digest(json.dumps(values, sort_keys=True, default=keyed_fields).encode())[:16]
