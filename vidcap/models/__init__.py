"""Tensors in, tensors out. In shapes: B clips, T frames, N captions, L words, D feature width, V vocabulary."""

from vidcap.configs.schema import Config
from vidcap.models.captioner import Captioner
from vidcap.models.ensemble import Ensemble
from vidcap.models.mtle import Mtle
from vidcap.models.retrieval import Retrieval
from vidcap.models.sibnet import SibNet

_MODELS = {"sibnet": SibNet, "mtle": Mtle}


def build_model(config: Config, feature_width: int, vocabulary_size: int, recalled_clips: int = 0) -> Captioner:
    members: list[Captioner] = []
    for _ in range(config.ensemble):
        model = _MODELS[config.model](config, feature_width, vocabulary_size)
        if recalled_clips:
            model.recall = Retrieval(
                config.decoder.neighbours, recalled_clips, feature_width, model.widths, vocabulary_size
            )
        members.append(model.initialise())
    return members[0] if len(members) == 1 else Ensemble(config, feature_width, members)
