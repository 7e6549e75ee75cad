"""Compare a query's words with those that are said or shown, in any script. All use of OpenCC."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, cached_property
from typing import Any, NamedTuple

from vidcap.text.english import is_stop_word
from vidcap.text.tokens import MARKS, UNSPACED

# Each of these letters is a term: Tibetan, Burmese and Khmer have no spaces, and Korean joins particles to its words.
_SINGLE = f"{UNSPACED}\u0f40-\u0fbc\u1000-\u109f\u1780-\u17d3\uac00-\ud7a3"
_WORD = re.compile(rf"[{_SINGLE}]|\d+(?:,\d{{3}}\b)*|(?:[^\W\d_{_SINGLE}]|[{MARKS}]|['\u2019](?=[^\W\d_]))+")
_POINTS = re.compile(
    "[\u0300-\u036f\u0591-\u05c7\u064b-\u065f',\u2019]"
)  # accents and vowel signs that few people type
_HAN = re.compile("[\u3400-\u9fff]")
_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen""".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_NUMBERS = {word: n for n, word in enumerate(_UNITS)} | {word: 20 + 10 * n for n, word in enumerate(_TENS)}
_MOST_TERMS = 64
_STOP_WEIGHT = 0.4
_MISHEARD = 0.8  # how alike two spellings of one word are
_SLACK = 4  # words that may stand among the query's


class Term(NamedTuple):
    text: str
    at: int  # where its word starts in the text
    weight: float  # how much it tells
    capital: bool


def terms_of(text: str) -> list[Term]:
    """Without case, accents or a plural's s. Numbers below 100 are in digits, and Chinese is simplified."""
    text, terms, after_tens = unicodedata.normalize("NFKC", text), list[Term](), False
    for found in _WORD.finditer(_simplifier().convert(text) if _HAN.search(text) else text):
        word = found[0].casefold()
        weight = _STOP_WEIGHT if is_stop_word(re.split("['\u2019]", word)[0]) else 1
        word = unicodedata.normalize("NFC", _POINTS.sub("", unicodedata.normalize("NFD", word)))
        number = _NUMBERS.get(word, int(word) if word.isdecimal() and len(word) < 20 else None)
        if after_tens and word in _UNITS[1:10]:
            terms[-1] = terms[-1]._replace(text=str(int(terms[-1].text) + _NUMBERS[word]))
        elif word:
            plain = str(number) if number is not None else word.removesuffix("s") if len(word) > 3 else word
            terms.append(Term(plain, found.start(), weight, found[0][0].isupper()))
        after_tens = word in _TENS
    return terms


class Found(NamedTuple):
    """Where a query's words stand among some terms."""

    first: int
    last: int
    share: float  # of the query's weight
    whole: bool  # all but stop words are there
    exact: bool  # they are all there, in order, with nothing between


@dataclass(frozen=True)
class Phrase:
    """A query."""

    text: str

    @cached_property
    def terms(self) -> list[Term]:
        return terms_of(self.text)[:_MOST_TERMS]

    @cached_property
    def weight(self) -> float:
        return sum(term.weight for term in self.terms)

    @cached_property
    def _required(self) -> list[str]:
        """Its numbers and names. A capital shows a name, unless it only opens a sentence."""
        terms, shouted = self.terms, self.text.isupper() and len(self.terms) > 3
        capitals = [*(term.capital and term.weight == 1 and not shouted for term in terms), False]

        def is_name(number: int) -> bool:
            mid_sentence = re.search(r"\w[^\w.!?]*$", self.text[: terms[number].at])
            return capitals[number] and bool(mid_sentence or capitals[number + 1])

        return [term.text for number, term in enumerate(terms) if term.text.isdecimal() or is_name(number)]

    def contradicts(self, terms: Sequence[str]) -> bool:
        """Whether these lack one of its names or numbers, or pair them otherwise: "take 3" is not "3, take 12"."""
        ours, theirs = _labels([term.text for term in self.terms]), _labels(terms)
        if any(label in theirs and theirs[label].isdisjoint(numbers) for label, numbers in ours.items()):
            return True
        return not all(any(_alike(wanted, term) for term in terms) for wanted in self._required)

    def is_half_of(self, terms: Sequence[str]) -> bool:
        """Whether it is two words, as a name is, and just one of them is among these."""
        return len(self.terms) == 2 and sum(term.text in terms for term in self.terms if term.weight == 1) == 1

    def find_in(self, terms: Sequence[str], starts: int, heard: bool) -> Found | None:
        """The best match that starts within the first `starts` terms. Words may be missing or in another order.

        Those that were `heard` may be spelled a little differently, as Whisper can only guess at a name.
        """
        return max(
            self._matches(terms, starts, heard),
            key=lambda found: (found.exact, found.share, found.first - found.last),
            default=None,
        )

    def _matches(self, terms: Sequence[str], starts: int, heard: bool) -> Iterator[Found]:
        wanted = [term.text for term in self.terms]
        same = _alike if heard else str.__eq__
        places = [[at for at, term in enumerate(terms) if same(word, term)] for word in wanted]
        for first in sorted({at for own in places for at in own if at < starts}):
            if list(terms[first : first + len(wanted)]) == wanted:
                yield Found(first, first + len(wanted) - 1, 1, True, True)
                continue
            taken, weight, whole = list[int](), 0.0, True
            for term, own in zip(self.terms, places, strict=True):
                free = [at for at in own if first <= at < first + len(wanted) + _SLACK and at not in taken]
                if later := [at for at in free if not taken or at > taken[-1]] or free:
                    taken.append(later[0])
                    weight += term.weight
                elif term.weight == 1:
                    whole = False
            if first in taken and not self.contradicts(terms[first : first + len(wanted) + _SLACK]):
                yield Found(first, max(taken), weight / self.weight, whole, False)


def _labels(terms: Sequence[str]) -> dict[str, set[str]]:
    """The numbers that follow each word. Not those of a table, which come together after its headings."""
    found = defaultdict[str, set[str]](set)
    for word, number, following in zip(terms, terms[1:], [*terms[2:], ""], strict=False):
        if number.isdecimal() and not (word.isdecimal() or following.isdecimal()):
            found[word].add(number)
    return found


def _alike(wanted: str, term: str) -> bool:
    if wanted == term or min(len(wanted), len(term)) < 5 or wanted.isdecimal():
        return wanted == term
    matcher = SequenceMatcher(None, wanted, term)
    return matcher.real_quick_ratio() > _MISHEARD and matcher.quick_ratio() > _MISHEARD and matcher.ratio() > _MISHEARD


@cache
def _simplifier() -> Any:
    """Whisper writes Chinese in either form, and users type one."""
    from opencc import OpenCC

    return OpenCC("t2s")
