"""What an epoch minimises. Each maps a batch to the total loss, and named figures for the log."""

from collections import defaultdict
from itertools import count

import torch
from torch import Tensor, nn

from vidcap.configs.schema import Config
from vidcap.data.batches import Batches
from vidcap.models.captioner import Captioner
from vidcap.models.critical import critical_loss
from vidcap.models.tensors import Batch
from vidcap.text.cider import Cider
from vidcap.text.vocabulary import END


class Likelihood(nn.Module):
    """The model's own loss terms."""

    def __init__(self, model: Captioner) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        terms = self.model.losses(batch)
        return self.model.total(terms), {f"{name}_loss": term.detach() for name, term in terms.items()}


class SelfCritical(nn.Module):
    def __init__(self, model: Captioner, reward: Cider, config: Config) -> None:
        super().__init__()
        self.model, self._reward, self._config = model, reward, config

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        each = [critical_loss(member, batch, self._reward, self._config) for member in self.model.members]
        losses, rewards = map(torch.stack, zip(*each, strict=True))
        return losses.mean(), {"reward": 100 * rewards.mean()}


def cider_reward(batches: Batches) -> Cider:
    """END counts as a word. Otherwise nothing rewards finishing a sentence, and captions come to end on "in a"."""
    vocabulary = batches.vocabulary
    numbers = defaultdict(count(len(vocabulary)).__next__, vocabulary.numbers)  # unknown words get numbers too
    return Cider([[[*(numbers[word] for word in text), END] for text in clip] for clip in batches.sentences])
