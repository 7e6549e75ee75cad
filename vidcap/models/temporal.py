"""Layers over time. Each maps (B, T, width in) and a mask (B, T) to (B, T, self.width), blind to padding."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class TemporalConv(nn.Module):
    """A convolution with kernel 3, as one matrix product: on short clips that is much faster than Conv1d."""

    def __init__(self, width_in: int, width: int) -> None:
        super().__init__()
        self.kernel = nn.Linear(3 * width_in, width)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        # Zeroed here and not earlier: the bias of any layer before this one refills the padding.
        padded = F.pad(frames.masked_fill(~mask[..., None], 0), (0, 0, 1, 1))
        return self.kernel(torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], -1))


class DenseBlock(nn.Module):
    """SibNet's temporal convolutional block (Fig. 5, eq. 5): adds `growth` channels to its input."""

    def __init__(self, width_in: int, bottleneck: int | None, growth: int, activation: str, dropout: float) -> None:
        super().__init__()
        self.width = width_in + growth
        self.activation = activation
        self.squeeze = nn.Sequential(nn.Linear(width_in, bottleneck), nn.ReLU()) if bottleneck else nn.Identity()
        self.conv = TemporalConv(bottleneck or width_in, 2 * growth if activation == "gated" else growth)
        self.dropout = nn.Dropout(dropout)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        new = self.conv(self.squeeze(frames), mask)
        if self.activation == "gated":
            signal, gate = new.chunk(2, -1)
            new = signal.tanh() * gate.sigmoid()
        else:
            new = new.tanh() if self.activation == "tanh" else new.relu()
        return torch.cat([self.dropout(new), frames], -1)


class PlainBlock(nn.Module):
    """Table 4's TConv, or with `skip` its TCB (conf). A block that changes the width has no skip."""

    def __init__(self, width_in: int, width: int, skip: bool, dropout: float) -> None:
        super().__init__()
        self.width = width
        self.skip = skip and width_in == width
        self.conv = TemporalConv(width_in, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        new = self.dropout(self.conv(frames, mask).relu())
        return frames + new if self.skip else new


class Recurrent(nn.Module):
    """One layer of `kind` (gru, bigru, lstm or bilstm), `width` wide over both directions."""

    def __init__(self, kind: str, width_in: int, width: int, dropout: float = 0) -> None:
        super().__init__()
        both = kind.startswith("bi")
        layer = nn.GRU if kind.endswith("gru") else nn.LSTM
        self.width = width
        self.rnn = layer(width_in, width // 2 if both else width, batch_first=True, bidirectional=both)
        self.dropout = nn.Dropout(dropout)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        packed = pack_padded_sequence(frames.float(), mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
        # Even under bfloat16, autocast runs cuDNN's RNNs in float16, whose gradients underflow without a loss scaler.
        with torch.autocast(frames.device.type, enabled=False):
            packed, _ = self.rnn(packed)
        states, _ = pad_packed_sequence(packed, batch_first=True, total_length=mask.shape[1])
        return self.dropout(states)
