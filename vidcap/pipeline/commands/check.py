"""Run the models' contract suite on a plug-in's models, or on presets."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vidcap.configs.loading import load_config
from vidcap.errors import UsageError
from vidcap.models.contract import CONTRACT, shapes
from vidcap.pipeline.checking import breach
from vidcap.pipeline.plugins import available, named_models, own_settings


def check(sources: Sequence[str], settings: Mapping[str, Any]) -> Iterator[tuple[str, str, str | None]]:
    """Each source with each check's title and, if it failed, why. By default, of the named plug-ins' models."""
    configs = {source: load_config(source, settings, own_settings()) for source in sources or named_models()}
    if not configs:
        raise UsageError("Name a model or a preset, or pass `--plugin FILE` to check all of that file's models.")
    if any(config.model == "vlm" for config in configs.values()):
        raise UsageError("The checks use random features, which the model vlm cannot read.")
    for source, config in configs.items():
        for title, each in CONTRACT.items():
            yield source, title, (message := breach(each, config, available().get(config.model)))
            if message and each is shapes:  # the others would fail for the same reason
                break
