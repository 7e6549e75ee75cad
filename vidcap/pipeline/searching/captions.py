"""Compare a query with descriptions: a model's, which are indexed on disk, and the user's corrections."""

import logging
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vidcap.configs.pretrained import SENTENCE_ENCODER
from vidcap.errors import VideoError, count
from vidcap.files import key_of
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.decoding import announce
from vidcap.pipeline.searching.text_index import FORMAT, Index, KeywordIndex, Row, sentence_encoder, terms
from vidcap.text.cues import WHOLE, Cue, Span
from vidcap.workspace import Workdir, feedback
from vidcap.workspace.catalogue import Entry
from vidcap.workspace.feedback import Correction
from vidcap.workspace.scripts import overlapping

log = logging.getLogger(__name__)
JOINT_SHARE = 0.8  # of a score, if the model has a joint space; the rest compares the query with the caption
GOOD = 0.45  # the least cosine between two sentences that can be trusted
_VIDEOS_AT_ONCE = 1000


@dataclass(frozen=True)
class Match:
    """A description, and how well it answers a query."""

    digest: str
    start: float | None  # None for a whole video
    end: float | None
    caption: str
    score: float
    good: bool
    corrected: bool


class Scores(NamedTuple):
    """A query's, for each description."""

    overall: np.ndarray
    cosines: np.ndarray  # between the two sentences alone
    terms: set[str]  # the query's


class CaptionIndex:
    """A row's vector is its caption's sentence embedding, then its joint embedding if the model has one."""

    def __init__(self, descriptions: Descriptions) -> None:
        describer, workdir = descriptions.describer, descriptions.workdir
        self.descriptions, self.joint_space = descriptions, describer.joint_space
        self.index = Index(
            workdir.index / describer.weights / key_of(describer.settings(None), SENTENCE_ENCODER, FORMAT)
        )

    def rows_of(self, video: Entry) -> list[int]:
        return self.index.units.get((video.clip.digest, video.segments), [])

    def add(self, videos: list[Entry]) -> dict[Path, str]:
        """Caption them, if that is yet to be done. Returns the cause for each that failed."""
        failed: dict[Path, str] = {}
        for at in range(0, len(videos), _VIDEOS_AT_ONCE):
            self._add(videos[at : at + _VIDEOS_AT_ONCE], failed)
        return failed

    def catch_up(self, videos: list[Entry], seen: Container[str]) -> tuple[list[Entry], dict[Path, str]]:
        """Index the captions that exist. Returns the videos that have none and are not `seen`, and the failures.

        A model trained here needs only moments for a video, so it captions those instead.
        """
        self.index.catch_up()
        cheap, ready, left = not self.descriptions.describer.costly, [], []
        for video in videos:
            if self.rows_of(video):
                continue
            unseen = video.clip.digest not in seen
            if (cheap and unseen) or self.descriptions.is_stored(video.clip, video.segments):
                ready.append(video)
            elif unseen:
                left.append(video)
        if ready:
            log.info("Indexing %s by caption.", count(len(ready), "video"))
        return left, self.add(ready)

    def _add(self, videos: list[Entry], failed: dict[Path, str]) -> None:
        whole = [video.clip.example for video in videos if video.segments is None]
        said, undecoded = self.descriptions.said(whole)
        failed |= undecoded
        rows = [Row(example.digest, None, None, None, each.caption) for example, each in said.items()]
        vectors = list(self.joint_space.of_clips(list(said))) if said and self.joint_space else [()] * len(rows)
        for video in videos:
            try:
                found = [] if video.segments is None else list(self.descriptions.cues(video.clip, video.segments))
            except VideoError as error:
                failed |= announce({video.clip.path: str(error)})
                continue
            rows += [Row(video.clip.digest, video.segments, cue.start, cue.end, cue.caption) for cue in found]
            vectors += [cue.vector for cue in found]
        if rows:
            captions, places = np.unique([row.caption for row in rows], return_inverse=True)
            sentences = _encoder(self.descriptions.workdir)(captions.tolist())
            self.index.add(rows, np.concatenate([sentences[places], np.array(vectors)], 1))


class Texts:
    """The descriptions that stand for some videos, numbered: the model's rows, and then the corrected videos' lines.

    Those are the cues of their scripts: a person's, and those that a model drafted.
    """

    def __init__(self, videos: list[Entry], captions: CaptionIndex | None, workdir: Workdir) -> None:
        self._captions, self._workdir = captions, workdir
        self._lines: list[Row | Correction] = [*captions.index.rows] if captions else []
        self._numbers = {video.clip.digest: captions.rows_of(video) if captions else [] for video in videos}
        self._rows, self._own = len(self._lines), list[int]()
        self._replaced, self._parts = dict[int, int](), dict[int, int]()  # the row that a line stands in for, or is of
        self._unindexed: list[int] = []  # a model's words that a script keeps, and that no row has
        corrected = feedback.corrected(workdir)
        for video in videos:
            if video.clip.digest in corrected:
                self._correct(video)
        self._live = np.array([number for numbers in self._numbers.values() for number in numbers], int)
        self._keywords = KeywordIndex((number, self._lines[number].caption) for number in self._own)
        self._embedded = self._own + self._unindexed
        self._vectors = np.array([_own_vector(self._lines[number].caption, workdir) for number in self._embedded])

    def _correct(self, video: Entry) -> None:
        """By the rules of `caption` and the page, so that a word which they no longer show is not found either."""
        digest, own = video.clip.digest, feedback.corrections_of(video.clip.digest, self._workdir)
        rows, parts = {number: self._lines[number] for number in self._numbers[digest]}, []
        cues = {_span(row): number for number, row in rows.items()}
        spans = sorted(cues)
        if video.segments is None:
            whole = self._captions and self._captions.descriptions.stored_whole(video.clip)
            parts = [] if whole and whole.corrected else list(rows)
        draft = [Cue(*span, rows[cues[span]].caption) for span in spans if span != WHOLE]
        for line in feedback.script_of(digest, self._workdir).lines(draft):
            if line.by == "model":
                parts.append(part := self._add(Row(digest, video.segments, line.start, line.end, line.caption)))
                near = (cues[span] for span in overlapping(spans, line.span))
                if same := [row for row in near if rows[row].caption == line.caption]:
                    self._parts[part] = same[0]
                else:
                    self._unindexed.append(part)
        numbers = [self._add(replace(each, digest=digest)) for each in reversed(own)]
        for number in numbers:
            near = (cues[span] for span in overlapping(spans, _span(self._lines[number])))
            if hidden := [row for row in near if _replaces(self._lines[number], rows[row])]:
                self._replaced[number] = hidden[0]
        self._own += numbers
        self._numbers[digest] = numbers + parts

    def _add(self, line: Row | Correction) -> int:
        self._lines.append(line)
        return len(self._lines) - 1

    def was_corrected(self, digest: str, time: float) -> bool:
        """Whether a person took the model's words for that time away."""
        taken = feedback.script_of(digest, self._workdir).taken()
        return bool(overlapping(taken, (time - 1, time + 1)))  # a sliver beside one is dropped too

    def scores(self, text: str | None, joint_share: float = JOINT_SHARE) -> Scores:
        """Without a text nothing matches, but descriptions can still be looked up."""
        cosines, scores = np.zeros((2, len(self._lines)), np.float32)
        if text is None or not len(self._live):
            return Scores(scores, cosines, set())
        (sentence,), rows, wanted = _encoder(self._workdir)([text]), self._rows, terms(text)
        own = self._own
        if embedded := self._embedded:  # by einsum, as BLAS's threads would fight torch's
            scores[embedded] = cosines[embedded] = np.einsum("nd,d->n", self._vectors, sentence)
        if self._captions and rows:
            vectors, space = self._captions.index.vectors[:rows], self._captions.joint_space
            scores[:rows] = cosines[:rows] = np.einsum("nd,d->n", vectors[:, : len(sentence)], sentence)
            if space and (joint := space.of_text(text)) is not None:
                seen = np.einsum("nd,d->n", vectors[:, len(sentence) :], joint)
                scores[:rows] += joint_share * (seen - scores[:rows])
                for number, row in self._replaced.items():
                    scores[number] += joint_share * (seen[row] - scores[number])
        for number, row in self._parts.items():
            scores[number], cosines[number] = scores[row], cosines[row]
        # A person's words count most: twice as far over the threshold as a model's, and fully if they hold the query.
        lifted = np.maximum(scores[own], np.minimum(2 * cosines[own] - GOOD, 1))
        scores[own] = np.where(cosines[own] >= GOOD, lifted, scores[own])
        scores[list(self._keywords.having_all(wanted))] = 1
        return Scores(scores, cosines, wanted)

    def best(self, scores: Scores, most: int) -> list[Match]:
        numbers = self._live
        if most < len(numbers):
            numbers = numbers[np.sort(np.argpartition(-scores.overall[numbers], most)[:most])]
        return [self._match(number, scores) for number in numbers.tolist()]

    def best_of(self, scores: Scores, digest: str, time: float | None = None) -> Match | None:
        """Among one video's descriptions, or those of one time in it. Of equals, a correction comes first."""
        numbers = [n for n in self._numbers[digest] if time is None or _covers(self._lines[n], time)]
        return self._match(max(numbers, key=lambda number: scores.overall[number]), scores) if numbers else None

    def _match(self, number: int, scores: Scores) -> Match:
        line, score = self._lines[number], float(scores.overall[number])
        good = bool(scores.cosines[number] >= GOOD or (scores.terms and scores.terms <= terms(line.caption)))
        return Match(line.digest, line.start, line.end, line.caption, score, good, isinstance(line, Correction))


def _span(line: Row | Correction) -> Span:
    return WHOLE if line.start is None or line.end is None else (line.start, line.end)


def _covers(line: Row | Correction, time: float) -> bool:
    start, end = _span(line)
    return start <= time < end


def _replaces(own: Row | Correction, row: Row | Correction) -> bool:
    """If both are of the whole video, or the correction covers most of the row's time."""
    if own.start is None or own.end is None or row.start is None or row.end is None:
        return own.start is None and row.start is None
    return min(own.end, row.end) - max(own.start, row.start) > (row.end - row.start) / 2


@cache
def _own_vector(caption: str, workdir: Workdir) -> np.ndarray:
    """In memory only: the files hold what the model said."""
    return _encoder(workdir)([caption])[0]


def _encoder(workdir: Workdir) -> Callable[[Sequence[str]], np.ndarray]:
    return sentence_encoder(SENTENCE_ENCODER, workdir)
