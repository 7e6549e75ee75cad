"""Choose a caption among many of a model's answers, word by word.

A word is likelier to be true the more answers have it, and the better SigLIP finds it to fit the frames. The best
caption has the most likely words and the fewest doubtful ones. The weights come from a logistic regression on
validation clips, in which a word counted as true if a person's caption had it.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from vidcap.text import claims
from vidcap.text.english import surely_has_verb

Fits = Callable[[Sequence[str]], np.ndarray]  # each word's cosine with the frames
PEOPLE = frozenset(
    """person person's user someone hand hands man man's woman woman's boy girl guy lady player kid child chef he she
    people men women boys girls players kids children couple driver rider""".split()
)

# A word's chance.
_SHARE, _FIT, _BIAS = 1.4, 28.0, 2.2  # for the logarithm of its share of the answers, and for its fit
_USUAL_FIT, _RARE_FIT = 0.08, 0.07  # for a word that SigLIP cannot judge, and for one in a single answer
SURE = 0.8  # a word whose chance is under this costs more than it tells
_SURE_ENOUGH = 0.68  # in the answer to a narrow question, whose words are seldom what SigLIP sees first
_SURE_UNCHECKED = 0.85  # likewise, where there is no SigLIP

# A caption's merit, beside its words' chances.
_UNLIKELY = 3.0  # times as much again for each word's shortfall from even odds
_EACH_OF_FIRST, _FIRST = 0.3, 3  # a subject, a verb and one word more are wanted even if they are less sure
_SAID_BEFORE = 0.15  # for each word that a film's last line had
_NO_ACTION, _POSTURE, _REPEAT, _NO_SURE_VERB = 0.3, 0.3, 0.2, 0.5
_POSTURES = re.compile(r"\b(?:stand|sit|hold|pos|look|wear)(?:s|es|t?ing)\b")
_ILL_FORMED = re.compile(
    r"^An? [\w-]+ are\b|^An? \w+'s \w+s is\b|^There (?:is|are) the\b|\bby \w+ing\.|\ban? (?:setting|area|environment)\b"
)
_ABOUT_THE_PICTURE = re.compile(
    r"""["\u201c]| '|\b(?:text|logo|video(?! game)|image|photo|scene|screenshot|close-up|moment|shown|seen|visible"""
    r"|captur\w+|featur\w+|display(?:ed|ing)|showcas\w+|in the (?:back|fore)ground|scheme|likely|possibly)\b"
)


class Ballot:
    """Plain claims about one thing, each from one answer. `names` are the words that may not be said."""

    def __init__(self, said: Sequence[str], names: set[str], fits: Fits | None) -> None:
        self._said, self._names = [each for each in said if claims.words_of(each)], names
        self._counts = Counter(stem for each in self._said for stem in claims.stems(each))
        self._fits = self._fit_of_each(fits) if fits else {}

    def chance(self, stem: str) -> float:
        """That it is true."""
        if not (count := self._counts[stem]):
            return 0.0
        fit = self._fits.get(stem, _USUAL_FIT) - _USUAL_FIT
        return 1 / (1 + math.exp(-_SHARE * math.log(count / len(self._said)) - _FIT * fit - _BIAS))

    def best(self, most: int = 1, earlier: str = "") -> list[str]:
        """Captions that each add a word to those before. They avoid `earlier`, unless it is itself the best."""
        ranked = self._ranked()
        if earlier and ranked:
            before, own = claims.stems(earlier), claims.stems(ranked[0])
            safe = own | {stem for stem in self._counts if self.chance(stem) >= SURE}  # no novelty is worth a doubt
            ranked = [earlier] if own == before else [c for c in self._ranked(before) if claims.stems(c) <= safe]
        kept: list[str] = []
        for caption in ranked:
            if len(kept) < most and not any(claims.stems(caption) <= claims.stems(each) for each in kept):
                kept.append(caption)
        return kept or [""]

    def fit(self) -> float:
        """That of the best-fitting word of the best caption."""
        return max((self._fits.get(stem, 0) for stem in claims.stems(self.best()[0])), default=0)

    def sure(self, given: frozenset[str], before: frozenset[str]) -> str:
        """The best claim that has no doubtful word, and has something new. `given` stems were in the question."""
        least = _SURE_ENOUGH if self._fits else _SURE_UNCHECKED
        for caption in self._ranked(before, first=0):
            own = claims.stems(caption) - given
            if own and not any(_faults(caption)) and "something" not in caption and min(map(self.chance, own)) >= least:
                return "" if own <= before else caption
        return ""

    def _ranked(self, before: frozenset[str] = frozenset(), first: int = _FIRST) -> list[str]:
        """The claims and their shorter forms."""

        def merit(caption: str) -> float:
            stems = claims.stems(caption)
            return (
                math.fsum(chance - SURE - _UNLIKELY * max(0, 0.5 - chance) for chance in map(self.chance, stems))
                + _EACH_OF_FIRST * min(len(stems), first)
                - _SAID_BEFORE * len(stems & before)
                - _NO_ACTION * caption.startswith("There ")
                - _POSTURE * bool(_POSTURES.search(caption))
                - _REPEAT * (len(claims.content_words(caption)) - len(stems))
                - _NO_SURE_VERB * (not surely_has_verb(caption))
            )

        doubtful, pairs = {stem for stem in self._counts if self.chance(stem) < SURE}, claims.word_pairs(self._said)
        forms = (form for each in self._said for form in (each, claims.without_colours(each)))
        pruned = (claims.without_modifiers(form, doubtful, pairs) for form in forms)
        candidates = dict.fromkeys(shorter for each in pruned for shorter in claims.shortenings(each))
        candidates |= dict.fromkeys(filter(None, map(claims.subject_alone, candidates))) if first else {}
        nameless = dict.fromkeys(claims.unnamed(each, self._names) for each in candidates)
        return sorted(nameless, key=lambda each: (each not in candidates, _faults(each), -merit(each)))

    def _fit_of_each(self, fits: Fits) -> dict[str, float]:
        """By stem. SigLIP is no judge of people or of colours, and a word that one answer has is not worth its time."""
        spellings = dict[str, str]()
        plain = Counter(word for each in self._said for word in claims.content_words(claims.without_colours(each)))
        for word, _ in plain.most_common():
            if word not in PEOPLE and word not in self._names:
                spellings.setdefault(claims.stem(word), word)
        judged = {stem: word for stem, word in spellings.items() if self._counts[stem] > 1}
        cosines = fits(list(judged.values())).tolist() if judged else []
        return dict.fromkeys(spellings, _RARE_FIT) | dict(zip(judged, cosines, strict=True))


def _faults(caption: str) -> tuple[bool, ...]:
    """The worst first. A caption that has one is taken only if all do."""
    return not claims.stems(caption), bool(_ILL_FORMED.search(caption)), bool(_ABOUT_THE_PICTURE.search(caption))
