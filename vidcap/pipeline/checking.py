"""Hold a model to the contract in `models/contract.py`, and say where in its file it went wrong."""

from pathlib import Path

from vidcap.configs.schema import Config
from vidcap.errors import VidcapError
from vidcap.models.contract import Broken, Check, Subject, run_check, shapes
from vidcap.pipeline.plugins import Plugin, available, fault


def breach(check: Check, config: Config, plugin: Plugin | None) -> str | None:
    """A message, if the model fails the check."""
    try:
        run_check(check, Subject(config, plugin.kind if plugin else None))
    except Exception as error:
        cause = str(error) if isinstance(error, Broken) else fault(error, plugin.file if plugin else Path())
        return f"{f'{plugin.file}: in' if plugin else 'In'} the model '{config.model}', {cause}."
    return None


def checked_plugin(config: Config) -> Plugin | None:
    """The plug-in that these settings choose, once it has been through one step on random clips."""
    plugin = available().get(config.model)
    if plugin and (message := breach(shapes, config, plugin)):
        raise VidcapError(message)
    return plugin
