"""Pretrained models through transformers: from a hub id or a folder, never with remote code or pickled weights."""

from typing import Any

from transformers.utils import logging as transformers_logging

from vidcap.errors import VidcapError, brief, some

transformers_logging.set_verbosity_error()
transformers_logging.disable_progress_bar()


def pretrained(kind: Any, name: str, **options: Any) -> Any:
    """`kind.from_pretrained`. What is on disk already is used without asking the network."""
    for offline in (True, False):
        try:
            return kind.from_pretrained(name, local_files_only=offline, trust_remote_code=False, **options)
        except Exception as error:  # the hub client, its HTTP library and transformers each raise their own kinds
            cause = brief(error)
    raise VidcapError(
        f"{name}: this model could not be loaded ({cause}). Check its name, or download it into a folder and give that."
    )


def whole_model(kind: Any, name: str, spare: str = "pooler.", **options: Any) -> Any:
    """transformers fills whatever the file lacks with random values. Only a `spare` part may be absent here."""
    model, report = pretrained(kind, name, use_safetensors=True, output_loading_info=True, **options)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(spare)):
        raise VidcapError(f"{name}: its weights lack {some(missing, 3)}. Download it again, or choose another model.")
    return model.eval()
