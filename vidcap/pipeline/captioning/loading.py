"""From `--model` and its options to a loaded model."""

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from vidcap.configs.prompting import DEFAULT_VLM, Prompting
from vidcap.errors import UsageError
from vidcap.files import PathLike
from vidcap.pipeline.captioning.describer import Describer
from vidcap.workspace.discovery import absolute
from vidcap.workspace.runs import find_checkpoint, latest_run
from vidcap.workspace.workdir import Workdir

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """Plain values, so that it can be sent to another machine."""

    model: Path | str  # a checkpoint, or a pretrained model's hub id or folder
    workdir: Workdir
    device: str = "auto"
    weights: Path | None = None
    fast: bool = False
    prompting: Prompting | None = None

    def __post_init__(self) -> None:
        if isinstance(self.model, Path) and self.prompting:
            raise UsageError(
                f"{self.model}: `--style`, `--prompt` and `--frames` steer a pretrained model, and this one was "
                f"trained here. Add `--model {DEFAULT_VLM}`."
            )
        if isinstance(self.model, str) and (self.weights or self.fast):
            raise UsageError(f"{self.model}: `--weights` and `--fast` are for a trained model's backbone.")

    @cached_property
    def describer(self) -> Describer:
        # Imported late: each kind's libraries take seconds.
        if isinstance(self.model, str):
            from vidcap.pipeline.captioning.vlm import VlmDescriber

            describer = VlmDescriber(self.model, self.prompting or Prompting(), self.device, self.workdir)
            describer.introduce()
            return describer
        from vidcap.pipeline.captioning.trained import TrainedDescriber
        from vidcap.pipeline.features.provider import Source

        return TrainedDescriber(self.model, self.workdir, Source(self.weights, self.device, self.fast))


def choose(
    model: PathLike | None,
    workdir: Workdir,
    device: str = "auto",
    weights: PathLike | None = None,
    fast: bool = False,
    **steering: Any,
) -> Choice:
    """`steering` is a Prompting's fields, with None for any that was not asked for."""
    file = None if weights is None else Path(weights).absolute()
    return Choice(_find_model(model, workdir), workdir, device, file, fast, prompting_of(**steering))


def _find_model(model: PathLike | None, workdir: Workdir) -> Path | str:
    """By default the latest run, or the usual pretrained model if there is none."""
    if model is None and latest_run(workdir) is None:
        log.info("%s holds no trained model.", workdir.root)
        return DEFAULT_VLM
    return (model and pretrained_name(model)) or find_checkpoint(model, workdir).absolute()


def pretrained_name(model: PathLike) -> str | None:
    """A transformers folder, or a hub id. What looks like a mistyped path is not looked for on the hub."""
    name, path = str(model), Path(model)
    if (path / "config.json").is_file():
        return absolute(path)
    is_id = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not name.endswith(".safetensors")
    return name if is_id and not path.parent.exists() else None


def prompting_of(**steering: Any) -> Prompting | None:
    asked = {name: value for name, value in steering.items() if value is not None}
    return Prompting(**asked) if asked else None
