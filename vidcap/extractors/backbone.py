"""A timm image model that turns fitted frames into feature vectors."""

import hashlib
import inspect
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.fx.experimental.optimization import fuse

from vidcap.configs.recipe import Precision, Preprocessing, Recipe, Sampling
from vidcap.errors import UsageError, VidcapError, brief, some, suggest

log = logging.getLogger(__name__)

# Small batches stay in a CPU's cache and run up to twice as fast as large ones.
_BATCH_SIZES = {"cpu": 4, "mps": 32, "cuda": 64}


class Backbone:
    def __init__(
        self, name: str, weights: Path | None, device: torch.device, preprocessing: Preprocessing | None = None
    ) -> None:
        """`preprocessing` overrides timm's, so that a checkpoint outlives a change in timm's settings."""
        self.name = _full_name(name)
        model = (_from_file(self.name, weights) if weights else _from_hub(self.name)).eval()
        config = timm.data.resolve_model_data_config(model)
        if config["input_size"][0] != 3:
            raise UsageError(f"{self.name} does not take RGB images. Choose another backbone.")
        self.preprocessing = preprocessing or Preprocessing(
            size=(config["input_size"][1], config["input_size"][2]),
            crop_pct=float(config["crop_pct"]),
            crop_mode=config["crop_mode"],
            interpolation=config["interpolation"],
            mean=tuple(map(float, config["mean"])),
            std=tuple(map(float, config["std"])),
        )
        self.precision: Precision = "float16" if device.type == "cuda" else "float32"
        self.batch_size = _BATCH_SIZES[device.type]
        self.device = device
        self._digest = _digest(model)
        layout = torch.contiguous_format if device.type == "mps" else torch.channels_last
        self._model = _fold_batch_norms(model).to(device, memory_format=layout)  # type: ignore[call-overload]
        self._layout = layout
        self._mean = torch.tensor(self.preprocessing.mean, device=device).view(3, 1, 1)
        self._std = torch.tensor(self.preprocessing.std, device=device).view(3, 1, 1)

    def recipe(self, sampling: Sampling) -> Recipe:
        return Recipe(sampling, self.name, self._digest, self.preprocessing, self.precision)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """(frames, height, width, 3) uint8 -> (frames, width of the features) float32."""
        while True:
            try:
                starts = range(0, len(pixels), self.batch_size)
                return np.concatenate([self._forward(pixels[at : at + self.batch_size]) for at in starts])
            except torch.OutOfMemoryError as error:
                if self.batch_size == 1:
                    raise VidcapError(
                        f"{self.name} does not fit in {self.device}'s memory. Use `--device cpu`."
                    ) from error
                self.batch_size //= 2
                log.warning("Out of memory on %s: going on in batches of %d.", self.device, self.batch_size)

    @torch.inference_mode()
    def _forward(self, pixels: np.ndarray) -> np.ndarray:
        cuda = self.device.type == "cuda"
        batch = torch.from_numpy(pixels)
        batch = (batch.pin_memory() if cuda else batch).to(self.device, non_blocking=cuda)
        images = (batch.permute(0, 3, 1, 2).float() / 255 - self._mean) / self._std
        with torch.autocast("cuda", torch.float16, enabled=cuda):
            features = self._model(images.contiguous(memory_format=self._layout))
        return features.float().cpu().numpy()


def _full_name(name: str) -> str:
    """`architecture.tag`, so that a recipe does not change its meaning when timm changes a default."""
    try:
        config = None if ":" in name else timm.models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        config = None
    if config is None:
        known = timm.list_pretrained() if "." in name else timm.list_models()
        hint = suggest(name, known)
        raise UsageError(f"timm has no backbone '{name}'. {hint if len(hint) < 200 else 'See timm.list_pretrained().'}")
    full = f"{config.architecture}.{config.tag}" if config.tag else str(config.architecture)
    # OpenAI trained CLIP with QuickGELU. timm's plain variants load the same weights under GELU.
    quick = full.replace("_clip_", "_clip_quickgelu_")
    return quick if config.tag == "openai" and quick in timm.list_pretrained() else full


def _from_hub(name: str) -> Any:
    config = timm.models.get_pretrained_cfg(name)
    repository = config and config.hf_hub_id
    cached = try_to_load_from_cache(repository, "model.safetensors") if repository else None
    if isinstance(cached, str):  # weights already on disk are used without asking the network
        return _from_file(name, Path(cached))
    try:
        return timm.create_model(name, pretrained=True, num_classes=0)
    except Exception as error:  # the hub client, its HTTP library and torch each raise their own kinds
        raise VidcapError(
            f"{name}: the weights could not be downloaded ({brief(error)}). Fetch the .safetensors file from "
            f"https://huggingface.co/{repository or 'timm'} and pass it as `--weights FILE`."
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


def _fold_batch_norms(model: torch.nn.Module) -> torch.nn.Module:
    """The same function with fewer passes over memory. A model that cannot be traced stays as it is."""
    if any(type(module) is torch.nn.BatchNorm2d for module in model.modules()):
        with suppress(Exception):
            return fuse(model)
    return model


def _digest(model: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(model.state_dict().items()):
        if tensor.is_floating_point():  # step counters are in some files and not in others
            digest.update(name.encode())
            digest.update(tensor.float().contiguous().numpy().data)
    return digest.hexdigest()[:32]
