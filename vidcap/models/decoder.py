"""What training and search need from any decoder."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from vidcap.models.tensors import Memory

State = tuple[Tensor, ...]  # what changes with each word; every tensor has a row for each sentence
Context = Any  # what does not; it has a method `select(rows)`


class Reading(NamedTuple):
    """The decoder's predictions along given captions: a row for each of the P words, and none for padding."""

    logits: Tensor  # (P, V)
    targets: Tensor  # (P,)
    rows: Tensor  # (P,) the caption that each word is in
    attention: Tensor  # (P, T)

    def loss(self, smoothing: float = 0) -> Tensor:
        """Negative log-likelihood, summed over all words (SibNet eq. 6)."""
        return F.cross_entropy(self.logits, self.targets, reduction="sum", label_smoothing=smoothing)


class Decoder(nn.Module, ABC):
    @abstractmethod
    def begin(self, memory: Memory, rows: Tensor) -> tuple[Context, State]:
        """Start a sentence about each clip in `rows`."""

    @abstractmethod
    def predict(self, words: Tensor, state: State, context: Context) -> tuple[Tensor, State]:
        """Take in each sentence's latest word (N,). Returns the next word's logits (N, V)."""

    @abstractmethod
    def forward(self, memory: Memory, captions: Tensor, owners: Tensor) -> Reading:
        """Teacher forcing. Each caption's words are in order, though captions may interleave."""
