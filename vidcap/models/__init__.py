"""Tensors in, tensors out. In shapes: B clips, T frames, N captions, L words, D feature width, V vocabulary."""

from vidcap.configs.schema import Config
from vidcap.models.captioner import Captioner
from vidcap.models.mtle import Mtle
from vidcap.models.sibnet import SibNet

_MODELS = {"sibnet": SibNet, "mtle": Mtle}


def build_model(config: Config, feature_width: int, vocabulary_size: int) -> Captioner:
    return _MODELS[config.model](config, feature_width, vocabulary_size).initialise()
