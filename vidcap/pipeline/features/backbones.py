"""Choose a backbone's runtime, and keep its ONNX export in the working folder."""

import logging
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from vidcap.configs.recipe import Precision, Recipe
from vidcap.data.store import as_stored
from vidcap.errors import UsageError, VidcapError
from vidcap.extractors.runtime import Runtime
from vidcap.files import bytes_digest, key_of, read_cached, write_bytes, write_record
from vidcap.workspace.workdir import Workdir

if TYPE_CHECKING:
    from vidcap.extractors.network import Network

log = logging.getLogger(__name__)
FORMAT = 1
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/nvgpu")
_EXPORT_LIBRARIES = ("torch", "onnx", "onnxruntime", "timm", "transformers")


@dataclass(frozen=True)
class Backbone:
    recipe: Recipe
    runtime: Runtime


@dataclass(frozen=True)
class _Export:
    digest: str | None = None  # of the .onnx file
    refusal: str | None = None  # why there is none
    tried_with: str | None = None  # the libraries that refused


def reopen(recipe: Recipe, device: str, workdir: Workdir) -> Backbone | None:
    """From an earlier export alone, if that is what would run. This saves importing torch and the model's library."""
    gpu = sys.platform != "linux" or any(Path(driver).exists() for driver in _GPU_DRIVERS)
    if device == "cpu" or (device == "auto" and (recipe.precision == "int8" or not gpu)):
        recipe = replace(recipe, precision="int8" if recipe.precision == "int8" else "float32")
        if runtime := _stored(recipe, workdir):
            return Backbone(recipe, runtime)
    return None


def load_backbone(wanted: Recipe, weights: Path | None, device: str, workdir: Workdir) -> Backbone:
    """The result's recipe has the backbone's full name, and the weights and precision that are really in use."""
    from vidcap.devices import backbone_devices
    from vidcap.extractors.eager import Eager
    from vidcap.extractors.network import load_network

    int8 = wanted.precision == "int8"
    devices = backbone_devices("cpu" if int8 and device == "auto" else device)
    if int8 and devices[0].type != "cpu":
        raise UsageError(f"int8 features are made on the CPU, not on {device}. Use `--device auto`.")
    network = load_network(wanted.backbone, weights, wanted if wanted.preprocessing else None)
    precision: Precision = "int8" if int8 else "float16" if devices[0].type == "cuda" else "float32"
    recipe = replace(
        wanted,
        backbone=network.name,
        weights=wanted.weights if wanted.weights in network.digests else network.digests[0],
        aliases=network.digests,
        preprocessing=network.preprocessing,
        embedding_head=network.embedding_head,
        precision=precision,
    )
    recipe = as_stored(recipe, workdir.features)
    if devices[0].type == "cpu":
        runtime, refusal = (stored, None) if (stored := _stored(recipe, workdir)) else _export(network, recipe, workdir)
        if runtime:
            return Backbone(recipe, runtime)
        if int8:
            raise UsageError(f"{recipe.backbone} cannot run in int8 ({refusal}). Leave out `--int8`.")
        log.warning("%s runs on PyTorch, as the faster ONNX Runtime cannot run it (%s).", recipe.backbone, refusal)
    return Backbone(recipe, Eager(network, devices))


def _record(recipe: Recipe, workdir: Workdir) -> Path:
    head = ["embedding head"] if recipe.embedding_head else []
    key = key_of(recipe.backbone, recipe.weights, recipe.preprocessing, recipe.precision, FORMAT, *head)
    return workdir.backbones / f"{key}.json"


def _stored(recipe: Recipe, workdir: Workdir) -> Runtime | None:
    path = _record(recipe, workdir)
    if record := read_cached(path, _Export, FORMAT):
        with suppress(OSError):
            if bytes_digest(model := path.with_suffix(".onnx").read_bytes()) == record.digest:
                from vidcap.extractors.exported import Exported

                return Exported(model)
    return None


def _export(network: "Network", recipe: Recipe, workdir: Workdir) -> tuple[Runtime | None, str | None]:
    """The runtime, or why there is none. That is remembered too, until a library changes."""
    from vidcap.devices import is_out_of_memory
    from vidcap.extractors.export import NotExportable, export

    path = _record(recipe, workdir)
    libraries = ", ".join(f"{name} {metadata.version(name)}" for name in _EXPORT_LIBRARIES)
    if (record := read_cached(path, _Export, FORMAT)) and record.refusal and record.tried_with == libraries:
        return None, f"{record.refusal}; delete {path} to try again"
    try:
        model, runtime = export(network, recipe.precision == "int8")
    except NotExportable as error:
        if not is_out_of_memory(error.__cause__) and not isinstance(error.__cause__, OSError):  # those may pass
            _keep(path, _Export(refusal=str(error), tried_with=libraries))
        return None, str(error)
    _keep(path, _Export(digest=bytes_digest(model)), model)
    return runtime, None


def _keep(path: Path, record: _Export, model: bytes | None = None) -> None:
    with suppress(VidcapError):  # this only saves time, and a full disk may still have room for features
        if model:
            write_bytes(path.with_suffix(".onnx"), model)
        write_record(path, record, FORMAT)
