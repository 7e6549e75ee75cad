"""What goes into a SigLIP text tower's layers, read straight from the model's files. Needs no torch."""

import json

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from vidcap.pretrained.downloads import weight_files

_WORDS, _PLACES = (f"text_model.embeddings.{name}_embedding.weight" for name in ("token", "position"))


class WordTable:
    """Only the rows that a text needs are read: SigLIP 2's table has 786 MB."""

    def __init__(self, name: str) -> None:
        (file,) = weight_files(name)
        self._weights = safe_open(file, "np")
        self._tokenizer = Tokenizer.from_str(file.with_name("tokenizer.json").read_text("utf-8"))
        pad = json.loads(file.with_name("tokenizer_config.json").read_bytes())["pad_token"]
        length = self._weights.get_slice(_PLACES).get_shape()[0]
        self._tokenizer.enable_truncation(length)
        self._tokenizer.enable_padding(length=length, pad_id=self._tokenizer.token_to_id(pad))

    def __call__(self, text: str) -> np.ndarray:
        """(1, 64, width)."""
        table, tokens = self._weights.get_slice(_WORDS), self._tokenizer.encode(text.lower()).ids
        return np.concatenate([table[token : token + 1] for token in tokens])[None].astype(np.float32)
