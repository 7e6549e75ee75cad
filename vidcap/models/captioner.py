"""What the trainer and the search need from any model."""

from abc import ABC, abstractmethod
from typing import Self

import torch
from torch import Tensor, nn

from vidcap.configs.schema import Config
from vidcap.models.decoder import Decoder
from vidcap.models.lstm import LstmDecoder
from vidcap.models.retrieval import Retrieval
from vidcap.models.tensors import Batch, Memory, masked_mean
from vidcap.models.transformer import TransformerDecoder

DECODERS = {"lstm": LstmDecoder, "transformer": TransformerDecoder}


class Captioner(nn.Module, ABC):
    """An encoder, a decoder and named loss terms."""

    decoder: Decoder
    loss_weights: dict[str, float]
    widths: tuple[int, int]  # of the memory's keys and values
    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, config: Config, feature_width: int) -> None:
        super().__init__()
        self.register_buffer("feature_mean", torch.zeros(feature_width))
        self.register_buffer("feature_scale", torch.ones(feature_width))
        self.feature_dropout = nn.Dropout(config.train.feature_dropout)
        self.smoothing = config.train.label_smoothing
        self.recall: Retrieval | None = None

    @property
    def members(self) -> list["Captioner"]:
        """The models that learn on their own: just this one, unless it is an ensemble."""
        return [self]

    @abstractmethod
    def encode(self, features: Tensor, mask: Tensor) -> Memory:
        """Raw features (B, T, D) and their mask (B, T)."""

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Each term of `loss_weights`, unweighted, as a mean over the batch's captions."""

    def embed(self, memory: Memory) -> Tensor:
        """One vector a clip, (B, any width)."""
        return masked_mean(memory.values, memory.mask)

    def embed_captions(self, captions: Tensor) -> Tensor | None:
        """Unit vectors in the space of `embed`, if the model has learned a joint one."""
        return None

    def recalled(self, memory: Memory, features: Tensor, clips: Tensor | None = None) -> Memory:
        """The memory with any retrieved captions after its frames. `clips` are the numbers of training clips."""
        if self.recall is None:
            return memory
        return self.recall(memory, self.looks(features, memory.mask), clips)

    def looks(self, features: Tensor, mask: Tensor) -> Tensor:
        """Each clip's mean standardised features (B, D), by which similar training clips are found."""
        return self.standardise(masked_mean(features, mask))

    def drop_training_parts(self) -> None:
        """Forget the parts that an exported model leaves out."""

    def total(self, losses: dict[str, Tensor]) -> Tensor:
        return torch.stack([self.loss_weights[name] * term for name, term in losses.items()]).sum()

    def standardise(self, features: Tensor) -> Tensor:
        return (features - self.feature_mean) / self.feature_scale

    def decoder_parameters(self) -> list[nn.Parameter]:
        return [p for part in self.modules() if isinstance(part, Decoder) for p in part.parameters()]

    def parameter_counts(self) -> dict[str, int]:
        counts = {name: sum(p.numel() for p in part.parameters()) for name, part in self.named_children()}
        return {name: count for name, count in counts.items() if count}

    def initialise(self) -> Self:
        """Glorot weights and zero biases. Word tables get a scale that does not shrink with the vocabulary."""
        for module in self.modules():
            for parameter in module.parameters(recurse=False):
                if isinstance(module, nn.Embedding):
                    nn.init.normal_(parameter, std=module.embedding_dim**-0.5)
                elif isinstance(module, nn.LayerNorm):
                    module.reset_parameters()
                elif parameter.dim() > 1:
                    nn.init.xavier_uniform_(parameter)
                else:
                    nn.init.zeros_(parameter)
        return self
