"""Find moments by what they show, by their speech and text, by their descriptions and by their files' names."""

import logging
from dataclasses import dataclass, replace
from heapq import nsmallest
from pathlib import Path

import numpy as np

from vidcap.data.names import has_sound_extension
from vidcap.errors import DamagedEntry, UsageError
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.searching import ranking
from vidcap.pipeline.searching.captions import JOINT_SHARE, CaptionIndex, Match, Scores, Texts
from vidcap.pipeline.searching.moments import Query, best_moment, best_moments
from vidcap.pipeline.searching.phrases import Phrase
from vidcap.pipeline.searching.ranking import Candidate, Source
from vidcap.pipeline.searching.sight import Sight, drop_misread
from vidcap.pipeline.searching.text_index import KeywordIndex, terms, terms_in
from vidcap.pipeline.searching.words import WordIndex
from vidcap.text.tokens import one_line
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Clip, Entry

log = logging.getLogger(__name__)
_SPARE = 60  # candidates beyond those that are asked for
_SHORT = 60  # seconds of video that one caption can cover


@dataclass(frozen=True)
class Hit:
    id: str
    path: str
    start: float | None  # seconds; None for a whole clip that was found by its caption alone
    end: float | None
    caption: str  # empty for a video that was only indexed
    score: float  # at most 1
    good: bool = True  # false if the match is too weak to trust
    time: float | None = None  # of the frame that matched best, if the video is indexed by sight, or of the words
    matched: Source = "sight"  # what counted most
    quote: str = ""  # the words that matched, if any did


class Searcher:
    """Given only a working folder, it has no model's captions to search or to show.

    If it is `passive`, it reads no video, and searches what is stored.
    """

    def __init__(self, source: Descriptions | Workdir, device: str = "auto", passive: bool = False) -> None:
        self._workdir = source if isinstance(source, Workdir) else source.workdir
        self._passive = passive
        self.captions = None if isinstance(source, Workdir) else CaptionIndex(source)
        self.sight = Sight(self._workdir, device)
        self._words = WordIndex(self._workdir)
        self._library: list[Entry] = []
        self._clips: list[Clip] = []  # each of its videos, under the name of each of its places
        self._videos: dict[str, Entry] = {}  # by digest
        self._seen: set[str] = set()  # those whose frames are indexed
        self._texts, self._names = Texts([], None, self._workdir), KeywordIndex[int]([])

    @property
    def unseen(self) -> int:
        """How many videos are searched without their frames."""
        return sum(digest not in self._seen and _has_frames(video) for digest, video in self._videos.items())

    @property
    def unfound(self) -> list[Entry]:
        """The videos that have neither frames nor captions to be found by."""
        unseen = (video for digest, video in self._videos.items() if digest not in self._seen and _has_frames(video))
        return [video for video in unseen if not (self.captions and self.captions.rows_of(video))]

    def refresh(self, videos: list[Entry], by_sight: bool = False) -> dict[Path, str]:
        """Search these videos from now on. Returns the cause for each that could not be indexed.

        One that nothing else would find is indexed by sight first, as are all of them with `by_sight`.
        """
        if videos != self._library:
            self._library, self._videos = videos, {video.clip.digest: video for video in videos}
            clips = [video.clip for video in videos] + [copy for video in videos for copy in video.copies]
            if clips != self._clips:
                self._clips, self._names = clips, KeywordIndex(enumerate(clip.id for clip in clips))
        self._words.catch_up(self._videos)
        unfound = (video for video in videos if by_sight or video.clip.digest not in self._words)
        wanted = [
            video.clip for video in unfound if _has_frames(video) and (by_sight or video.indexed or not self.captions)
        ]
        drop_misread([video.clip for video in videos], self._workdir)
        failed = self.sight.add(wanted)[1] if wanted and not self._passive else {}
        self._find_frames()
        if self.captions:
            described = [video for video in self._videos.values() if video.described and video.clip.path not in failed]
            left, uncaptioned = self.captions.catch_up(described, self._videos if self._passive else self._seen)
            failed |= uncaptioned
            if left:
                failed |= self.sight.add([video.clip for video in left])[1]
                self._find_frames()
        self._texts = Texts(list(self._videos.values()), self.captions, self._workdir)
        return failed

    def query(self, wanted: str | np.ndarray, top: int, joint_share: float = JOINT_SHARE) -> list[Hit]:
        """For some words, or for a picture as (height, width, 3) uint8. Hits that lack a caption get one now."""
        if (isinstance(wanted, str) and not (wanted := one_line(wanted))) or top < 1:
            raise UsageError("Give some words to search for, and ask for at least one result.")
        best = self._best(wanted, top, joint_share)
        if self._caption_clips(best):  # their captions now count, as they will in the next search
            best = self._best(wanted, top, joint_share)
        named = self._named(wanted, top + _SPARE) if isinstance(wanted, str) else {}
        return [_hit(each, self._shown(each.digest, named)) for each in self._caption_moments(best)]

    def _shown(self, digest: str, named: dict[str, Clip]) -> Clip:
        """The original, unless only a copy's name matches."""
        return named.get(digest) or self._videos[digest].clip

    def _find_frames(self) -> None:
        self._seen = set()
        if self.sight.in_use:
            self.sight.add_stored([video.clip for video in self._videos.values()])
            self._seen = {digest for digest in self._videos if digest in self.sight.index}
            self.sight.index.limit_to(self._seen)

    def _best(self, wanted: str | np.ndarray, top: int, joint_share: float) -> list[Candidate]:
        """Damage to a file's frames shows only as they are read, so there may be a try for each file."""
        for _ in range(self.sight.index.files if self._seen else 0):
            try:
                return self._ranked(wanted, top, joint_share)
            except DamagedEntry as error:
                log.warning("%s", error)
                self.refresh(self._library)
        return self._ranked(wanted, top, joint_share)

    def _ranked(self, wanted: str | np.ndarray, top: int, joint_share: float) -> list[Candidate]:
        if isinstance(wanted, str):
            return ranking.ranked(self._for_text(wanted, top + _SPARE, joint_share))[:top]
        if not self._seen:
            return []
        query, scores = Query(self.sight.of_image(wanted), ranking.IMAGE_GOOD, 0.08, False), self._texts.scores(None)
        moments = best_moments(self.sight.index, query, top + _SPARE)
        found = [ranking.from_image(each, self._caption(scores, each.digest, each.time)) for each in moments]
        return ranking.ranked(found)[:top]

    def _for_text(self, text: str, most: int, joint_share: float) -> list[Candidate]:
        scores, named = self._texts.scores(text, joint_share), self._named(text, most)
        matches = [*self._texts.best(scores, most), *(self._texts.best_of(scores, digest) for digest in named)]
        said = [match for match in dict.fromkeys(matches) if match]
        found = [ranking.from_text(match) for match in said if match.digest not in self._seen]
        if self._seen:
            found += self._seen_for_text(text, most, scores, said, named)
        found += self._quoted(Phrase(text), most, scores)
        nameless = named.keys() - {each.digest for each in found}
        found += [Candidate(digest, None, None, None, "", 0, False, "name") for digest in named if digest in nameless]
        wanted, lifted = terms(text), set()
        for place, each in sorted(enumerate(found), key=lambda pair: -pair[1].score):
            if each.digest not in lifted:  # a name speaks for one moment, or its film would fill the list
                lifted.add(each.digest)
                name = self._shown(each.digest, named).id
                found[place] = ranking.with_name(each, name, len(wanted & terms_in(name)) / max(1, len(wanted)))
        return found

    def _quoted(self, phrase: Phrase, most: int, scores: Scores) -> list[Candidate]:
        quotes = [*self._words.by_words(phrase), *self._words.by_meaning(phrase, most)]
        found = (ranking.from_quote(each, phrase, self._caption(scores, each.digest, each.start)) for each in quotes)
        return list(filter(None, found))

    def _seen_for_text(
        self, text: str, most: int, scores: Scores, said: list[Match], named: dict[str, Clip]
    ) -> list[Candidate]:
        """The frames' own best moments, and the best moment of each description and name that matches."""
        vector, visible = self.sight.of_text(text)
        index, query = self.sight.index, Query(vector, ranking.TEXT_GOOD, 0.03, True)
        moments = best_moments(index, query, most)
        shown = {each.digest for each in moments}
        moments += [best_moment(index, query, d, None, None) for d in named if d in self._seen and d not in shown]
        found = [ranking.from_sight(each, self._caption(scores, each.digest, each.time), visible) for each in moments]
        for match in said:
            if match.digest in self._seen and (match.good or match.corrected or match.digest not in shown):
                moment = best_moment(index, query, match.digest, match.start, match.end)
                found.append(ranking.with_text(ranking.from_sight(moment, "", visible), match))
        return found

    def _named(self, text: str, most: int) -> dict[str, Clip]:
        """By digest: the first videos whose names hold all of its words."""
        named: dict[str, Clip] = {}
        for number in nsmallest(most, self._names.having_all(terms(text))):
            named.setdefault(self._clips[number].digest, self._clips[number])
        return named

    def _caption(self, scores: Scores, digest: str, time: float) -> str:
        return match.caption if (match := self._texts.best_of(scores, digest, time)) else ""

    def _caption_clips(self, best: list[Candidate]) -> bool:
        """Caption the hits' videos, if they are short and have no caption yet. Whether there were any."""
        videos = [self._videos[digest] for digest in dict.fromkeys(each.digest for each in best if not each.caption)]
        if not self.captions or not (short := [v for v in videos if v.described and self._is_short(v)]):
            return False
        self.captions.add([video for video in short if not self.captions.rows_of(video)])
        if not any(map(self.captions.rows_of, short)):
            return False
        self._texts = Texts(list(self._videos.values()), self.captions, self._workdir)
        return True

    def _caption_moments(self, best: list[Candidate]) -> list[Candidate]:
        """Of a long video, only the moment is described."""
        spans = {
            each: replace(video.clip.example, start=each.start, end=each.end)
            for each in best
            if not each.caption and (video := self._videos[each.digest]).described and not self._is_short(video)
            if not self._texts.was_corrected(each.digest, each.time or 0)
        }
        if not self.captions or not spans:
            return best
        said, _ = self.captions.descriptions.said(list(spans.values()))
        return [replace(each, caption=said[spans[each]].caption) if spans.get(each) in said else each for each in best]

    def _is_short(self, video: Entry) -> bool:
        digest = video.clip.digest
        return video.segments is None and digest in self._seen and self.sight.index.timeline(digest).times[-1] <= _SHORT


def _hit(found: Candidate, clip: Clip) -> Hit:
    score = round(found.score, 4)
    shown = found.caption, score, found.good, found.time, found.matched, found.quote
    return Hit(clip.id, str(clip.path), found.start, found.end, *shown)


def _has_frames(video: Entry) -> bool:
    return not has_sound_extension(video.clip.path.name)
