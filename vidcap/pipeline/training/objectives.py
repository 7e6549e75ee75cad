"""What an epoch minimises. Each maps a batch to the total loss, and named figures for the log."""

import torch
from torch import Tensor, nn

from vidcap.configs.schema import Config
from vidcap.models.captioner import Captioner
from vidcap.models.scst import scst_loss
from vidcap.models.tensors import Batch
from vidcap.text.cider import Cider


class Likelihood(nn.Module):
    """The model's own loss terms."""

    def __init__(self, model: Captioner) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        terms = self.model.losses(batch)
        return self.model.total(terms), {f"{name}_loss": term.detach() for name, term in terms.items()}


class Scst(nn.Module):
    """Self-critical sequence training, on CIDEr-D."""

    def __init__(self, model: Captioner, reward: Cider, config: Config) -> None:
        super().__init__()
        self.model, self._reward, self._config = model, reward, config

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        each = [scst_loss(member, batch, self._reward, self._config) for member in self.model.members]
        losses, rewards = map(torch.stack, zip(*each, strict=True))
        return losses.mean(), {"reward": 100 * rewards.mean()}
