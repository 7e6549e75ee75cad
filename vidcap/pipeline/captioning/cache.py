"""Captions on disk, by model, settings and video content."""

from dataclasses import dataclass
from pathlib import Path

from vidcap.configs.segments import Segments
from vidcap.data.examples import Example
from vidcap.files import key_of, read_cached, write_record
from vidcap.pipeline.captioning.describer import Said
from vidcap.pipeline.captioning.segments import Cue

FORMAT = 1


@dataclass(frozen=True)
class _Cues:
    cues: list[Cue]


@dataclass(frozen=True)
class CaptionCache:
    folder: Path  # of one model with one set of settings

    def said(self, example: Example) -> Said | None:
        return read_cached(self._path(example.digest, example.start, example.end), Said, FORMAT)

    def add_said(self, example: Example, said: Said) -> None:
        write_record(self._path(example.digest, example.start, example.end), said, FORMAT)

    def cues(self, digest: str, how: Segments) -> list[Cue]:
        """Empty if there are none yet."""
        found = read_cached(self._path(digest, how, FORMAT), _Cues, FORMAT)
        return found.cues if found else []

    def add_cues(self, digest: str, how: Segments, cues: list[Cue]) -> None:
        write_record(self._path(digest, how, FORMAT), _Cues(cues), FORMAT)

    def _path(self, *key: object) -> Path:
        return self.folder / f"{key_of(*key)}.json"
