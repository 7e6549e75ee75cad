"""Rerank a model's sentences by the captions of the most similar training clips (Devlin et al., 2015)."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vidcap.configs.schema import SearchConfig
from vidcap.data.batches import Batches
from vidcap.models.captioner import Captioner
from vidcap.text.cider import Cider
from vidcap.text.vocabulary import END

_MOST_CLIPS = 20_000
_FALL = 0.1  # a neighbour's weight falls by a factor of e for this much less likeness
_MBR_WEIGHT = 0.5  # of the samples' own agreement, beside a CIDEr-D of up to 10; this and _FALL are from validation


@dataclass(frozen=True)
class Reranker:
    """M training clips, as the tensors that a checkpoint stores."""

    looks: Tensor  # (M, D) unit vectors: each clip's mean standardised features
    sizes: Tensor  # (M,) how many captions each has
    lengths: Tensor  # of every caption
    words: Tensor  # of all captions, end to end

    @classmethod
    def of(cls, batches: Batches, model: Captioner) -> "Reranker":
        references = batches.references()[:_MOST_CLIPS]
        means = torch.from_numpy(np.stack([batches.read(clip).mean(0) for clip in batches.examples[:_MOST_CLIPS]]))
        looks = F.normalize(model.standardise(means.to(model.feature_mean.device))).cpu().half()
        captions = list(chain(*references))
        numbers = list(map(len, references)), list(map(len, captions)), list(chain(*captions))
        return cls(looks, *(torch.tensor(each, dtype=torch.int32) for each in numbers))

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {"looks": self.looks, "sizes": self.sizes, "lengths": self.lengths, "words": self.words}

    def scores(self, look: Tensor, agreement: dict[tuple[int, ...], float], search: SearchConfig) -> np.ndarray:
        """Each sentence's CIDEr-D against those clips' captions, and a little of its `agreement` with the others."""
        likeness, clips = (self._looks @ F.normalize(look.cpu(), dim=0)).topk(min(search.jury, len(self.looks)))
        shares = np.zeros(len(self.looks))
        shares[clips.numpy()] = (
            ridge_shares(self._looks[clips], likeness, search.ridge) if search.ridge else (likeness / _FALL).softmax(0)
        ).numpy()
        scores = self._cider.weighted(shares, [(*sentence, END) for sentence in agreement])
        return scores + _MBR_WEIGHT * np.array([*agreement.values()])

    @cached_property
    def _looks(self) -> Tensor:
        return self.looks.float()

    @cached_property
    def _cider(self) -> Cider:
        words = iter(self.words.tolist())
        captions = (list(islice(words, length)) for length in self.lengths.tolist())
        return Cider([list(islice(captions, size)) for size in self.sizes.tolist()])


def ridge_shares(looks: Tensor, likeness: Tensor, penalty: float) -> Tensor:
    """How much each of K clips says about a new one, by kernel ridge regression with an intercept. They sum to 1.

    Clips that resemble each other split one share. A negative share cancels what a near clip has and the new one lacks.
    """
    kernel = (looks @ looks.T - 1).exp().double() + penalty * torch.eye(len(looks))
    targets = torch.stack([(likeness - 1).exp(), torch.ones_like(likeness)], 1).double()
    shares, even = torch.linalg.solve(kernel, targets).T
    return shares + even * (1 - shares.sum()) / even.sum()
