"""From settings to a model with random weights."""

from vidcap.configs.schema import Config
from vidcap.models.captioner import Captioner
from vidcap.models.ensemble import Ensemble
from vidcap.models.mtle import Mtle
from vidcap.models.retrieval import Retrieval
from vidcap.models.sibnet import SibNet

MODELS: dict[str, type[Captioner]] = {"sibnet": SibNet, "mtle": Mtle}


def build_model(
    config: Config,
    feature_width: int,
    vocabulary_size: int,
    recalled_clips: int = 0,
    kind: type[Captioner] | None = None,
) -> Captioner:
    """`kind` is a plug-in's class."""
    members: list[Captioner] = []
    for _ in range(config.ensemble):
        model = (kind or MODELS[config.model])(config, feature_width, vocabulary_size)  # type: ignore[call-arg]
        if recalled_clips:
            model.recall = Retrieval(
                config.decoder.neighbours, recalled_clips, feature_width, model.widths, vocabulary_size
            )
        members.append(model.initialise())
    return members[0] if len(members) == 1 else Ensemble(config, feature_width, members)
