"""Run an exported Llama on many sentences at once, and search among them. Needs no torch.

The sentences are packed into one sequence, with a mask that lets each token see only its own past. So what they share,
such as a frame, is read and stored once, and none is padded.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vidcap.runtime.session import Session

_AT_ONCE = 512  # tokens; their attention's memory grows with this times the length of all

Branch = np.ndarray  # where one sentence's tokens lie in the sequence
ROOT: Branch = np.zeros(0, np.int64)
# Reads the last token of what each branch has said. Returns the longer branches, and log p of each next token.
Step = Callable[[list[Branch], list[list[int]]], tuple[list[Branch], np.ndarray]]


@dataclass(frozen=True)
class Sizes:
    layers: int
    heads: int
    groups: int  # of heads that share keys and values
    head_width: int


class Packed:
    """One sequence, of which a shallow copy goes on by itself. `adapter` has the adapted graph's further inputs."""

    def __init__(self, session: Session, sizes: Sizes, adapter: Mapping[str, np.ndarray] | None = None) -> None:
        self._session, self._sizes, self._adapter = session, sizes, adapter or {}
        nothing = np.zeros((1, sizes.groups, 0, sizes.head_width), np.float32)
        self._cache = {f"{part}{number}": nothing for number in range(sizes.layers) for part in ("keys", "values")}

    def extend(self, branches: Sequence[Branch], parts: Sequence[np.ndarray]) -> tuple[list[Branch], np.ndarray]:
        """Go on from each branch with its (tokens, width) embeddings. Returns the new ones, and logits after each."""
        first, lengths = self._cache["keys0"].shape[2], np.array([len(part) for part in parts])
        ends = lengths.cumsum()
        grown = [
            np.append(own, range(first + end - n, first + end))
            for own, end, n in zip(branches, ends, lengths, strict=True)
        ]
        pasts = [own[: len(own) - later] for own, n in zip(grown, lengths, strict=True) for later in reversed(range(n))]
        embeddings, logits = np.concatenate(parts), []
        for at in range(0, len(pasts), _AT_ONCE):
            asked = ends[(at < ends) & (ends <= at + _AT_ONCE)] - 1 - at
            logits.append(self._read(embeddings[at : at + _AT_ONCE], pasts[at : at + _AT_ONCE], asked))
        return grown, np.concatenate(logits)

    def values(self, branch: Branch) -> np.ndarray:
        """(layers, groups, the branch's tokens, a head's width)."""
        return np.concatenate([self._cache[f"values{number}"][:, :, branch] for number in range(self._sizes.layers)])

    def _read(self, embeddings: np.ndarray, pasts: list[Branch], asked: np.ndarray) -> np.ndarray:
        """Each token's past ends with itself."""
        mask = np.full((len(pasts), pasts[-1][-1] + 1), -np.inf, np.float32)
        for row, past in zip(mask, pasts, strict=True):
            row[past] = 0
        inputs = {
            "x": embeddings[None],
            "positions": np.array([[len(past) - 1] for past in pasts], np.float32),
            "mask": np.tile(mask, (self._sizes.heads // self._sizes.groups, 1)),
            "asked": asked if len(asked) else np.zeros(1, np.int64),  # the graph cannot reshape nothing
        }
        *cache, logits = self._session.run(None, {**inputs, **self._cache, **self._adapter})
        self._cache = dict(zip(self._cache, cache, strict=True))
        return logits[0, : len(asked)]


class _Open(NamedTuple):
    score: float
    branch: Branch
    said: list[int]


def beam_search(step: Step, start: Branch, beam: int, most: int, ends: Container[int], power: float = 1) -> list[int]:
    """The sentence of at most `most` tokens with the highest log p / length ** power, as in `models.generation`."""
    best, ended, beams = (-np.inf, list[int]()), 0, [_Open(0, start, [])]
    for length in range(1, most + 1):
        branches, following = step([each.branch for each in beams], [each.said for each in beams])
        scores = (following + np.array([[each.score] for each in beams], np.float32)).ravel()
        chosen = np.argpartition(-scores, min(beam, len(scores) - 1))[:beam]
        before, beams = beams, []
        for place in chosen[scores[chosen] > -np.inf].tolist():
            row, token = divmod(place, following.shape[1])
            if token in ends or length == most:
                best, ended = max(best, (scores[place] / length**power, [*before[row].said, token])), ended + 1
            else:
                beams.append(_Open(scores[place], branches[row], [*before[row].said, token]))
        if not beams or (ended >= beam and max(each.score for each in beams) / length**power <= best[0]):
            break
    return best[1]


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
