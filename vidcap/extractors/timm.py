"""Load a timm image model. All use of timm."""

import inspect
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from vidcap.configs.recipe import Preprocessing
from vidcap.errors import UsageError, VidcapError, brief, some, suggest


def load_timm_model(name: str, weights: Path | None) -> tuple[nn.Module, Preprocessing, dict[str, Tensor]]:
    """The model without its classifier, timm's preprocessing for it, and the tensors in its file."""
    file = weights or _downloaded(name)  # weights already on disk are used without asking the network
    model = (_from_file(name, file) if file else _from_hub(name)).eval()
    config = timm.data.resolve_model_data_config(model)
    if config["input_size"][0] != 3:
        raise UsageError(f"{name} does not take RGB images. Choose another backbone.")
    preprocessing = Preprocessing(
        size=(config["input_size"][1], config["input_size"][2]),
        crop_pct=float(config["crop_pct"]),
        crop_mode=config["crop_mode"],
        interpolation=config["interpolation"],
        mean=tuple(map(float, config["mean"])),
        std=tuple(map(float, config["std"])),
    )
    file = file or _downloaded(name)
    return model, preprocessing, load_file(file) if file else {}


def full_name(name: str, correct: bool = True) -> str:
    """`architecture.tag`, so that a recipe does not change its meaning when timm changes a default.

    OpenAI's CLIP, MetaCLIP and DFN were trained with QuickGELU, and timm's plain variants load them under GELU. With
    `correct`, such a name becomes that of the variant which timm has for just those weights.
    """
    try:
        config = None if ":" in name else timm.models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        config = None
    if config is None:
        known = timm.list_pretrained() if "." in name else timm.list_models()
        hint = suggest(name, known)
        raise UsageError(f"timm has no backbone '{name}'. {hint if len(hint) < 200 else 'See timm.list_pretrained().'}")
    full = f"{config.architecture}.{config.tag}" if config.tag else str(config.architecture)
    quick = full.replace("_clip_", "_clip_quickgelu_")
    return quick if correct and quick != full and quick in timm.list_pretrained() else full


def _repository(name: str) -> str | None:
    config = timm.models.get_pretrained_cfg(name)
    return config.hf_hub_id if config else None


def _downloaded(name: str) -> Path | None:
    repository = _repository(name)
    cached = try_to_load_from_cache(repository, "model.safetensors") if repository else None
    return Path(cached) if isinstance(cached, str) else None


def _from_hub(name: str) -> Any:
    try:
        return timm.create_model(name, pretrained=True, num_classes=0)
    except Exception as error:  # the hub client, its HTTP library and torch each raise their own kinds
        raise VidcapError(
            f"{name}: the weights could not be downloaded ({brief(error)}). Fetch the .safetensors file from "
            f"https://huggingface.co/{_repository(name) or 'timm'} and pass it as `--weights FILE`."
        ) from error


def _from_file(name: str, path: Path) -> Any:
    """Not timm's own loader: without a classifier, it leaves whatever the file lacks at random values."""
    try:
        state = load_file(path)
    except (OSError, SafetensorError) as error:
        raise VidcapError(
            f"{path}: not a safetensors file ({error}). Pickled weights can run code, so vidcap does not open "
            "them; convert a file that you trust with safetensors.torch.save_file."
        ) from error
    model = timm.create_model(name, num_classes=0)
    rename = getattr(inspect.getmodule(type(model)), "checkpoint_filter_fn", None)  # knows older key names
    try:
        if rename and model.state_dict().keys() - state.keys():
            state = rename(*(state, model)[: len(inspect.signature(rename).parameters)])
        if missing := model.load_state_dict(state, strict=False).missing_keys:
            raise ValueError(f"it lacks {some(missing, 3)}")
    except Exception as error:  # the renaming functions raise anything on keys that they do not expect
        raise VidcapError(f"{path}: these are not weights for {name} ({brief(error)}).") from error
    return model
