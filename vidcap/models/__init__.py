"""Tensors in, tensors out. In shapes: B clips, T frames, N captions, L words, D feature width, V vocabulary.

The names in ``__all__`` are public: plug-ins build their models from them.
"""

from vidcap.configs.schema import Config
from vidcap.models.captioner import Captioner
from vidcap.models.decoder import Decoder, Reading
from vidcap.models.lstm import LstmDecoder
from vidcap.models.sibnet import SibNet
from vidcap.models.temporal import DenseBlock, Recurrent, TemporalConv
from vidcap.models.tensors import Batch, Memory, masked_mean
from vidcap.models.transformer import TransformerDecoder
from vidcap.text.vocabulary import PAD

__all__ = [
    "PAD",
    "Batch",
    "Captioner",
    "Config",
    "Decoder",
    "DenseBlock",
    "LstmDecoder",
    "Memory",
    "Reading",
    "Recurrent",
    "SibNet",
    "TemporalConv",
    "TransformerDecoder",
    "masked_mean",
]
