"""How a transformers language model is given its cache of keys and values, and how it gives it back."""

import inspect
from typing import Any

from transformers.modeling_outputs import BaseModelOutputWithPast


def cache_keyword(model: Any) -> str:
    """transformers has had both names."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


def output_with_cache(states: Any, cache: Any) -> Any:
    return BaseModelOutputWithPast(last_hidden_state=states, past_key_values=cache)
