"""A pretrained tokenizer as a Vocabulary. It keeps case and punctuation, and can spell any word."""

from collections.abc import Iterable
from typing import Any

from vidcap.pretrained.base_model import load_processor
from vidcap.text.vocabulary import Vocabulary


def ordinary_tokens(tokenizer: Any) -> list[int]:
    return sorted({*tokenizer.get_vocab().values()} - {*tokenizer.added_tokens_decoder})


class Subwords(Vocabulary):
    """Its words are the tokenizer's ordinary tokens, so a model can say no control token."""

    def __init__(self, name: str, revision: str | None) -> None:
        self._tokenizer = load_processor(name, revision).tokenizer
        super().__init__(self._tokenizer.convert_ids_to_tokens(ordinary_tokens(self._tokenizer)))

    def split(self, text: str) -> list[str]:
        """An answer begins with a space. A caption that happens to spell a control token stays text."""
        return self._tokenizer.tokenize(f" {text.strip()}", split_special_tokens=True)

    def decode(self, numbers: Iterable[int]) -> str:
        return " ".join(self._tokenizer.convert_tokens_to_string(self.tokens(numbers)).split())
