"""From `--model` and its options to a loaded model. Every command that captions comes here."""

import logging
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from vidcap.configs.options import Prompting
from vidcap.configs.pretrained import DEFAULT_VLM, FAST_VLM
from vidcap.errors import UsageError
from vidcap.files import PathLike
from vidcap.pipeline.captioning import Describer
from vidcap.pipeline.plugins import named_sources, using
from vidcap.workspace import Workdir
from vidcap.workspace.discovery import absolute
from vidcap.workspace.runs import find_checkpoint, latest_run

log = logging.getLogger(__name__)
Kind = Literal["checkpoint", "vlm", "remote"]


@dataclass(frozen=True)
class Choice:
    """Plain values, so that it can be sent to another machine."""

    kind: Kind
    source: str  # a checkpoint's path, a VLM's hub id or folder, or a name that the server knows
    workdir: Workdir
    device: str = "auto"
    weights: Path | None = None
    fast: bool = False
    prompting: Prompting | None = None
    server: str = ""
    plugins: tuple[str, ...] = field(default_factory=named_sources)

    def __post_init__(self) -> None:
        if self.kind == "checkpoint" and self.prompting:
            raise UsageError(
                f"{self.source}: `--style`, `--prompt` and `--frames` steer a pretrained model, and this one was "
                f"trained here. Add `--model {DEFAULT_VLM}`."
            )
        if self.kind != "checkpoint" and self.weights:
            raise UsageError(f"{self.source}: `--weights` is for a trained model's backbone.")

    @cached_property
    def describer(self) -> Describer:
        how = replace(self.prompting or Prompting(), fast=self.fast)
        # Imported late: each kind's libraries take seconds.
        if self.kind == "remote":
            from vidcap.pipeline.captioning.remote import RemoteDescriber

            return RemoteDescriber(self.source, self.server, how, self.workdir)
        if self.kind == "vlm":
            from vidcap.pipeline.captioning.local import LocalDescriber

            describer = LocalDescriber(self.source, how, self.device, self.workdir)
            describer.introduce()
            return describer
        from vidcap.pipeline.captioning.trained import TrainedDescriber
        from vidcap.pipeline.features.provider import Source

        with using(self.plugins):
            return TrainedDescriber(Path(self.source), self.workdir, Source(self.weights, self.device, self.fast))


def choose(
    model: PathLike | None,
    workdir: Workdir,
    device: str = "auto",
    weights: PathLike | None = None,
    fast: bool = False,
    *,
    server: str | None = None,
    vlm_only: bool = False,
    **steering: Any,
) -> Choice:
    """By default the latest run, or the usual VLM if there is none.

    `steering` is a Prompting's fields, with None for any that was not asked for.
    """
    asked = {name: value for name, value in steering.items() if value is not None}
    file = None if weights is None else Path(weights).absolute()
    kind, source = _find(model, server, workdir, vlm_only, FAST_VLM if fast else DEFAULT_VLM)
    return Choice(
        kind, source, workdir, device, file, fast, Prompting(**asked) if asked else None, (server or "").rstrip("/")
    )


def _find(model: PathLike | None, server: str | None, workdir: Workdir, vlm_only: bool, usual: str) -> tuple[Kind, str]:
    if server is not None:
        if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?(/[^\s?#]*)?", server, re.ASCII):
            raise UsageError(  # without repeating it, as it may hold a password
                "`--server` takes a base address, such as http://127.0.0.1:11434/v1. A key goes in OPENAI_API_KEY."
            )
        if not model:
            raise UsageError("`--server` needs `--model NAME`, where NAME is a model that the server has.")
        return "remote", str(model)
    if model is None and latest_run(workdir) is None:
        log.info("%s holds no trained model.", workdir.root)
        return "vlm", usual
    if model and (name := vlm_named(model)):
        return "vlm", name
    if vlm_only:
        raise UsageError(f"'{model}' is neither a hub id nor a pretrained model's folder.")
    return "checkpoint", str(find_checkpoint(model, workdir).absolute())


def vlm_named(model: PathLike) -> str | None:
    """A transformers folder, or a hub id. What looks like a mistyped run or checkpoint is not looked for on the hub."""
    name, path = str(model), Path(model)
    if (path / "config.json").is_file():
        return absolute(path)
    if "/" not in name or path.exists() or name.endswith(".safetensors") or any(path.parent.glob("*/run.json")):
        return None
    from vidcap.runtime.downloads import is_hub_id  # slow to import

    return name if is_hub_id(name) else None
