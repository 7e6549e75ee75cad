"""Rank a pretrained model's candidate captions of one clip. The weights were chosen on validation clips."""

import re
from collections.abc import Iterator, Mapping, Sequence

from vidcap.text.clauses import without_last_phrase
from vidcap.text.mbr import agreement
from vidcap.text.stopwords import keywords

_MATCH = 6.0  # for the cosine between SigLIP's vectors of the caption and of the frames
_KEYWORD, _ENOUGH_KEYWORDS = 0.15, 4  # "A man is standing in a room" fits too many clips
_WORD = -0.02  # each word is a chance to be wrong
_NO_ACTION, _REPEAT = -0.2, -0.1
_LEAST_WITNESSES = 0.3
_FILLERS = {"front", "group"}
_ABOUT_THE_PICTURE = re.compile(r"\b(?:image|photo(?:graph)?|screenshot|moment|captured|shown|seen|scene)\b")
PEOPLE = (
    *(
        "person",
        "individual",
        "man",
        "woman",
        "boy",
        "girl",
        "guy",
        "lady",
        "someone",
        "player",
        "kid",
        "child",
        "chef",
    ),
    *("people", "individuals", "men", "women", "boys", "girls", "players", "kids", "children", "he", "she"),
)


def without_invented_people(candidates: Sequence[str], descriptions: Sequence[str]) -> list[str]:
    """Asked what is happening, a small model supplies someone to do it. Asked only to describe, it seldom does."""
    if sum(map(_names_someone, descriptions)) >= _LEAST_WITNESSES * len(descriptions):
        return list(candidates)
    return [each for each in candidates if not _names_someone(each)] or list(candidates)


def without_ill_fitting_people(candidates: Sequence[str], matches: Mapping[str, float]) -> list[str]:
    """Keep a caption that names someone only if it fits the frames better than all that do not."""
    bar = max((matches[each] for each in candidates if not _names_someone(each)), default=-1)
    return [each for each in candidates if not _names_someone(each) or matches[each] > bar]


def ranked(candidates: Sequence[str], matches: Mapping[str, float]) -> list[str]:
    """Each once, the best first: by agreement with the others, by its match to the frames, and by being plain."""
    if not (candidates := [each for each in candidates if _words(each)]):
        return [""]
    numbers = {word: number for number, word in enumerate(dict.fromkeys(_words(" ".join(candidates))))}
    content = set(keywords(list(numbers)))
    rarity = [1.0 if word in content else 0.15 for word in numbers]
    coded = {each: tuple(numbers[word] for word in _words(each)) for each in candidates}
    agreed = agreement(coded[candidates[0]], [coded[each] for each in candidates], rarity)

    def merit(caption: str) -> float:
        own = keywords(_words(caption))
        form = _KEYWORD * min(len(_keywords(caption)), _ENOUGH_KEYWORDS) + _WORD * len(coded[caption])
        form += _NO_ACTION * caption.startswith("There ") + _REPEAT * (len(own) - len(set(own)))
        form += _NO_ACTION * bool(_ABOUT_THE_PICTURE.search(caption))
        return agreed[coded[caption]] + _MATCH * matches.get(caption, 0) + form

    order = sorted(coded, key=merit, reverse=True)
    return list(dict.fromkeys(_trimmed(each, candidates) for each in order))


def _trimmed(caption: str, candidates: Sequence[str]) -> str:
    """Drop a last phrase that repeats the caption or that no other candidate bears out, if enough is left."""
    shorter, phrase = without_last_phrase(caption)
    others = list(candidates)
    others.remove(caption)
    borne_out = (_keywords(phrase) - _keywords(shorter)) & _keywords(" ".join(others))
    return caption if borne_out or len(_keywords(shorter)) < _ENOUGH_KEYWORDS else shorter


def in_sequence(moments: Sequence[Sequence[str]], most: int) -> str:
    """Tell moments in order, from each one's ranked captions, in up to `most` sentences that each add something."""
    told: list[list[str]] = [[] for _ in moments]
    for rank in range(2):  # every moment has its turn before any has a second sentence
        for own, captions in zip(told, moments, strict=True):
            said = [each for sentences in told for each in sentences]
            if (
                any(captions[rank : rank + 1])
                and len(said) < most
                and (own or not rank)
                and _is_new(captions[rank], said)
            ):
                own.append(captions[rank])
    return " ".join(_linked([own for own in told if own]))


def _linked(moments: list[list[str]]) -> Iterator[str]:
    for number, (first, *more) in enumerate(moments):
        link = "Finally," if 1 < number == len(moments) - 1 else ("Later,", "Then")[number % 2]
        yield f"{link} {first[0].lower()}{first[1:]}" if number else first
        yield from more


def _is_new(caption: str, said: list[str]) -> bool:
    own = _keywords(caption)
    return len(own - _keywords(" ".join(said))) > len(own) / 2 or not said


def _names_someone(text: str) -> bool:
    return not set(_words(text)).isdisjoint(PEOPLE)


def _keywords(text: str) -> set[str]:
    return set(keywords(_words(text))) - _FILLERS


def _words(text: str) -> list[str]:
    return re.findall(r"[\w'-]+", text.lower())
