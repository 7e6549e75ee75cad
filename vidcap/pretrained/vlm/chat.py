"""Ask a vision-language model questions about a few frames, whichever runtime it is on."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple, Protocol

import numpy as np

from vidcap.text.english import has_whole_clause, sentence_ends

_TEMPERATURE, _TOP_K = 0.7, 20
_COUNTS = dict(enumerate("two three four five six seven eight nine ten eleven twelve".split(), 2))
# Given what each unfinished answer has said so far, by its number, it returns logits for the next token of some or all.
Reader = Callable[[Mapping[int, list[int]]], dict[int, np.ndarray]]


@dataclass(frozen=True, eq=False)
class View:
    """The frames that share a prompt. Several are laid out as SmolVLM2 saw videos in training, and one as an image."""

    frames: Sequence[np.ndarray]
    times: Sequence[float] = (0,)  # seconds from the start of the clip
    seconds: float = 0  # its length

    @property
    def labels(self) -> list[str]:
        """The text before each frame."""
        if (count := len(self.frames)) == 1:
            return [""]
        first, *others = (f"\nFrame from {int(time) // 60:02}:{int(time) % 60:02}:" for time in self.times)
        series = f"{_COUNTS.get(count, count)} frames from a {timedelta(seconds=int(self.seconds))} [H:MM:SS] video"
        return [f"You are provided the following series of {series}.\n{first}", *others]

    def asking(self, instruction: str) -> str:
        """The text after the last."""
        return f"\n\n{instruction}" if len(self.frames) > 1 else instruction


class Question(NamedTuple):
    instruction: str
    tokens: int = 26  # the most in an answer
    sentences: int = 0  # with none, it stops after its first clause
    begun: str = ""  # the answer's first words, with the space before them
    sampled: bool = False  # or else each token is the likeliest


class Answer(NamedTuple):
    text: str
    finished: bool  # whether the model ended it itself


class Tokens:
    """What answering needs of a tokenizer."""

    def __init__(
        self,
        encode: Callable[[str], list[int]],
        decode: Callable[[list[int]], str],
        ends: set[int],
        unknown: int | None,
    ) -> None:
        self.ends, self._decode, self._unknown = ends, decode, unknown
        self._encode = functools.cache(encode)

    def answer(self, said: list[int]) -> Answer:
        return Answer(self._decode(said).strip(), not self.ends.isdisjoint(said))

    def allowed(self, question: Question, said: int, logits: np.ndarray) -> np.ndarray:
        """The logits after so many tokens, but with all others ruled out if the question sets the next."""
        if forced := self._encode(question.begun)[said : said + 1]:
            return np.where(np.arange(logits.shape[-1]) == forced[0], logits, -np.inf)
        return logits

    def spelling(self, word: str) -> list[int]:
        """The tokens that are this word, with a space before it or without."""
        encoded = (self._encode(word), self._encode(f" {word}"))
        return [tokens[0] for tokens in encoded if len(tokens) == 1 and tokens[0] != self._unknown]


class Conversation(ABC):
    """About one view, which is read once, as that costs most. No question sees the answer to another."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    @abstractmethod
    def best_answer(self, question: Question, beam: int) -> Answer:
        """By beam search."""

    @abstractmethod
    def _reader(self, instructions: Sequence[str]) -> Reader: ...

    def answers(self, questions: Sequence[Question]) -> list[Answer]:
        read = self._reader([each.instruction for each in questions])
        unfinished: dict[int, list[int]] = {number: [] for number in range(len(questions))}
        answers, luck = dict[int, Answer](), np.random.default_rng(0)
        while unfinished:
            for number, logits in read(unfinished).items():
                said, question = unfinished[number], questions[number]
                logits = self._tokens.allowed(question, len(said), logits)
                said.append(_drawn(logits, luck) if question.sampled else int(logits.argmax()))
                answer = self._tokens.answer(said)
                if answer.finished or len(said) >= question.tokens or _is_enough(answer.text, question):
                    answers[number] = answer
                    del unfinished[number]
        return [answers[number] for number in range(len(questions))]

    def log_odds(self, question: str) -> float:
        """Of "Yes" against "No". They are even if the vocabulary lacks either word."""
        (logits,) = self._reader([f"{question} Answer yes or no."])({0: []}).values()
        yes, no = self._tokens.spelling("Yes"), self._tokens.spelling("No")
        return float(logits[yes].max() - logits[no].max()) if yes and no else 0.0


class Chat(Protocol):
    def about(self, view: View) -> AbstractContextManager[Conversation]:
        """Within it, a failure of the model is a VidcapError."""


def _is_enough(text: str, question: Question) -> bool:
    """Only what follows a digit's full stop shows that it ended a sentence, and not "3." of "3.5"."""
    sentences = sum(end < len(text) or not text[:-1][-1:].isdigit() for end in sentence_ends(text))
    return sentences >= question.sentences if question.sentences else bool(sentences) or has_whole_clause(text)


def _drawn(logits: np.ndarray, luck: np.random.Generator) -> int:
    best = np.sort(np.argpartition(-logits, _TOP_K)[:_TOP_K])
    odds = np.exp((logits[best].astype(float) - logits.max()) / _TEMPERATURE)
    return int(luck.choice(best, p=odds / odds.sum()))
