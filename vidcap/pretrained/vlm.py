"""A pretrained vision-language model that describes a few frames."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import (
    AutoModelForImageTextToText,
    AutoProcessor,
    LogitsProcessorList,
    StoppingCriteriaList,
)

from vidcap.configs.prompting import Prompting
from vidcap.devices import is_out_of_memory
from vidcap.errors import VidcapError, brief
from vidcap.pretrained.hub import pretrained, whole_model
from vidcap.text.sentences import sentence_ends, whole_sentences

_TEMPERATURE = 0.7
Frames = Sequence[np.ndarray]


class Vlm:
    def __init__(self, name: str, device: torch.device) -> None:
        half = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        dtype = torch.bfloat16 if half else torch.float32
        self._name = name
        self._model = whole_model(AutoModelForImageTextToText, name, device=device, dtype=dtype)
        self._processor = processor = pretrained(AutoProcessor, name)
        if not getattr(processor, "chat_template", None) or not hasattr(processor, "image_processor"):
            raise VidcapError(f"{name}: it takes no instructions about images. Choose a vision-language chat model.")
        processor.tokenizer.padding_side = "left"
        if hasattr(processor.image_processor, "do_image_splitting"):
            processor.image_processor.do_image_splitting = False  # tiles cost 13 times as much, and suit documents

    @torch.inference_mode()
    def __call__(self, clips: Sequence[Frames], how: Prompting, beam: int = 1, each: int = 1) -> list[list[str]]:
        """`each` captions a clip: its likeliest, then sampled ones."""
        try:
            inputs = self._inputs(clips, how.instruction)
            start = inputs["input_ids"].shape[1]
            options: dict[str, Any] = {"do_sample": False, "num_beams": beam}
            if each > 1:
                inputs, options = self._repeated(inputs, each), _sampling(each)
            with torch.random.fork_rng([self._model.device] if self._model.device.type == "cuda" else []):
                torch.manual_seed(0)
                options["use_cache"] = True  # some models' files turn it off
                options["pad_token_id"] = self._processor.tokenizer.pad_token_id  # SmolVLM2's config has a wrong one
                said = self._model.generate(
                    **inputs, **options, max_new_tokens=how.tokens, stopping_criteria=self._enough(start, how)
                )[:, start:]
        except (IndexError, KeyError, MemoryError, RuntimeError, TypeError, ValueError) as error:
            if is_out_of_memory(error):
                remedy = "a smaller model" if self._model.device.type == "cpu" else "`--device cpu`"
                raise VidcapError(f"{self._name} ran out of memory. Use fewer `--frames`, or {remedy}.") from error
            raise VidcapError(f"{self._name} cannot describe frames ({brief(error)}). Choose another model.") from error
        tokenizer = self._processor.tokenizer
        stops = {*np.atleast_1d(self._model.generation_config.eos_token_id), *tokenizer.all_special_ids}
        texts = [
            whole_sentences(tokenizer.decode(row, skip_special_tokens=True), how.sentences, row[-1] in stops)
            for row in said.tolist()
        ]
        return [texts[at : at + each] for at in range(0, len(texts), each)]

    def _inputs(self, clips: Sequence[Frames], instruction: str) -> Any:
        texts = [
            self._processor.apply_chat_template(
                [
                    {
                        "role": "user",
                        "content": [*[{"type": "image"}] * len(clip), {"type": "text", "text": instruction}],
                    }
                ],
                add_generation_prompt=True,
            )
            for clip in clips
        ]
        images = [[Image.fromarray(frame) for frame in clip] for clip in clips]
        inputs = self._processor(text=texts, images=images, padding=True, return_tensors="pt")
        return inputs.to(self._model.device, self._model.dtype)

    def _repeated(self, inputs: Any, times: int) -> dict[str, Any]:
        """Read each prompt once, up to its last token, and go on from there `times` times. The frames cost most."""
        tokens, mask = inputs["input_ids"], inputs["attention_mask"]
        opening = {name: value[:, :-1] if value.shape == tokens.shape else value for name, value in inputs.items()}
        places = (mask[:, :-1].cumsum(1) - 1).clamp(min=0)
        cache = self._model(**opening, position_ids=places, use_cache=True, logits_to_keep=1).past_key_values
        cache.batch_repeat_interleave(times)
        tokens, mask = (part.repeat_interleave(times, 0) for part in (tokens, mask))
        name = "cache" if "cache" in inspect.signature(self._model.forward).parameters else "past_key_values"
        return {"input_ids": tokens, "attention_mask": mask, name: cache}

    def _enough(self, start: int, how: Prompting) -> StoppingCriteriaList:
        def has_its_sentences(tokens: torch.Tensor, scores: object, **_: object) -> torch.Tensor:
            texts = self._processor.tokenizer.batch_decode(tokens[:, start:], skip_special_tokens=True)
            # Only what follows a full stop shows that it ended a sentence, and not "3." of "3.5".
            counts = [sum(end < len(text) for end in sentence_ends(text)) for text in texts]
            return tokens.new_tensor(counts) >= how.sentences

        return StoppingCriteriaList([has_its_sentences])


def _sampling(each: int) -> dict[str, Any]:
    def first_is_likeliest(tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        scores[::each] = scores[::each].where(scores[::each] == scores[::each].amax(1, keepdim=True), float("-inf"))
        return scores

    chooser = LogitsProcessorList([first_is_likeliest])
    return {"do_sample": True, "num_beams": 1, "temperature": _TEMPERATURE, "top_k": 20, "logits_processor": chooser}
