"""A clip's sampled frames, stored losslessly: a zip of PNG files and an index."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vidcap.errors import DamagedEntry
from vidcap.files import dump_record, parse_record, replacing
from vidcap.media.images import from_png, to_png
from vidcap.media.sampling import Beat, Frame, Sampled

FORMAT = 1


@dataclass(frozen=True)
class Index:
    decoder: str
    times: list[float]
    seconds: float = 0  # the video's length


def write(path: Path, sampled: Sampled) -> None:
    times: list[float] = []
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for frame in sampled.frames:
            archive.writestr(png_name(len(times)), to_png(frame.rgb))
            times.append(frame.time)
        archive.writestr("index.json", dump_record(Index(sampled.decoder, times, sampled.seconds), FORMAT))


def is_sound(path: Path, beat: Beat = lambda: None) -> bool:
    """Whether the entry exists and every frame passes its checksum."""
    try:
        for _ in pngs(path):
            beat()
    except DamagedEntry:
        return False
    return True


def read(path: Path) -> Sampled:
    with _open(path) as (_, index):
        frames = (Frame(time, from_png(png)) for time, png in pngs(path))
        return Sampled(index.decoder, frames, index.seconds or index.times[-1])


def png_name(number: int) -> str:
    return f"{number:06d}.png"


def pngs(path: Path) -> Iterator[tuple[float, bytes]]:
    with _open(path) as (archive, index):
        for number, time in enumerate(index.times):
            yield time, archive.read(png_name(number))


@contextmanager
def _open(path: Path) -> Iterator[tuple[zipfile.ZipFile, Index]]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive, parse_record(archive.read("index.json"), Index, FORMAT, path)
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise DamagedEntry(f"{path}: the cached frames cannot be read ({error}).") from error
