"""Caption with a pretrained vision-language model (VLM), which needs no training."""

import logging
from abc import abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vidcap.configs.prompting import Prompting
from vidcap.configs.recipe import Preprocessing, Sampling
from vidcap.console import progress
from vidcap.data.examples import Example
from vidcap.files import key_of
from vidcap.media.identity import stamp_of
from vidcap.pipeline.captioning.describer import FORMAT, Describer, Said, beam_width
from vidcap.pipeline.captioning.footage import Footage, Seen, frames_of
from vidcap.pipeline.decoding import announce
from vidcap.pretrained.downloads import download_size, weight_files
from vidcap.workspace.caches import PRETRAINED
from vidcap.workspace.workdir import Workdir, size_text

if TYPE_CHECKING:
    from vidcap.pretrained.vlm import Vlm

log = logging.getLogger(__name__)
_FORM = Preprocessing((768, 768), 1.0, "within", "bicubic", (0, 0, 0), (1, 1, 1))  # the model does the rest
_FRAMES_AT_ONCE = 8
Answers = Generator[tuple[Seen, list[str]], None, None]


class VlmDescriber(Describer):
    """What a local VLM shares with a remote one."""

    costly = True

    def __init__(self, name: str, how: Prompting, workdir: Workdir) -> None:
        self.name, self._how, self._workdir = name, how, workdir

    @abstractmethod
    def _answer(self, frames: list[np.ndarray], beam: int, each: int) -> list[str]:
        """`each` captions of one clip: its likeliest, then sampled ones."""

    @abstractmethod
    def _answers(self, seen: Iterator[Seen], beam: int, each: int, failed: dict[Path, str]) -> Answers:
        """The same for many clips, in any order."""

    @property
    def forms(self) -> tuple[Preprocessing, ...]:
        return (_FORM,)

    def settings(self, beam: int | None) -> str:
        return key_of(self._how.instruction, self._how, beam_width(beam) or 1, FORMAT)

    def describe(
        self, examples: list[Example], beam: int | None, failed: dict[Path, str]
    ) -> Iterator[tuple[Example, Said]]:
        for example, (caption,), seconds in self.generate(examples, failed, beam or 1):
            yield example, Said(caption, seconds)

    def describe_footage(self, footage: Footage, beam: int | None) -> str:
        frames = [footage.frames[number][0] for number in footage.sampled(Sampling(max_frames=self._how.frames))]
        return self._answer(frames, beam or 1, 1)[0]

    def generate(
        self, examples: list[Example], failed: dict[Path, str], beam: int = 1, each: int = 1
    ) -> Iterator[tuple[Example, list[str], float]]:
        """Each clip, as it is done, with `each` captions and its length."""
        with (
            closing(frames_of(examples, _FORM, self._how.frames, self._workdir, failed)) as seen,
            closing(self._answers(seen, beam, each, failed)) as answers,
            progress("Captioning", len(examples), "clips") as advance,
        ):
            for (example, _, seconds), captions in answers:
                if captions[0]:
                    yield example, captions, seconds
                else:
                    failed |= announce({Path(example.path): f"{self.name} said nothing. Try another `--prompt`."})
                advance(1)


class LocalDescriber(VlmDescriber):
    def __init__(self, name: str, how: Prompting, device: str, workdir: Workdir) -> None:
        super().__init__(name, how, workdir)
        self._device = device

    @cached_property
    def weights(self) -> str:
        if not weight_files(self.name):
            self.warm_up()
        local = Path(self.name).is_dir()
        versions = [stamp_of(file) if local else file.parent.name for file in weight_files(self.name)]
        return PRETRAINED + key_of(self.name, versions)

    def warm_up(self) -> None:
        _ = self._vlm

    def _answer(self, frames: list[np.ndarray], beam: int, each: int) -> list[str]:
        return self._vlm([frames], self._how, beam, each)[0]

    def _answers(self, seen: Iterator[Seen], beam: int, each: int, failed: dict[Path, str]) -> Answers:
        while batch := list(islice(seen, max(1, _FRAMES_AT_ONCE // self._how.frames))):
            yield from zip(batch, self._vlm([frames for _, frames, _ in batch], self._how, beam, each), strict=True)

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
