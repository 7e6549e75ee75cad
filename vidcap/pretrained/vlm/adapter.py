"""A VLM's language model with a low-rank adapter (LoRA: Hu et al., 2022). All use of peft."""

from typing import Any

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn
from transformers import DynamicCache

from vidcap.configs import VlmConfig
from vidcap.pretrained.vlm.base import chat_inputs, load_base, load_processor
from vidcap.pretrained.vlm.tuned import LORA_SCALE, Subwords, moment_weights, motion_in

_ADAPTED = ["q_proj", "v_proj", "o_proj"]


def load_subwords(name: str, revision: str | None) -> Subwords:
    return Subwords(load_processor(name, revision).tokenizer.backend_tokenizer)


class LanguageModel(nn.Module):
    """It reads and predicts the numbers of `Subwords`. START stands for the prompt's last token.

    The pretrained weights are buffers that are not saved, so its parameters and its state are the adapter alone:
    LoRA's matrices, and with several frames in a prompt, one by which their motion is added to the words after them.
    """

    template: Tensor  # (prompt_length, width) the prompt's embeddings
    slots: Tensor  # (prompt_length,) true where its images go
    moments: Tensor  # see `moment_weights`

    def __init__(self, name: str, revision: str | None, config: VlmConfig) -> None:
        super().__init__()
        with torch.random.fork_rng([]):
            vlm, processor = load_base(name, revision)[0].requires_grad_(False), load_processor(name, revision)
        self.body, self.head = vlm.model.text_model, vlm.lm_head
        table = self.body.embed_tokens
        blanks = [np.zeros((64, 64, 3), np.uint8)] * config.frames
        prompt = chat_inputs(processor, blanks, config.prompt)["input_ids"][0]
        self.register_buffer("template", table(prompt[:-1]), persistent=False)
        self.register_buffer("slots", prompt[:-1] == vlm.config.image_token_id, persistent=False)
        self.frames, self.prompt_length = config.frames, len(prompt) - 1
        tokens, width = self.image_shape = int(self.slots.sum()) // config.frames, table.embedding_dim
        self._after_images = int(self.slots.nonzero()[-1]) + 1
        self.register_buffer("moments", torch.from_numpy(moment_weights(config.frames, tokens)), persistent=False)
        self.motion = nn.Parameter(torch.zeros(len(self.moments) * width, width)) if config.frames > 1 else None

        order = Subwords(processor.tokenizer.backend_tokenizer).base_tokens(int(prompt[-1]))
        table.weight, self.head.weight = (nn.Parameter(part.weight[order], False) for part in (table, self.head))
        table.padding_idx = None
        lora = LoraConfig(r=config.rank, lora_alpha=LORA_SCALE * config.rank, target_modules=_ADAPTED)
        inject_adapter_in_model(lora, self.body)
        _freeze_as_buffers(self)

    def read(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """(P, frames, D) vision tokens for P prompts -> each prompt's keys and values, flattened."""
        tokens, width = self.image_shape
        images = features[..., : tokens * width].reshape(len(features), -1, width)  # less any fused features
        prompts = self.template.repeat(len(images), 1, 1)
        prompts[:, self.slots] = images
        if self.motion is not None:
            prompts[:, self._after_images :] += (motion_in(images, self.moments) @ self.motion)[:, None]
        cache: Any = DynamicCache(config=self.body.config)
        self.body(inputs_embeds=prompts, use_cache=True, cache=cache)
        keys, values = zip(*((layer.keys, layer.values) for layer in cache.layers), strict=True)
        return torch.stack(keys, 1).flatten(1), torch.stack(values, 1).flatten(1)

    def by_layer(self, read: Tensor) -> Tensor:
        """(P, any) keys or values from `read` -> (P, layers, heads, prompt_length, a head's width)."""
        config = self.body.config
        return read.view(len(read), config.num_hidden_layers, config.num_key_value_heads, self.prompt_length, -1)

    def cache_of(self, keys: Tensor, values: Tensor) -> Any:
        """One sequence in which those prompts lie end to end."""
        cache = DynamicCache(config=self.body.config)
        joined = (self.by_layer(part).permute(1, 2, 0, 3, 4).flatten(2, 3) for part in (keys, values))
        for layer, (own_keys, own_values) in enumerate(zip(*joined, strict=True)):
            cache.update(own_keys[None], own_values[None], layer)
        return cache

    def forward(self, words: Tensor, places: Tensor, visible: Tensor, cache: Any) -> Tensor:
        """Add N words to the cache, and return the logits after each, (N, V).

        `places` (N,) count from each word's own START. `visible` (N, cached + N) is what each may attend to.
        """
        mask = torch.zeros_like(visible, dtype=torch.float32).masked_fill(~visible, -torch.inf)
        states = self.body(
            inputs_embeds=self.body.embed_tokens(words)[None],
            position_ids=self.prompt_length + places[None],
            attention_mask=mask[None, None],
            use_cache=True,
            cache=cache,
        ).last_hidden_state
        return self.head(states[0])


def _freeze_as_buffers(model: nn.Module) -> None:
    for module in model.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            if not parameter.requires_grad:
                delattr(module, name)
                module.register_buffer(name, parameter.data, persistent=False)
