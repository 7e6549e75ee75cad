"""What goes into a model, and what passes from its encoder to its decoder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


class Memory(NamedTuple):
    keys: Tensor  # (B, T, K): decide where to look
    values: Tensor  # (B, T, C): what is seen there
    mask: Tensor  # (B, T): true on real frames


@dataclass(frozen=True)
class Batch:
    """Several captions may share a clip's row, which is then encoded once."""

    features: Tensor  # (B, T, D)
    mask: Tensor  # (B, T)
    clips: Tensor  # (B,) the clip's number in the data set: one clip can fill two rows
    captions: Tensor  # (N, L) words, then END, then PAD
    owners: Tensor  # (N,) each caption's row
    complements: Tensor | None = None  # (N, L') a second sentence for each caption
    paired: Tensor | None = None  # (N,) false where the clip has one caption, and the complement is its keywords
    gather: Callable[[Tensor], Tensor] | None = None  # if ranks share a batch: a row a caption -> all ranks' rows


def masked_mean(rows: Tensor, mask: Tensor) -> Tensor:
    """(B, T, C), (B, T) -> (B, C)."""
    return rows.masked_fill(~mask[..., None], 0).sum(1) / mask.sum(1, keepdim=True)


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.masked_fill(~mask, float("-inf")).softmax(-1)
