"""Find clips and segments by what they show, among the videos that were extracted or captioned."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vidcap.configs.schema import MtleConfig
from vidcap.data.index import FORMAT, Index, Row
from vidcap.errors import UsageError, VidcapError, VideoError, count
from vidcap.files import PathLike, key_of
from vidcap.pipeline.captioning.descriptions import Descriptions, Line, corrected
from vidcap.pipeline.captioning.loading import choose
from vidcap.pipeline.decoding import announce
from vidcap.workspace.catalogue import Catalogue, Clip, Entry
from vidcap.workspace.feedback import corrections
from vidcap.workspace.workdir import Workdir

if TYPE_CHECKING:
    from vidcap.pretrained.sentence_encoder import SentenceEncoder

log = logging.getLogger(__name__)
JOINT_SHARE = 0.8  # of a score, if the model has a joint space; the rest compares the query with the caption
_ENCODER = MtleConfig.sentence_encoder
_VIDEOS_AT_ONCE = 1000


@dataclass(frozen=True)
class Hit:
    id: str
    path: str
    start: float | None  # seconds; None for a whole clip
    end: float | None
    caption: str
    score: float  # a cosine, so at most 1


class Searcher:
    """A row's vector is its caption's sentence embedding, then its joint embedding if the model has one."""

    def __init__(self, descriptions: Descriptions) -> None:
        describer, workdir = descriptions.describer, descriptions.workdir
        self._descriptions, self._joint_space = descriptions, describer.joint_space
        self.index = Index(workdir.index / describer.weights / key_of(describer.settings(None), _ENCODER, FORMAT))
        self._videos: dict[str, Clip] = {}  # by digest
        self._live = np.zeros(0, int)  # the rows that are searched

    def refresh(self, videos: list[Entry]) -> dict[Path, str]:
        """Search these videos from now on, indexing those that are new. Returns the cause for each that failed."""
        self.index.catch_up()
        distinct = {video.clip.digest: video for video in sorted(videos, key=lambda video: video.segments is not None)}
        failed: dict[Path, str] = {}
        if new := [video for digest, video in distinct.items() if (digest, video.segments) not in self.index.units]:
            log.info("Indexing %s.", count(len(new), "video"))
        for at in range(0, len(new), _VIDEOS_AT_ONCE):
            self._add(new[at : at + _VIDEOS_AT_ONCE], failed)
        units = {digest: self.index.units.get((digest, video.segments), []) for digest, video in distinct.items()}
        self._live = np.array([number for unit in units.values() for number in unit], int)
        self._videos = {digest: video.clip for digest, video in distinct.items()}
        self._correct(units)
        return failed

    def query(self, text: str, top: int, joint_share: float = JOINT_SHARE) -> list[Hit]:
        if not text.strip() or top < 1:
            raise UsageError("Give some words to search for, and ask for at least one result.")
        if not len(self._live):
            return []
        (sentence,), joint = self._encoder([text]), self._joint_space.of_text(text) if self._joint_space else None
        wanted = np.zeros(self.index.vectors.shape[1], np.float32)
        wanted[: len(sentence)] = sentence
        if joint is not None:
            wanted = np.concatenate([(1 - joint_share) * sentence, joint_share * joint])
        scores = np.einsum("nd,d->n", self.index.vectors, wanted)[self._live]  # BLAS's threads would fight torch's
        best = np.argpartition(-scores, min(top, len(scores)) - 1)[:top]
        hits = []
        for place in sorted(best.tolist(), key=lambda place: (-scores[place], place)):
            row = self.index.rows[self._live[place]]
            clip = self._videos[row.digest]
            hits.append(Hit(clip.id, str(clip.path), row.start, row.end, row.caption, round(float(scores[place]), 4)))
        return hits

    @cached_property
    def _encoder(self) -> "SentenceEncoder":
        from vidcap.devices import choose_device
        from vidcap.pretrained.sentence_encoder import SentenceEncoder  # slow to import

        return SentenceEncoder(_ENCODER, choose_device("cpu"))

    def _add(self, videos: list[Entry], failed: dict[Path, str]) -> None:
        whole = [video.clip.example for video in videos if video.segments is None]
        said, undecoded = self._descriptions.said(whole)
        failed |= undecoded
        rows = [Row(example.digest, None, None, None, each.caption) for example, each in said.items()]
        vectors = list(self._joint_space.of_clips(list(said))) if said and self._joint_space else [()] * len(rows)
        for video in videos:
            try:
                found = [] if video.segments is None else list(self._descriptions.cues(video.clip, video.segments))
            except VideoError as error:
                failed |= announce({video.clip.path: str(error)})
                continue
            rows += [Row(video.clip.digest, video.segments, cue.start, cue.end, cue.caption) for cue in found]
            vectors += [cue.vector for cue in found]
        if rows:
            captions, places = np.unique([row.caption for row in rows], return_inverse=True)
            self.index.add(rows, np.concatenate([self._encoder(captions.tolist())[places], np.array(vectors)], 1))

    def _correct(self, units: dict[str, list[int]]) -> None:
        """In memory only: the files hold what the model said."""
        known = corrections(self._descriptions.workdir)
        for digest in units.keys() & {digest for digest, _, _ in known}:
            rows = [self.index.rows[number] for number in units[digest]]
            lines = corrected(digest, (Line(row.caption, row.start, row.end) for row in rows), known)
            for number, row, line in zip(units[digest], rows, lines, strict=True):
                if line.caption != row.caption:
                    (sentence,) = self._encoder([line.caption])
                    self.index.rows[number] = replace(row, caption=line.caption)
                    self.index.vectors[number, : len(sentence)] = sentence


def search(
    query: str,
    *,
    top: int = 10,
    model: PathLike | None = None,
    server: str | None = None,
    device: str = "auto",
    workdir: PathLike | None = None,
) -> list[Hit]:
    """The best matches among the videos given to `extract` or `caption`, best first. New videos are indexed first.

    A video that was captioned with `segments` is searched segment by segment.
    """
    folder = Workdir.at(workdir)
    if not query.strip():
        raise UsageError("Give some words to search for.")
    if not (videos := Catalogue(folder).library()):
        raise VidcapError(f"{folder.root} knows no videos. Run `vidcap caption VIDEOS` first.")
    searcher = Searcher(Descriptions(choose(model, folder, device, server=server).describer, folder))
    searcher.refresh(videos)
    return searcher.query(query, top)
