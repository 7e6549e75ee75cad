"""Match a query word for word. Names of people, pets and places mean nothing to an embedding."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

from vidcap.text.stopwords import keywords
from vidcap.text.tokens import words

T = TypeVar("T")
_JOINTS = re.compile(r"[_./\\-]|(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])")  # as in file names
_ACCENTS = re.compile("[\u0300-\u036f]")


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
