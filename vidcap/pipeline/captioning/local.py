"""Load a VLM on this machine, in its fastest form, and caption with it."""

import logging
import threading
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path

from vidcap.configs.options import Prompting
from vidcap.configs.pretrained import DEFAULT_VLM, SIGLIP
from vidcap.configs.recipe import Recipe, Sampling
from vidcap.cores import usable_cores
from vidcap.errors import VidcapError
from vidcap.files import key_of
from vidcap.media import stamp_of
from vidcap.pipeline.captioning.vlm import Shown, VlmDescriber
from vidcap.pipeline.features.backbones import load_backbone
from vidcap.pretrained.siglip import Matcher
from vidcap.pretrained.siglip.exported import load_actions, load_text_tower
from vidcap.pretrained.vlm.asking import Asking
from vidcap.pretrained.vlm.chat import Chat
from vidcap.pretrained.vlm.exported import ExportedChat, load_smol_vlm
from vidcap.pretrained.vlm.paragraph import paragraphs
from vidcap.runtime.devices import choose_device, is_cpu
from vidcap.runtime.downloads import download_size, model_type, weight_files
from vidcap.runtime.exports import NotExportable, warn_of_torch
from vidcap.workspace import PRETRAINED, Workdir, size_text

log = logging.getLogger(__name__)
_EARLIER_METHOD = 2  # that of 069bf8c
_MOST_LANES = 16  # each takes memory, and Python's lock limits what they gain


class LocalDescriber(VlmDescriber):
    def __init__(self, name: str, how: Prompting, device: str, workdir: Workdir) -> None:
        super().__init__(name, how, workdir)
        self._device, self._turn = device, threading.Lock()
        self._in_flight = min(usable_cores(), _MOST_LANES)
        # A folder is for working without the hub, so it brings no second download with it.
        self._matches = not (how.fast or how.prompt or Path(name).is_dir())

    @cached_property
    def weights(self) -> str:
        if not weight_files(self.name) or (self._matches and not weight_files(SIGLIP)):
            self.warm_up()
        local = Path(self.name).is_dir()
        files = weight_files(self.name) + (weight_files(SIGLIP) if self._matches else [])
        return PRETRAINED + key_of(self.name, [stamp_of(file) if local else file.parent.name for file in files])

    def earlier_settings(self, beam: int | None) -> str:
        return self._settings(beam, _EARLIER_METHOD)

    def introduce(self) -> None:
        """Say which models these are, and what they cost to get."""
        second = f", and {SIGLIP} ({_cost(SIGLIP)}) to check its captions" if self._matches else ""
        log.info("Using the pretrained model %s (%s)%s.", self.name, _cost(self.name), second)

    def warm_up(self) -> None:
        with self._turn:
            _ = self._vlm, self._matcher

    def _answer(self, shown: Shown, beam: int, each: int) -> list[str]:
        self.warm_up()
        how = self._how
        asking = Asking(self._vlm, self._matcher, how, beam, believed=self.name == DEFAULT_VLM and not how.fast)
        with nullcontext() if isinstance(self._vlm, ExportedChat) else self._turn:
            if how.prompt:
                return asking.own_answers(shown.view, each)
            if how.measures:
                return paragraphs(asking, shown.view, shown.light, how.sentences - bool(shown.camera), each)
            return asking.captions(shown.view, each, shown.earlier)

    @cached_property
    def _vlm(self) -> Chat:
        if is_cpu(self._device) and model_type(self.name) == "smolvlm":
            try:
                return ExportedChat(self.name, load_smol_vlm(self.name, None, self._workdir.exports), self._how.fast)
            except NotExportable as refusal:
                warn_of_torch(self.name, refusal)
        from vidcap.pretrained.vlm.eager import EagerChat  # slow to import

        return EagerChat(self.name, choose_device(self._device))

    @cached_property
    def _matcher(self) -> Matcher | None:
        if not self._matches:
            return None
        wanted = Recipe(Sampling(), SIGLIP, "", None, "int8" if is_cpu(self._device) else "float32")
        try:
            images = load_backbone(wanted, None, self._device, self._workdir)
            texts = load_text_tower(SIGLIP, self._device, self._workdir.exports)
            actions = load_actions(SIGLIP, texts, self._workdir.exports)
        except VidcapError as error:
            if weight_files(SIGLIP):  # damaged, and the cache's key may count it already
                raise
            log.warning("Captions will be less exact. %s", error)
            self._matches = False
            return None
        assert images.recipe.preprocessing
        return Matcher(images.runtime, images.recipe.preprocessing, texts, actions)


def _cost(name: str) -> str:
    if files := weight_files(name):
        size = size_text(sum(file.stat().st_size for file in files))
        return size if Path(name).is_dir() else f"a {size} download, already here"
    coming = download_size(name)
    return f"downloading {size_text(coming)}, once" if coming else "a download of unknown size"
