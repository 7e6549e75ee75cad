"""Run SmolVLM in 8 bits on ONNX Runtime. Only preparing it, once for each user, needs torch."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from vidcap.cores import usable_cores
from vidcap.errors import VidcapError
from vidcap.extractors.exported import Identity
from vidcap.media.images import fit
from vidcap.pretrained.vlm.chat import Answer, Conversation, Question, Reader, Tokens, View
from vidcap.pretrained.vlm.llama import ROOT, Branch, Packed, Sizes, beam_search, log_softmax
from vidcap.runtime.devices import if_out_of_memory
from vidcap.runtime.downloads import model_type, version_of
from vidcap.runtime.exports import Exports, read_facts
from vidcap.runtime.session import Session, session_of

_FAMILIES = ("smolvlm", "idefics3")  # an image is a fixed number of ordinary tokens, so these can be cached


@dataclass(frozen=True)
class Template:
    """The tokens of the model's chat template, around its images and its instruction."""

    opening: list[int]
    between_images: list[int]
    after_images: list[int]
    closing: list[int]
    image_tokens: int  # how many stand for one image


@dataclass(frozen=True)
class Facts:
    vision: Identity
    sizes: Sizes
    template: Template
    ends: list[int]
    unknown: int | None


class SmolVlm:
    """It keeps no state between calls, so threads can share it. Each graph is loaded when it is first needed."""

    def __init__(self, folder: Path) -> None:
        facts = read_facts(folder, Facts)
        assert facts
        self.facts, self._folder = facts, folder
        self.tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
        self.tokenizer.encode_special_tokens = True  # a prompt or a caption that spells a control token stays text
        self._words = np.load(folder / "words.npy", mmap_mode="r")
        self._sessions, self._locks = dict[str, Session](), dict[str, threading.Lock]()

    def session(self, graph: str) -> Session:
        """Only a whole frame is work enough to share among cores. The rest gains more from a clip to each."""
        with self._locks.setdefault(graph, threading.Lock()):
            if graph not in self._sessions:
                threads = usable_cores() if graph == "whole" else 1
                self._sessions[graph] = session_of(self._folder / f"{graph}.onnx", threads=threads, optimise=False)
            return self._sessions[graph]

    def see(self, frame: np.ndarray, merged: bool) -> np.ndarray:
        """An RGB frame of any size -> (tokens, width)."""
        session = self.session("merged" if merged else "whole")
        return self.image_in(session.run(None, {"pixels": fit(frame, self.facts.vision.preprocessing)[None]})[0][0])

    def image_in(self, features: np.ndarray) -> np.ndarray:
        """One frame's (tokens, width). Any features that are fused after them are not read."""
        tokens, width = self.facts.template.image_tokens, self._words.shape[1]
        return features.ravel()[: tokens * width].reshape(tokens, width)

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def embed(self, tokens: Sequence[int] | np.ndarray) -> np.ndarray:
        return self._words[np.array(tokens, np.int64)].astype(np.float32)

    def shown(self, images: Sequence[np.ndarray], labels: Sequence[str] = ()) -> np.ndarray:
        """The embeddings of a prompt up to its instruction. `labels` are texts to go before the images."""
        template = self.facts.template
        before = template.between_images[len(template.after_images) :]
        parts = [self.embed(template.opening[: len(template.opening) - len(before)])]
        for number, (image, label) in enumerate(zip_longest(images, labels)):
            text = self.encode(label if number else f" {label}") if label else []  # a space follows "User:"
            parts += [self.embed(text + before), image, self.embed(template.after_images)]
        return np.concatenate(parts)

    def asking(self, instruction: str) -> list[int]:
        """The tokens of the rest of it."""
        return self.encode(instruction) + self.facts.template.closing

    def sequence(self, adapter: Mapping[str, np.ndarray] | None = None) -> Packed:
        return Packed(self.session("adapted" if adapter else "language"), self.facts.sizes, adapter)


def is_tunable(name: str, revision: str | None = None) -> bool:
    return model_type(name, revision) in _FAMILIES


def load_smol_vlm(name: str, revision: str | None, exports: Exports) -> SmolVlm:
    """Raises NotExportable."""

    def make(folder: Path) -> list[Path]:
        from vidcap.pretrained.vlm.export import export  # slow to import

        return export(name, revision, folder)

    model = SmolVlm(exports.prepared(name, "in 8 bits", version_of(name, revision), make))
    check_revision(name, revision, model.facts.vision.revision)
    return model


def check_revision(name: str, wanted: str | None, found: str | None) -> None:
    if wanted not in (None, found):
        raise VidcapError(f"{name}: its weights are not those that this model was tuned from. Put those back.")


class ExportedChat:
    """Threads can share it. If `merged`, each frame's alike patches are."""

    def __init__(self, name: str, model: SmolVlm, merged: bool) -> None:
        self._model, self._merged = model, merged
        self._tokens = Tokens(model.encode, model.tokenizer.decode, set(model.facts.ends), model.facts.unknown)
        self._no_memory = f"{name} ran out of memory. Use fewer `--frames`, or a smaller model."
        self._threads = ThreadPoolExecutor(usable_cores())  # a frame to each core, so that one clip keeps them busy
        for graph in ("merged" if merged else "whole", "language"):
            self._threads.submit(model.session, graph)  # while the first clip is decoded

    @contextmanager
    def about(self, view: View) -> Iterator[Conversation]:
        with if_out_of_memory(self._no_memory):
            images = list(self._threads.map(partial(self._model.see, merged=self._merged), view.frames))
            yield _Exported(self._tokens, self._model, view, images)


class _Exported(Conversation):
    def __init__(self, tokens: Tokens, model: SmolVlm, view: View, images: list[np.ndarray]) -> None:
        super().__init__(tokens)
        self._model, self._view, self._sequence = model, view, model.sequence()
        (self._start,), _ = self._sequence.extend([ROOT], [model.shown(images, view.labels)])

    def best_answer(self, question: Question, beam: int) -> Answer:
        sequence = copy(self._sequence)

        def step(branches: list[Branch], said: list[list[int]]) -> tuple[list[Branch], np.ndarray]:
            branches, logits = sequence.extend(branches, [self._next(question.instruction, own) for own in said])
            return branches, self._tokens.allowed(question, len(said[0]), log_softmax(logits))

        return self._tokens.answer(beam_search(step, self._start, beam, question.tokens, self._tokens.ends))

    def _reader(self, instructions: Sequence[str]) -> Reader:
        sequence, branches = copy(self._sequence), dict[tuple[str, tuple[int, ...]], Branch]()

        def read(said: Mapping[int, list[int]]) -> dict[int, np.ndarray]:
            """Answers that agree so far are read as one."""
            keys = {number: (instructions[number], tuple(own)) for number, own in said.items()}
            distinct = list(dict.fromkeys(keys.values()))
            pasts = [branches[text, own[:-1]] if own else self._start for text, own in distinct]
            grown, logits = sequence.extend(pasts, [self._next(*key) for key in distinct])
            branches.update(zip(distinct, grown, strict=True))
            return {number: logits[distinct.index(key)] for number, key in keys.items()}

        return read

    def _next(self, instruction: str, said: Sequence[int]) -> np.ndarray:
        """The embeddings that are yet to be read."""
        return self._model.embed(said[-1:] or self._model.asking(self._view.asking(instruction)))
