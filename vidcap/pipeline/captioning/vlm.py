"""Caption with a pretrained vision-language model, which needs no training."""

import logging
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from huggingface_hub import snapshot_download, try_to_load_from_cache
from huggingface_hub.utils import disable_progress_bars

from vidcap.configs.prompting import Prompting
from vidcap.configs.recipe import Preprocessing, Sampling
from vidcap.console import progress
from vidcap.data.examples import Example
from vidcap.data.frames import thin
from vidcap.files import key_of
from vidcap.media.identity import stamp_of
from vidcap.media.jobs import Chunk, Done, Form
from vidcap.pipeline.captioning.describer import FORMAT, Describer, Footage, Said, beam_width
from vidcap.pipeline.decoding import Decoding, announce, stream_frames
from vidcap.workspace.caches import PRETRAINED
from vidcap.workspace.catalogue import Clip
from vidcap.workspace.workdir import Workdir, size_text

if TYPE_CHECKING:
    from vidcap.pretrained.vlm import Vlm

log = logging.getLogger(__name__)
_FORM = Preprocessing((768, 768), 1.0, "within", "bicubic", (0, 0, 0), (1, 1, 1))  # the model does the rest
_FRAMES_AT_ONCE = 8
_Seen = tuple[Example, list[np.ndarray], float]  # with the frames to show, and its length in seconds


class VlmDescriber(Describer):
    def __init__(self, name: str, how: Prompting, device: str, workdir: Workdir) -> None:
        self.name, self.workdir, self._how, self._device = name, workdir, how, device

    @property
    def forms(self) -> tuple[Preprocessing, ...]:
        return (_FORM,)

    @property
    def weights(self) -> str:
        return PRETRAINED + self._revision

    def warm_up(self) -> None:
        _ = self._vlm

    def cache(self, beam: int | None) -> Path:
        how = key_of(self._how.instruction, self._how, beam_width(beam) or 1, FORMAT)
        return self.workdir.captions / self.weights / how

    def describe_footage(self, footage: Footage, beam: int | None) -> Said:
        frames = [footage.frames[number][0] for number in thin(len(footage.frames), self._how.frames)]
        return Said(self._vlm([frames], self._how, beam or 1)[0][0], footage.times[-1] + 1 / self.fps)

    def narrate(
        self, examples: list[Example], failed: dict[Path, str], beam: int = 1, each: int = 1
    ) -> Iterator[tuple[Example, list[str], float]]:
        """Each clip, as it is done, with `each` captions and its length. Nothing is cached."""
        with closing(self._see(examples, failed)) as seen, progress("Captioning", len(examples), "clips") as advance:
            while batch := list(islice(seen, max(1, _FRAMES_AT_ONCE // self._how.frames))):
                said = self._vlm([frames for _, frames, _ in batch], self._how, beam, each)
                for (example, _, seconds), captions in zip(batch, said, strict=True):
                    if captions[0]:
                        yield example, captions, seconds
                    else:
                        failed |= announce({Path(example.path): f"{self.name} said nothing. Try another `--prompt`."})
                advance(len(batch))

    def _describe_anew(
        self, examples: list[Example], beam: int | None, failed: dict[Path, str]
    ) -> Iterator[tuple[Example, Said]]:
        for example, (caption,), seconds in self.narrate(examples, failed, beam or 1):
            yield example, Said(caption, seconds)

    def _see(self, examples: list[Example], failed: dict[Path, str]) -> Generator[_Seen, None, None]:
        """A whole clip is decoded only where it is looked at. A video's segments share one pass over it."""
        for whole in (True, False):
            wanting = defaultdict(list)
            for example in examples:
                if (example.start is None) == whole:
                    wanting[example.digest].append(example)
            clips = [Clip(first.id, Path(first.path), digest) for digest, (first, *_) in wanting.items()]
            sampling = Sampling(max_frames=self._how.frames if whole else None)
            kept: dict[Example, dict[float, np.ndarray]] = defaultdict(dict)
            with closing(stream_frames(clips, self.workdir, sampling, Decoding(), Form(_FORM), 0.25)) as events:
                for digest, event in events:
                    for example in wanting[digest]:
                        if isinstance(event, Chunk):
                            kept[example] |= dict.fromkeys(self._marks(example, event.times[0]), event.pixels[0])
                        elif isinstance(event, Done) and (frames := kept.pop(example, None)):
                            yield example, list(frames.values()), event.seconds
                        else:
                            cause = "it has no frames at that time." if isinstance(event, Done) else event.cause
                            failed |= announce({Path(example.path): cause})

    def _marks(self, example: Example, time: float) -> list[float]:
        """The wanted instants at which the frame from `time` is the latest so far."""
        if example.start is None or example.end is None:
            return [time]
        marks = example.start + (np.arange(self._how.frames) + 0.5) / self._how.frames * (example.end - example.start)
        return [mark for mark in marks.tolist() if time <= mark and example.start < time + 1]

    @cached_property
    def _vlm(self) -> "Vlm":
        from vidcap.devices import choose_device
        from vidcap.pretrained.vlm import Vlm  # slow to import

        return Vlm(self.name, choose_device(self._device))

    @cached_property
    def _revision(self) -> str:
        if not self._files():
            self.warm_up()
        local = Path(self.name).is_dir()  # otherwise the files' folder is named for the hub's commit
        return key_of(self.name, [stamp_of(file) if local else file.parent.name for file in self._files()])

    def _files(self) -> list[Path]:
        local = Path(self.name, "config.json")
        config = str(local) if local.is_file() else try_to_load_from_cache(self.name, "config.json")
        return sorted(Path(config).parent.glob("*.safetensors")) if isinstance(config, str) else []

    def introduce(self) -> None:
        """Say which model this is, and what it costs to get."""
        if files := self._files():
            size = size_text(sum(file.stat().st_size for file in files))
            cost = size if Path(self.name).is_dir() else f"a {size} download, already here"
        else:
            cost = "a download of unknown size"
            disable_progress_bars()  # even a dry run draws one
            with suppress(Exception):  # loading it will say what is wrong
                found = snapshot_download(self.name, allow_patterns="*.safetensors", dry_run=True)
                cost = f"downloading {size_text(sum(file.file_size or 0 for file in found))}, once"
        log.info("Using the pretrained model %s (%s).", self.name, cost)
