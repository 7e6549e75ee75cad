"""Caption with a pretrained vision-language model (VLM), which needs no training."""

import logging
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from vidcap.configs.prompting import Prompting
from vidcap.configs.recipe import Preprocessing, Sampling
from vidcap.console import progress
from vidcap.data.examples import Example
from vidcap.files import key_of
from vidcap.media.identity import stamp_of
from vidcap.pipeline.captioning.describer import FORMAT, Describer, Said, beam_width
from vidcap.pipeline.captioning.footage import Footage, frames_of
from vidcap.pipeline.decoding import announce
from vidcap.pretrained.downloads import download_size, weight_files
from vidcap.workspace.caches import PRETRAINED
from vidcap.workspace.workdir import Workdir, size_text

if TYPE_CHECKING:
    from vidcap.pretrained.vlm import Vlm

log = logging.getLogger(__name__)
_FORM = Preprocessing((768, 768), 1.0, "within", "bicubic", (0, 0, 0), (1, 1, 1))  # the model does the rest
_FRAMES_AT_ONCE = 8


class VlmDescriber(Describer):
    def __init__(self, name: str, how: Prompting, device: str, workdir: Workdir) -> None:
        self.name, self._how, self._device, self._workdir = name, how, device, workdir

    @property
    def forms(self) -> tuple[Preprocessing, ...]:
        return (_FORM,)

    @cached_property
    def weights(self) -> str:
        if not weight_files(self.name):
            self.warm_up()
        local = Path(self.name).is_dir()
        versions = [stamp_of(file) if local else file.parent.name for file in weight_files(self.name)]
        return PRETRAINED + key_of(self.name, versions)

    def settings(self, beam: int | None) -> str:
        return key_of(self._how.instruction, self._how, beam_width(beam) or 1, FORMAT)

    def warm_up(self) -> None:
        _ = self._vlm

    def describe(
        self, examples: list[Example], beam: int | None, failed: dict[Path, str]
    ) -> Iterator[tuple[Example, Said]]:
        for example, (caption,), seconds in self.generate(examples, failed, beam or 1):
            yield example, Said(caption, seconds)

    def describe_footage(self, footage: Footage, beam: int | None) -> str:
        frames = [footage.frames[number][0] for number in footage.sampled(Sampling(max_frames=self._how.frames))]
        return self._vlm([frames], self._how, beam or 1)[0][0]

    def generate(
        self, examples: list[Example], failed: dict[Path, str], beam: int = 1, each: int = 1
    ) -> Iterator[tuple[Example, list[str], float]]:
        """Each clip, as it is done, with `each` captions and its length."""
        with (
            closing(frames_of(examples, _FORM, self._how.frames, self._workdir, failed)) as seen,
            progress("Captioning", len(examples), "clips") as advance,
        ):
            while batch := list(islice(seen, max(1, _FRAMES_AT_ONCE // self._how.frames))):
                said = self._vlm([frames for _, frames, _ in batch], self._how, beam, each)
                for (example, _, seconds), captions in zip(batch, said, strict=True):
                    if captions[0]:
                        yield example, captions, seconds
                    else:
                        failed |= announce({Path(example.path): f"{self.name} said nothing. Try another `--prompt`."})
                advance(len(batch))

    @cached_property
    def _vlm(self) -> "Vlm":
        from vidcap.devices import choose_device
        from vidcap.pretrained.vlm import Vlm  # slow to import

        return Vlm(self.name, choose_device(self._device))

    def introduce(self) -> None:
        """Say which model this is, and what it costs to get."""
        if files := weight_files(self.name):
            size = size_text(sum(file.stat().st_size for file in files))
            cost = size if Path(self.name).is_dir() else f"a {size} download, already here"
        else:
            coming = download_size(self.name)
            cost = f"downloading {size_text(coming)}, once" if coming else "a download of unknown size"
        log.info("Using the pretrained model %s (%s).", self.name, cost)
