"""Pretrained models through transformers: from a hub id or a folder, never with remote code or pickled weights.

transformers is only ever given a folder. Left to itself, it sends a model without safetensors to a conversion service,
and makes up whatever a stopped download lacks.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoFeatureExtractor, AutoImageProcessor, AutoProcessor, AutoTokenizer
from transformers.utils import logging as transformers_logging

from vidcap.errors import VidcapError, some
from vidcap.runtime.devices import if_out_of_memory, is_out_of_memory
from vidcap.runtime.downloads import WEIGHTS, download, folder_with, unloadable
from vidcap.runtime.exports import LOADING

transformers_logging.set_verbosity_error()
transformers_logging.disable_progress_bar()

_TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
_VOCABULARIES = ("tokenizer.json", "*.model", "vocab.*")
_MODEL = ("config.json", "generation_config.json", WEIGHTS)
_NEEDS = {
    AutoConfig: ("config.json",),
    AutoFeatureExtractor: ("preprocessor_config.json",),
    AutoImageProcessor: ("preprocessor_config.json",),
    AutoTokenizer: _TOKENIZER,
    AutoProcessor: (*_TOKENIZER, "*processor_config.json", "chat_template.*"),
}


def pretrained(kind: Any, name: str, revision: str | None = None, **options: Any) -> Any:
    """`kind.from_pretrained`. What is whole on disk already is used without asking the network."""
    needs = _NEEDS.get(kind, _MODEL)
    if not Path(name).is_dir():
        with suppress(VidcapError):
            return _from_disk(kind, name, needs, revision, options)
        download(name, revision, weights=WEIGHTS in needs)
    return _from_disk(kind, name, needs, revision, options)


def whole_model(
    kind: Any, name: str, spare: str = "pooler.", device: torch.device | None = None, **options: Any
) -> Any:
    """transformers fills whatever the file lacks with random values. Only a `spare` part may be absent here."""
    model, report = pretrained(kind, name, use_safetensors=True, output_loading_info=True, **options)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(spare)):
        raise VidcapError(f"{name}: its weights lack {some(missing, 3)}. Download it again, or choose another model.")
    with if_out_of_memory(f"{name} does not fit in {device}'s memory. Use `--device cpu`, or a smaller model."):
        return model.to(device).eval()


def _from_disk(kind: Any, name: str, needs: tuple[str, ...], revision: str | None, options: dict[str, Any]) -> Any:
    try:
        folder = folder_with(name, needs, revision)
        if "tokenizer.json" in needs and not any(file for each in _VOCABULARIES for file in folder.glob(each)):
            raise FileNotFoundError("it has no tokenizer.json, and no other vocabulary")
        with LOADING:
            return kind.from_pretrained(folder, local_files_only=True, trust_remote_code=False, **options)
    except Exception as error:  # the hub client and transformers each raise their own kinds
        if is_out_of_memory(error):
            raise VidcapError(f"{name} does not fit in memory. Choose a smaller model.") from error
        raise unloadable(name, error) from error
