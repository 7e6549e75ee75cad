"""Self-critical training (Rennie et al., 2017), with the other samples' mean as each one's baseline (Luo, 2020)."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vidcap.configs.schema import Config
from vidcap.models.captioner import Captioner
from vidcap.models.generation import UNSAID, explore
from vidcap.models.tensors import Batch
from vidcap.text.vocabulary import PAD

Reward = Callable[[Sequence[int], Sequence[Sequence[int]]], np.ndarray]  # clips' numbers, sentences -> scores


def scst_loss(model: Captioner, batch: Batch, reward: Reward, config: Config) -> tuple[Tensor, Tensor]:
    """The policy gradient's loss, and the samples' mean reward. The batch's captions are not used."""
    each = config.train.critical_samples
    memory = model.recalled(model.encode(batch.features, batch.mask), batch.features, batch.clips)
    owners = torch.arange(len(batch.clips), device=batch.clips.device).repeat_interleave(each)
    model.decoder.eval()  # the gradient must be that of the very policy that drew the samples
    said = explore(model.decoder, memory, owners, config.data.max_words)
    sentences = [[word for word in row if word != PAD] for row in said.tolist()]
    rewards = torch.from_numpy(reward(batch.clips[owners].tolist(), sentences)).to(said.device, torch.float32)

    reading = model.decoder(memory, said, owners)
    logits = reading.logits.index_fill(1, said.new_tensor(UNSAID), float("-inf"))
    surprise = F.cross_entropy(logits, reading.targets, reduction="none")
    return (advantages(rewards.view(-1, each)).flatten()[reading.rows] * surprise).sum() / len(said), rewards.mean()


def advantages(rewards: Tensor) -> Tensor:
    """(clips, samples): by how much each sample beats the mean of its clip's others."""
    return rewards - (rewards.sum(1, keepdim=True) - rewards) / (rewards.shape[1] - 1)
