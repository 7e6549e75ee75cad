"""Tell the queries that no picture can answer: a person's name, a number that labels something, and nonsense.

SigLIP matches each of these fairly well to some frame: a name to any face, and one slate's numbers to another's.
"""

import re
from functools import cached_property

import numpy as np
from sentencepiece import SentencePieceProcessor

from vidcap.configs.pretrained import SIGLIP
from vidcap.pretrained.siglip.exported import TextVectors
from vidcap.runtime.downloads import model_file

# Made up. A query is compared with the mean of each kind.
_NONSENSE = ("xqzjv", "mnbvcx", "wrtplk gfds", "jkljkl")
_NAMES = ("Anna Novak", "David Clarke", "Kenji Sato", "Amina Diallo")
_LIKE_NONSENSE, _LIKE_A_NAME = 0.935, 0.86  # cosines. Words such as "text" and "person" come just below the first
_PIECES, _PIECE_LETTERS = 3, 2.5  # what is no word falls into at least so many of the tokenizer's pieces, so short
_CAPITALISED_PAIR = re.compile(r"\b[A-Z][a-z]+\.? [A-Z][a-z]")
# A small number before a word counts things that can be seen, as in "2 dogs".
_LABEL = re.compile(r"(?<![\w.])(?:\d{3,}|1[3-9]|[2-9]\d|\d\d?(?!\d| +[^\W\d]))(?![\w-])")


class QueryJudge:
    def __init__(self, model: str, tower: TextVectors) -> None:
        self._model, self._tower = model, tower

    def is_visible(self, text: str, vector: np.ndarray) -> bool:
        """`vector` is the tower's for the text. The thresholds suit only the default model."""
        if _LABEL.search(text):
            return False
        if self._model != SIGLIP:
            return True
        nonsense, name = self._kinds @ vector
        is_name = name > nonsense and name >= _LIKE_A_NAME
        may_be_name = name > nonsense - 0.005 and _CAPITALISED_PAIR.search(text)
        return not (is_name or may_be_name or nonsense >= _LIKE_NONSENSE or all(map(self._is_no_word, text.split())))

    def _is_no_word(self, word: str) -> bool:
        """Other alphabets have short pieces even for their words."""
        if not (word.isascii() and word.isalpha()):
            return not any(map(str.isalnum, word))
        pieces = len(self._pieces.encode(f" {word.lower()}"))
        return pieces >= _PIECES and len(word) < _PIECE_LETTERS * pieces

    @cached_property
    def _kinds(self) -> np.ndarray:
        means = self._tower([*_NONSENSE, *_NAMES]).reshape(2, len(_NAMES), -1).mean(1)
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    @cached_property
    def _pieces(self) -> SentencePieceProcessor:
        return SentencePieceProcessor(model_file=str(model_file(self._model, "tokenizer.model")))
