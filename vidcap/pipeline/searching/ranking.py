"""Weigh a moment's frames, words, description and file name, on the scale of a cosine between sentences."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

from vidcap.pipeline.searching.captions import GOOD, Match
from vidcap.pipeline.searching.moments import NEAR, Moment
from vidcap.pipeline.searching.phrases import Phrase
from vidcap.pipeline.searching.words import Quote

Source = Literal["sight", "speech", "text", "description", "name"]
# A frame's cosine to a text lies in a narrow range. It is stretched so that the two thresholds meet.
TEXT_GOOD, _STRETCH = 0.055, 3.0
IMAGE_GOOD = 0.8
_CAPTION_TRUST = 0.7  # a model's caption, beside the frames themselves
_AGREEMENT = 0.2  # of a caption's lead over the threshold, added to the frames' score
_WHOLE_NAME, _PART_OF_NAME = 0.8, 0.1  # how much of the way to 1 a name takes a score
_SIGHT_BEST, _PHRASE, _WORD = 0.99, 0.995, 0.8  # the most that frames score, and what an exact phrase and one word do
_MOST_OF_A_PHRASE, _LONG_PHRASE = 0.6, 4  # the share of its weight that a line must have, if it has so many words
_SAME_MEANING = 0.55  # the least cosine between a query and a line that can be trusted
_UNTRUSTED = GOOD - 0.01


@dataclass(frozen=True)
class Candidate:
    digest: str
    start: float | None
    end: float | None
    time: float | None
    caption: str
    score: float
    good: bool
    matched: Source
    quote: str = ""
    by_sight: bool = False  # nothing else speaks for it


def from_text(match: Match) -> Candidate:
    """For a video that has no frames in the index."""
    times = match.start, match.end, None
    return Candidate(match.digest, *times, match.caption, match.score, match.good, "description", match.caption)


def from_quote(quote: Quote, phrase: Phrase, caption: str) -> Candidate | None:
    """None if it has too little of the query to be worth listing."""
    score = _words_score(quote, phrase) if quote.found else _meaning_score(quote.cosine)
    times = quote.start, quote.end, quote.start
    return Candidate(quote.digest, *times, caption, score, score >= GOOD, quote.kind, quote.text) if score else None


def _words_score(quote: Quote, phrase: Phrase) -> float:
    """Speech may be misheard or misremembered, but text on screen must have every word that tells."""
    assert quote.found
    if phrase.weight < 1:  # such as "of the"
        return 0
    if quote.found.exact:
        return _PHRASE if phrase.weight >= 2 else _WORD
    may_lack = quote.kind == "speech" and len(phrase.terms) >= _LONG_PHRASE
    if not (quote.found.whole or (may_lack and quote.found.share >= _MOST_OF_A_PHRASE)):
        return 0
    best = _WORD if phrase.weight < 2 else 0.9
    return GOOD + (best - GOOD) * max(0, quote.found.share - 0.5) / 0.5


def _meaning_score(cosine: float) -> float:
    if cosine < _SAME_MEANING:
        return _CAPTION_TRUST * cosine if cosine >= GOOD else 0
    return GOOD + _CAPTION_TRUST * (cosine - _SAME_MEANING)


def from_image(moment: Moment, caption: str) -> Candidate:
    score = min(moment.cosine, 1)
    times = moment.start, moment.end, moment.time
    return Candidate(moment.digest, *times, caption, score, score >= IMAGE_GOOD, "sight", by_sight=True)


def from_sight(moment: Moment, caption: str, visible: bool) -> Candidate:
    """For a text. If that asks for nothing `visible`, the frames keep their order but are not trusted."""
    score = min(GOOD + _STRETCH * (moment.cosine - TEXT_GOOD), _SIGHT_BEST) * (1 if visible else _UNTRUSTED)
    return replace(from_image(moment, caption), score=score, good=visible and moment.cosine >= TEXT_GOOD)


def with_text(seen: Candidate, match: Match) -> Candidate:
    """If a segment's description outweighs the frames, the hit is that segment."""
    said = match.score if match.corrected else _CAPTION_TRUST * match.score
    score = min(max(seen.score, said) + _AGREEMENT * max(0, match.score - GOOD) * (1 - max(seen.score, said)), 1)
    seen = replace(seen, caption=match.caption)
    if said > seen.score or (match.good and not seen.good):
        seen = replace(seen, matched="description", quote=match.caption)
    if said > seen.score and match.start is not None:
        time = max(match.start, seen.time or 0)
        seen = replace(seen, start=match.start, end=match.end, time=time, by_sight=not match.good)
    if match.good:
        return replace(seen, score=max(score, GOOD), good=True)
    return replace(seen, score=score)


def with_name(candidate: Candidate, name: str, share: float) -> Candidate:
    """`share` is how many of the query's words the file's name has."""
    if share == 1 and (candidate.matched == "sight" or not candidate.good):
        candidate = replace(candidate, matched="name", quote=name)
    lift = _WHOLE_NAME if share == 1 else _PART_OF_NAME * share
    return replace(candidate, score=candidate.score + lift * (1 - candidate.score), good=candidate.good or share == 1)


def ranked(candidates: list[Candidate]) -> list[Candidate]:
    """Best first. A moment that overlaps a better one is dropped, and one that is near it gives way to others."""
    kept = defaultdict[str, list[Candidate]](list)
    for each in sorted(candidates, key=_order):
        if each.score == _WORD and any(better.quote for better in kept[each.digest]):
            each = replace(each, score=GOOD)  # or a talk that says one word often would fill the list
        gap = min((_gap(each, better) for better in kept[each.digest]), default=NEAR)
        if gap < 0 and each.time is not None:
            continue
        if gap < NEAR and each.by_sight:
            each = replace(
                each, score=min(each.score, GOOD + (each.score - GOOD) / 10) if each.good else each.score - 0.2
            )
        kept[each.digest].append(each)
    return sorted((each for own in kept.values() for each in own), key=_order)


def _order(each: Candidate) -> tuple[float, str, float]:
    """Frames come in the order of the index's files, whose names are random, so that must not settle a tie."""
    return (-each.score, "", 0) if each.time is None else (-each.score, each.digest, each.time)


def _gap(one: Candidate, other: Candidate) -> float:
    """Seconds between them; negative if they overlap."""
    if one.start is None or one.end is None or other.start is None or other.end is None:
        return 0
    return max(one.start - other.end, other.start - one.end)
