"""SibNet's visual-semantic joint embedding (Fig. 4, eq. 2-4)."""

from torch import Tensor, nn
from torch.nn import functional as F

from vidcap.models.tensors import masked_softmax
from vidcap.text.vocabulary import PAD

_POOLING_WIDTH = 64


class AttentivePooling(nn.Module):
    """A weighted mean whose weights come from a two-layer network (eq. 2-3). (B, T, C) -> (B, C)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Sequential(
            nn.Linear(width, _POOLING_WIDTH), nn.Tanh(), nn.Linear(_POOLING_WIDTH, 1, bias=False)
        )

    def forward(self, rows: Tensor, mask: Tensor) -> Tensor:
        return (masked_softmax(self.score(rows).squeeze(-1), mask)[..., None] * rows).sum(1)


class JointEmbedding(nn.Module):
    """Maps clips and captions to unit vectors in one space."""

    def __init__(self, code_width: int, vocabulary_size: int, width: int) -> None:
        super().__init__()
        self.frame_pooling = AttentivePooling(code_width)
        self.to_joint = nn.Linear(code_width, width)
        self.words = nn.Embedding(vocabulary_size, width)
        self.word_pooling = AttentivePooling(width)

    def videos(self, code: Tensor, mask: Tensor) -> Tensor:
        return F.normalize(self.to_joint(self.frame_pooling(code, mask)), dim=-1)

    def captions(self, captions: Tensor) -> Tensor:
        return F.normalize(self.word_pooling(self.words(captions), captions != PAD), dim=-1)


def ranking_loss(videos: Tensor, captions: Tensor, clips: Tensor, margin: float) -> Tensor:
    """Eq. 4 over N matching pairs (N, J), divided by N. Pairs from the same clip (N,) are not negatives."""
    similarity = videos @ captions.T
    right = similarity.diagonal()
    hinges = (margin + similarity - right[:, None]).relu() + (margin + similarity - right[None]).relu()
    return (hinges * (clips[:, None] != clips[None])).sum() / len(clips)
