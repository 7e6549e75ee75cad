"""Prepare SmolVLM for `exported.py`, and check the result against transformers."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vidcap.extractors.export import check_features
from vidcap.extractors.exported import Exported
from vidcap.pretrained.vlm.base import chat_inputs, load_base, load_processor, vision_network
from vidcap.pretrained.vlm.exported import Facts, SmolVlm, Template
from vidcap.pretrained.vlm.graphs import language_graphs, vision_graphs
from vidcap.pretrained.vlm.llama import ROOT, Sizes
from vidcap.runtime.downloads import weight_files
from vidcap.runtime.exports import NotExportable, check_close, write_facts
from vidcap.runtime.graphs import save_graphs

_INSTRUCTION = "Describe what happens, in one short sentence."
_MOST_ERROR = 0.25  # relative to the logits' length; the real models are off by less than a fifth of that


@torch.inference_mode()
def export(name: str, revision: str | None, folder: Path) -> list[Path]:
    (vlm, revision), processor = load_base(name, revision), load_processor(name, revision)
    processor.image_processor.do_resize = False  # only the tokens are wanted
    network, llama, tokenizer = vision_network(name, vlm, revision), vlm.model.text_model, processor.tokenizer
    save_graphs(folder, vision_graphs(network.body, network.identity.preprocessing) | language_graphs(vlm), int8=True)
    np.save(folder / "words.npy", llama.embed_tokens.weight.half().numpy())
    (folder / "tokenizer.json").write_text(tokenizer.backend_tokenizer.to_str(), "utf-8")

    config, template = llama.config, _template(processor, vlm.config.image_token_id)
    sizes = Sizes(config.num_hidden_layers, config.num_attention_heads, config.num_key_value_heads, config.head_dim)
    ends = [*np.atleast_1d(vlm.generation_config.eos_token_id).tolist(), tokenizer.eos_token_id]
    ends = [end for end in ends if end is not None]
    write_facts(folder, Facts(network.identity, sizes, template, ends, tokenizer.unk_token_id))

    model = SmolVlm(folder)
    image = model.image_in(check_features(network, Exported(model.session("whole")), int8=True))
    prompt = np.concatenate([model.shown([image]), model.embed(model.asking(_INSTRUCTION))])
    theirs = vlm.lm_head(llama(inputs_embeds=torch.from_numpy(prompt)[None]).last_hidden_state[:, -1])
    check_close(model.sequence().extend([ROOT], [prompt])[1], theirs.numpy(), _MOST_ERROR, "logits")
    return weight_files(name, revision)


def _template(processor: Any, image_token: int) -> Template:
    """From what the processor makes of three images and an instruction."""
    tokens = chat_inputs(processor, [np.zeros((8, 8, 3), np.uint8)] * 3, _INSTRUCTION)["input_ids"][0].tolist()
    opening, between, again, rest = ([*run] for image, run in groupby(tokens, image_token.__eq__) if not image)
    own = processor.tokenizer.encode(_INSTRUCTION, add_special_tokens=False)
    at = next((at for at in range(len(rest)) if rest[at : at + len(own)] == own), None)
    if at is None or between != again or between[:at] != rest[:at]:
        raise NotExportable("its chat template is not of a known kind")
    return Template(opening, between, rest[:at], rest[at + len(own) :], tokens.count(image_token) // 3)
