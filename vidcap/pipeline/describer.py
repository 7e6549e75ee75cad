"""A loaded checkpoint that captions clips, remembering each caption by clip, checkpoint and settings."""

from dataclasses import dataclass
from pathlib import Path

from vidcap.configs.loading import checked
from vidcap.data.examples import Example
from vidcap.files import key_of, read_cached, write_record
from vidcap.pipeline.checkpoint import read_checkpoint
from vidcap.pipeline.console import progress
from vidcap.pipeline.devices import captioner_device
from vidcap.pipeline.inference import Predictor
from vidcap.pipeline.supply import Supply
from vidcap.pipeline.workdir import Workdir

FORMAT = 1


@dataclass(frozen=True)
class _Said:
    caption: str


class Describer:
    def __init__(self, path: Path, workdir: Workdir, weights: Path | None = None, device: str = "auto") -> None:
        self.checkpoint = read_checkpoint(path)
        self.supply = Supply(self.checkpoint, weights, device, workdir)
        self.workdir = workdir
        self._model = self.checkpoint.captioner().to(captioner_device(device))

    def predictor(self, beam: int | None = None) -> Predictor:
        description = self.checkpoint.description
        width = None if beam is None else checked({"search.beam": beam}, "--beam")["search.beam"]
        return Predictor(self._model, description, description.search(width))

    def describe(self, examples: list[Example], beam: int | None = None) -> tuple[dict[Example, str], dict[Path, str]]:
        """The captions, in the order given, and the cause for each video that got none."""
        predictor = self.predictor(beam)
        folder = self.workdir.captions / self.checkpoint.digest / key_of(predictor.search, FORMAT)
        paths = {example: folder / f"{key_of(example.digest, example.start, example.end)}.json" for example in examples}
        said = {example: read_cached(path, _Said, FORMAT) for example, path in paths.items()}
        todo = [example for example in examples if said[example] is None]
        failed = self.supply.prepare(todo)
        todo = [example for example in todo if Path(example.path) not in failed]
        sentences = predictor.captions(self.supply.features(example).vectors for example in todo)
        with progress("Captioning", len(todo), "clips") as advance:
            for example, sentence in zip(todo, sentences, strict=True):
                said[example] = _Said(sentence)
                write_record(paths[example], said[example], FORMAT)
                advance(1)
        return {example: found.caption for example, found in said.items() if found}, failed
