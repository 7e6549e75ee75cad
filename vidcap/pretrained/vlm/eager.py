"""Run any of transformers' vision-language chat models in torch: on a GPU, or where vidcap has no graphs for it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor

from vidcap.errors import VidcapError, brief
from vidcap.pretrained.vlm.base import chat_inputs
from vidcap.pretrained.vlm.chat import Answer, Conversation, Question, Reader, Tokens, View
from vidcap.runtime.devices import is_out_of_memory
from vidcap.runtime.hub import pretrained, whole_model


class EagerChat:
    """One thread may call it at a time."""

    def __init__(self, name: str, device: torch.device) -> None:
        half = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        dtype = torch.bfloat16 if half else torch.float32
        self._name = name
        self._model = model = whole_model(AutoModelForImageTextToText, name, device=device, dtype=dtype)
        self._processor = processor = pretrained(AutoProcessor, name)
        if not getattr(processor, "chat_template", None) or not hasattr(processor, "image_processor"):
            raise VidcapError(f"{name}: it takes no instructions about images. Choose a vision-language chat model.")
        if hasattr(processor.image_processor, "do_image_splitting"):
            processor.image_processor.do_image_splitting = False  # tiles cost 13 times as much, and suit documents
        if model.config.model_type == "smolvlm":
            processor.image_processor.do_resize = False  # or it enlarges each frame for tiling, and shrinks it again
        tokenizer = processor.tokenizer
        self._tokens = Tokens(
            partial(tokenizer.encode, add_special_tokens=False),
            partial(tokenizer.decode, skip_special_tokens=True),
            {*np.atleast_1d(model.generation_config.eos_token_id).tolist(), tokenizer.eos_token_id},
            tokenizer.unk_token_id,
        )

    @contextmanager
    def about(self, view: View) -> Iterator[Conversation]:
        try:
            with torch.inference_mode():
                yield _Eager(self._tokens, self._model, self._processor, view)
        except (AttributeError, IndexError, KeyError, MemoryError, RuntimeError, TypeError, ValueError) as error:
            if is_out_of_memory(error):
                remedy = "a smaller model" if self._model.device.type == "cpu" else "`--device cpu`"
                raise VidcapError(f"{self._name} ran out of memory. Use fewer `--frames`, or {remedy}.") from error
            raise VidcapError(f"{self._name} cannot describe frames ({brief(error)}). Choose another model.") from error


class _Eager(Conversation):
    def __init__(self, tokens: Tokens, model: Any, processor: Any, view: View) -> None:
        super().__init__(tokens)
        self._model, self._processor, self._view = model, processor, view

    def best_answer(self, question: Question, beam: int) -> Answer:
        def allowed(tokens: Tensor, scores: Tensor) -> Tensor:
            logits = self._tokens.allowed(question, tokens.shape[1] - start, scores.float().cpu().numpy())
            return torch.from_numpy(logits).to(scores)

        inputs = self._inputs(question.instruction)
        start = inputs["input_ids"].shape[1]
        said = self._model.generate(
            **inputs,
            do_sample=False,
            num_beams=beam,
            max_new_tokens=question.tokens,
            logits_processor=[allowed],
            use_cache=True,  # some models' files turn it off
            pad_token_id=self._processor.tokenizer.pad_token_id,  # SmolVLM2's config has a wrong one
        )
        return self._tokens.answer(said[0, start:].tolist())

    def _reader(self, instructions: Sequence[str]) -> Reader:
        shared, cache = deepcopy(self._opening)
        cache.reorder_cache(torch.zeros(len(instructions), dtype=torch.long, device=self._model.device))
        prompts = {text: self._inputs(text)["input_ids"][0, shared:].tolist() for text in set(instructions)}
        return _Rows(self._model, cache, [prompts[text] for text in instructions])

    @cached_property
    def _opening(self) -> tuple[int, Any]:
        """How many tokens come before the instruction, and the cache once those are read."""
        inputs, other = self._inputs("A"), self._inputs("what is")["input_ids"][0].tolist()
        tokens = inputs["input_ids"]
        alike = [ours == theirs for ours, theirs in zip(tokens[0].tolist(), other, strict=False)]
        shared = [*alike[:-1], False].index(False)  # each row keeps a token to go on from
        opening = {name: _cut(value, tokens, shared) for name, value in inputs.items()}
        return shared, self._model(**opening, use_cache=True, logits_to_keep=1).cache

    def _inputs(self, instruction: str) -> Any:
        inputs = chat_inputs(self._processor, self._view.frames, self._view.asking(instruction), self._view.labels)
        return inputs.to(self._model.device, self._model.dtype)


class _Rows:
    """The rows go in step, and a longer prompt is still being read while the others answer. So none is padded, which
    would upset both Qwen's positions and the running state of a hybrid model.
    """

    def __init__(self, model: Any, cache: Any, prompts: list[list[int]]) -> None:
        self._model, self._cache, self._prompts = model, cache, prompts
        self._live, self._read = list(range(len(prompts))), 0

    def __call__(self, said: Mapping[int, list[int]]) -> dict[int, np.ndarray]:
        device = self._model.device
        if len(said) < len(self._live):
            self._cache.reorder_cache(torch.tensor([self._live.index(number) for number in said], device=device))
        rows = {number: self._prompts[number] + own for number, own in said.items()}
        width = min(map(len, rows.values()))
        tokens = torch.tensor([row[self._read : width] for row in rows.values()], device=device)
        logits = self._model(input_ids=tokens, cache=self._cache, use_cache=True, logits_to_keep=1).logits
        self._live, self._read = list(said), width
        following = zip(rows, logits[:, -1].float().cpu().numpy(), strict=True)
        return {number: own for number, own in following if len(rows[number]) == width}


def _cut(value: Any, tokens: Tensor, length: int) -> Any:
    """Inputs that have a value for each token are cut with them."""
    return value[:, :length] if getattr(value, "shape", None) == tokens.shape else value
