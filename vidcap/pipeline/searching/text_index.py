"""The indexes of text: captions' vectors, in files that never change, and their words, in memory.

Words are matched too, as names of people, pets and places mean nothing to an embedding.
"""

import logging
import re
import unicodedata
import uuid
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from vidcap.files import bytes_digest, dump_record, parse_record, write_bytes, writing
from vidcap.pretrained.minilm import load_minilm
from vidcap.text.english import keywords
from vidcap.text.tokens import words
from vidcap.workspace import Workdir

log = logging.getLogger(__name__)
FORMAT = 1
Unit = tuple[str, str | float | None]  # a video's digest, and how it was cut
T = TypeVar("T")
_JOINTS = re.compile(r"[_./\\-]|(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])")  # as in file names
_ACCENTS = re.compile("[\u0300-\u036f]")


@dataclass(frozen=True)
class Row:
    digest: str
    segments: str | float | None
    start: float | None
    end: float | None
    caption: str


@dataclass(frozen=True)
class _Shard:
    rows: list[Row]


class Index:
    """`vectors[n]` belongs to `rows[n]`. All rows of one unit are in one file."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._files = folder, set[Path]()
        self.rows: list[Row] = []
        self.units: dict[Unit, list[int]] = {}
        self._room = np.zeros((0, 0), np.float32)

    @property
    def vectors(self) -> np.ndarray:
        return self._room[: len(self.rows)]

    def catch_up(self) -> None:
        """Read the files that have appeared. A damaged one is dropped, and its videos are then indexed again."""
        for path in sorted(set(self._folder.glob("*.safetensors")) - self._files):
            if found := _read(path):
                self._files.add(path)
                self._extend(found[0], found[1].astype(np.float32))

    def add(self, rows: list[Row], vectors: np.ndarray) -> None:
        _write(self._folder, rows, vectors)
        self.catch_up()

    def drop(self, digests: Container[str]) -> None:
        """Take these videos' rows out of the files that it has read."""
        for path in self._files:
            rewrite_without(digests, path)

    def _extend(self, rows: list[Row], vectors: np.ndarray) -> None:
        first, last = len(self.rows), len(self.rows) + len(rows)
        if last > len(self._room):  # room to spare, so that adding stays linear
            kept, self._room = self.vectors, np.empty((last + first // 2, vectors.shape[1]), np.float32)
            self._room[:first] = kept.reshape(first, vectors.shape[1])
        self._room[first:last] = vectors
        fresh: dict[Unit, list[int]] = {}
        for number, row in enumerate(rows, first):
            fresh.setdefault((row.digest, row.segments), []).append(number)
        self.units.update(fresh)  # two processes may both have indexed a video
        self.rows += rows


def rewrite_without(digests: Container[str], path: Path) -> None:
    """If the file has any of these videos, put the others in a new one."""
    rows, vectors = _read(path) or ([], np.zeros(0))
    if len(kept := [number for number, row in enumerate(rows) if row.digest not in digests]) < len(rows):
        if kept:
            _write(path.parent, [rows[number] for number in kept], vectors[kept])
        with writing(path):
            path.unlink(missing_ok=True)


def _read(path: Path) -> tuple[list[Row], np.ndarray] | None:
    try:
        with safe_open(path, "np") as file:
            metadata, vectors = file.metadata(), file.get_tensor("vectors")
        rows = parse_record(metadata["vidcap"], _Shard, FORMAT, path).rows
        if metadata["digest"] != _digest(metadata["vidcap"], vectors):
            raise ValueError("its checksum is wrong")
    except (FileNotFoundError, KeyError, TypeError, ValueError, SafetensorError) as error:
        log.warning("%s is damaged (%s), and is built again.", path, error)
        path.unlink(missing_ok=True)
        return None
    return rows, vectors


def _write(folder: Path, rows: list[Row], vectors: np.ndarray) -> None:
    text, halves = dump_record(_Shard(rows), FORMAT), vectors.astype(np.float16)
    content = save({"vectors": halves}, {"vidcap": text, "digest": _digest(text, halves)})
    write_bytes(folder / f"{uuid.uuid4().hex}.safetensors", content)


def _digest(text: str, vectors: np.ndarray) -> str:
    return bytes_digest(text.encode() + vectors.tobytes())


@lru_cache(maxsize=2)
def sentence_encoder(name: str, workdir: Workdir) -> Callable[[Sequence[str]], np.ndarray]:
    return load_minilm(name, workdir.exports)


def terms(text: str) -> set[str]:
    """Its words less the stop words, without case, accents or a plural's s."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return {word.casefold().removesuffix("s") or word for word in keywords(words(_JOINTS.sub(" ", plain)))}


def terms_in(text: str) -> set[str]:
    """All by which it can be found: McCoy is also mccoy."""
    return terms(text) | terms(text.lower())


class KeywordIndex(Generic[T]):
    def __init__(self, texts: Iterable[tuple[T, str]]) -> None:
        self._having = defaultdict[str, set[T]](set)
        for key, text in texts:
            for term in terms_in(text):
                self._having[term].add(key)

    def having_all(self, wanted: set[str]) -> set[T]:
        rarest, *others = sorted((self._having.get(term, set()) for term in wanted), key=len) or [set()]
        return rarest.intersection(*others)
