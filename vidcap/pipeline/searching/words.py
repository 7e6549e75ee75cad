"""Find what is said and what is written on screen: by its words, with SQLite's full-text search, and by its meaning.

Both indexes are made from the cached transcripts and titles, and can be made again from them.
"""

import json
import os
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np

from vidcap.configs.pretrained import MULTILINGUAL_ENCODER, SENTENCE_ENCODER
from vidcap.files import key_of
from vidcap.pipeline.hearing.dialogue import stored_dialogue
from vidcap.pipeline.hearing.tracks import Transcript
from vidcap.pipeline.screen_text import stored_titles
from vidcap.pipeline.searching import text_index
from vidcap.pipeline.searching.phrases import Found, Phrase, terms_of
from vidcap.pipeline.searching.text_index import Index, Row, sentence_encoder
from vidcap.text.cues import Cue
from vidcap.text.english import sentence_ends
from vidcap.text.subtitling import unbroken
from vidcap.workspace import PRETRAINED, Workdir
from vidcap.workspace.database import Change, Database, put

Kind = Literal["speech", "text"]
FORMAT = 2  # the least that a Database takes
_SCHEMA = """
-- `stamp` is of a video's cached files, and `version` is of the words in them.
CREATE TABLE videos (digest PRIMARY KEY, stamp, version) WITHOUT ROWID;
-- `cues` are a passage's own, which hold `starts` terms, and then those that a phrase may run on into.
CREATE TABLE passages (id INTEGER PRIMARY KEY, digest, kind, cues, starts, terms);
CREATE INDEX passages_by_digest ON passages (digest);
CREATE VIRTUAL TABLE words USING fts5(terms, content = passages, content_rowid = id, tokenize = ascii);
CREATE TRIGGER added AFTER INSERT ON passages BEGIN
    INSERT INTO words (rowid, terms) VALUES (new.id, new.terms); END;
CREATE TRIGGER removed AFTER DELETE ON passages BEGIN
    INSERT INTO words (words, rowid, terms) VALUES ('delete', old.id, old.terms); END;
"""
_ADD = "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, CAST(? AS TEXT))"
_FIND = """SELECT digest, kind, cues, starts FROM passages
    JOIN (SELECT rowid, rank FROM words WHERE words MATCH CAST(? AS TEXT) ORDER BY rank LIMIT ?) found
    ON id = found.rowid ORDER BY rank"""
_CANDIDATES = 300
_VIDEOS_AT_ONCE = 200
_SHORTEST, _LONGEST, _RUN_ON = 5, 30, 24  # terms: of a passage, and of what follows it
_SILENCE = 4.0  # seconds, over which no phrase runs
_LEAD = 1.0  # seconds by which a hit may start before its first word
_MEANINGFUL = 4  # terms; fewer are matched only as words


@dataclass(frozen=True)
class Quote:
    """Words of a video that answer a query."""

    digest: str
    kind: Kind
    start: float
    end: float
    text: str
    found: Found | None = None  # if the query's own words are there
    cosine: float = 0  # if they are not


@dataclass(frozen=True)
class _Passage:
    """About a sentence of speech, or one title."""

    kind: Kind
    cues: list[Cue]
    after: list[Cue]
    encoder: str

    @property
    def text(self) -> str:
        return _joined(self.cues)


class WordIndex:
    def __init__(self, workdir: Workdir) -> None:
        self._workdir = workdir
        self._database = Database(workdir.index / "words.sqlite", FORMAT, _SCHEMA, lambda _: [], derived=True)
        self._indexes = {
            name: Index(workdir.index / f"{PRETRAINED}words" / key_of(name, text_index.FORMAT))
            for name in (SENTENCE_ENCODER, MULTILINGUAL_ENCODER)
        }
        self._versions: dict[str, str] = {}  # of the videos that are searched
        self._live: dict[str, np.ndarray] | None = None  # their rows in each index

    def __contains__(self, digest: str) -> bool:
        """Whether the video has been listened to or read, even if it has no words."""
        return digest in self._versions

    def catch_up(self, digests: Collection[str]) -> None:
        """Search these videos from now on, with the words that are cached for them."""
        stamps, self._live = _stamps(digests, self._workdir), None
        known = self._database.lookup("SELECT stamp, version FROM videos WHERE digest = ?", stamps) if stamps else {}
        self._versions = {digest: version for digest, ((stamp, version),) in known.items() if stamp == stamps[digest]}
        changed = [digest for digest in stamps if digest not in self._versions]
        for at in range(0, len(changed), _VIDEOS_AT_ONCE):
            self._add({digest: stamps[digest] for digest in changed[at : at + _VIDEOS_AT_ONCE]})

    def remove(self, digests: Collection[str]) -> None:
        """Leave no trace of their words. `text_index` takes out their vectors."""
        if self._database.path.exists():
            self._database.write(*_removing(digests), ("INSERT INTO words (words) VALUES ('optimize')", [()]))

    def by_words(self, phrase: Phrase) -> list[Quote]:
        """Passages that have the phrase, and then those that have most of its rarer words."""
        if not (self._versions and phrase.terms):
            return []
        telling = [term.text for term in phrase.terms if term.weight == 1]
        queries = [_quoted(" ".join(term.text for term in phrase.terms))]
        if len(phrase.terms) > 1 and telling:
            pairs = (f"{one.text} {other.text}" for one, other in pairwise(phrase.terms))
            queries.append(" OR ".join(map(_quoted, dict.fromkeys([*telling, *pairs]))))
        rows = self._rows(queries)
        if not self._database.rows("SELECT 1 FROM videos LIMIT 1"):  # it was damaged or deleted, and is new
            self.catch_up(list(self._versions))
            rows = self._rows(queries)
        quotes = (_quote(phrase, *row) for row in rows if row[0] in self._versions)
        return list(filter(None, quotes))

    def by_meaning(self, phrase: Phrase, most: int) -> list[Quote]:
        """The passages that are most like it, except those that lack one of its names or numbers."""
        found = []
        for name, live in self._rows_by_meaning().items():
            index, (vector,) = self._indexes[name], sentence_encoder(name, self._workdir)([phrase.text])
            cosines = np.einsum("nd,d->n", index.vectors, vector)[live]
            for number in np.argsort(-cosines, kind="stable")[:most].tolist():
                row = index.rows[live[number]]
                terms = [term.text for term in terms_of(row.caption)]
                if not (phrase.contradicts(terms) or phrase.is_half_of(terms)):
                    kind: Kind = "speech" if str(row.segments).startswith("speech") else "text"
                    span = row.start or 0, row.end or 0
                    found.append(Quote(row.digest, kind, *span, row.caption, cosine=float(cosines[number])))
        return found

    def _rows(self, queries: list[str]) -> Iterable[tuple[str, Kind, str, int]]:
        return dict.fromkeys(
            row for query in queries for row in self._database.rows(_FIND, query.encode(), _CANDIDATES)
        )

    def _rows_by_meaning(self) -> dict[str, np.ndarray]:
        if self._live is None:
            self._live = {}
            units = [
                (digest, kind + version) for digest, version in self._versions.items() for kind in ("speech", "text")
            ]
            for name, index in self._indexes.items():
                index.catch_up()
                if rows := [number for unit in units for number in index.units.get(unit, ())]:
                    self._live[name] = np.array(rows)
        return self._live

    def _add(self, stamps: dict[str, str]) -> None:
        """The vectors come first, since the database says what is done."""
        passages = {digest: list(_passages(digest, self._workdir)) for digest in stamps}
        versions = {digest: key_of(own) for digest, own in passages.items()}
        for name, index in self._indexes.items():
            rows = [
                Row(digest, each.kind + versions[digest], each.cues[0].start, each.cues[-1].end, each.text)
                for digest, own in passages.items()
                for each in own
                if each.encoder == name and len(terms_of(each.text)) >= _MEANINGFUL
            ]
            if rows:
                index.catch_up()
            if rows := [row for row in rows if (row.digest, row.segments) not in index.units]:
                index.add(rows, sentence_encoder(name, self._workdir)([row.caption for row in rows]))
        self._database.write(
            *_removing(stamps),
            (_ADD, [(digest, *_stored(each)) for digest, own in passages.items() for each in own]),
            put("videos", ((digest, stamp, versions[digest]) for digest, stamp in stamps.items())),
        )
        self._versions |= versions


def _stamps(digests: Collection[str], workdir: Workdir) -> dict[str, str]:
    """For those that have any cached words."""
    found = dict[str, str]()
    for folder in (workdir.transcripts, workdir.screen_text):
        with suppress(FileNotFoundError), os.scandir(folder) as entries:
            for entry in entries:
                if (digest := entry.name.removesuffix(".json")) in digests:
                    status = entry.stat()
                    found[digest] = f"{found.get(digest, '')}{status.st_size}-{status.st_mtime_ns} "
    return found


def _removing(digests: Iterable[str]) -> list[Change]:
    return [
        (f"DELETE FROM {table} WHERE digest = ?", [(each,) for each in digests]) for table in ("passages", "videos")
    ]


def _passages(digest: str, workdir: Workdir) -> Iterator[_Passage]:
    transcripts = dialogue.transcripts if (dialogue := stored_dialogue(digest, workdir)) else []
    encoders = list(map(_encoder_for, transcripts))
    for transcript, encoder in zip(transcripts, encoders, strict=True):
        cues = [Cue(*cue.span, unbroken(cue.caption)) for cue in transcript.cues]
        yield from (_Passage("speech", own, after, encoder) for own, after in _sentences(cues))
    for title in stored_titles(digest, workdir) or ():
        cue = Cue(title.start, title.end, title.caption.replace("\n", " "))
        yield _Passage("text", [cue], [], next(iter(encoders), SENTENCE_ENCODER))


def _encoder_for(transcript: Transcript) -> str:
    """The larger one, which knows other languages, is downloaded only for a video that is in one."""
    unclear = transcript.language is None and all(cue.caption.isascii() for cue in transcript.cues)
    return SENTENCE_ENCODER if transcript.language == "en" or unclear else MULTILINGUAL_ENCODER


def _sentences(cues: Sequence[Cue]) -> Iterator[tuple[list[Cue], list[Cue]]]:
    """The cues of each, and those that follow it."""
    silences = [at for at in range(1, len(cues)) if cues[at].start - cues[at - 1].end >= _SILENCE]
    for run in (list(cues[start:stop]) for start, stop in pairwise([0, *silences, len(cues)])):
        first, totals = 0, list(accumulate((len(terms_of(cue.caption)) for cue in run), initial=0))
        for last, cue in enumerate(run, 1):
            is_whole = len(cue.caption) in sentence_ends(cue.caption)
            if last == len(run) or totals[last] - totals[first] >= (_SHORTEST if is_whole else _LONGEST):
                yield run[first:last], run[last : bisect_left(totals, totals[last] + _RUN_ON)]
                first = last


def _stored(passage: _Passage) -> tuple[str, str, int, bytes]:
    cues = [*passage.cues, *passage.after]
    terms = [[term.text for term in terms_of(cue.caption)] for cue in cues]
    starts = sum(map(len, terms[: len(passage.cues)]))
    listed = json.dumps([(*cue.span, cue.caption) for cue in cues], ensure_ascii=False)
    return passage.kind, listed, starts, " ".join(term for own in terms for term in own).encode()


def _quote(phrase: Phrase, digest: str, kind: Kind, listed: str, starts: int) -> Quote | None:
    cues = [Cue(*each) for each in json.loads(listed)]
    terms = [(number, term) for number, cue in enumerate(cues) for term in terms_of(cue.caption)]
    if not (found := phrase.find_in([term.text for _, term in terms], starts, heard=kind == "speech")):
        return None
    (first, term), (last, _) = terms[found.first], terms[found.last]
    start, opening = cues[first].start, cues[first]
    if kind == "speech":  # a cue's words are spread about evenly over its time
        start = max(start, start + (opening.end - start) * term.at / len(opening.caption) - _LEAD)
    return Quote(digest, kind, round(start, 3), cues[last].end, _joined(cues[first : last + 1]), found)


def _joined(cues: Iterable[Cue]) -> str:
    return unbroken("\n".join(cue.caption for cue in cues))


def _quoted(terms: str) -> str:
    """No term holds a quotation mark."""
    return f'"{terms}"'
