"""A model of one's own: a residual convolution over time, and a loss that asks each clip to predict its words.

vidcap check --plugin own_model.py
vidcap train --plugin own_model.py --set model=example --set word_weight=0.5
"""

from dataclasses import dataclass

from torch import Tensor, nn

from vidcap.models import PAD, Batch, Captioner, Config, Memory, TemporalConv, masked_mean

WIDTH = 256


class Encoder(nn.Module):
    def __init__(self, feature_width: int) -> None:
        super().__init__()
        self.projection = nn.Linear(feature_width, WIDTH)
        self.conv = TemporalConv(WIDTH, WIDTH)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        code = self.projection(frames)
        return code + self.conv(code, mask).relu()


class Example(Captioner):
    @dataclass(frozen=True)
    class Settings:
        word_weight: float = 1.0

    def __init__(self, config: Config, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width)
        self.encoder = Encoder(feature_width)
        self.words = nn.Linear(WIDTH, vocabulary_size)
        self.add_decoder(config, WIDTH, WIDTH, vocabulary_size)
        self.loss_weights = {"decoder": 1.0, "words": self.settings.word_weight}

    def encode(self, features: Tensor, mask: Tensor) -> Memory:
        """Features (B, T, D) and their mask (B, T) -> keys and values (B, T, WIDTH)."""
        code = self.encoder(self.feature_dropout(self.standardise(features)), mask)
        return Memory(code, code, mask)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        memory = self.encode(batch.features, batch.mask)
        chances = self.words(masked_mean(memory.values, batch.mask)).log_softmax(-1)  # (B, V)
        surprise = -chances[batch.owners].gather(1, batch.captions)  # (N, L): of each caption's words
        words = masked_mean(surprise[..., None], batch.captions != PAD).mean()
        return {"decoder": self.caption_loss(memory, batch), "words": words}


MODELS = {"example": Example}
