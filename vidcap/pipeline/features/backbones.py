"""Choose a backbone's runtime. On the CPU that is an export, which needs no torch once it has been made."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from vidcap.configs.recipe import Precision, Recipe
from vidcap.data.store import as_stored
from vidcap.errors import UsageError
from vidcap.extractors import Runtime
from vidcap.extractors.exported import Exported, Identity
from vidcap.files import file_digest
from vidcap.media import stamp_of
from vidcap.pretrained.vlm.exported import is_tunable, load_smol_vlm
from vidcap.runtime.devices import backbone_devices, is_cpu
from vidcap.runtime.downloads import model_file, version_of, weight_files
from vidcap.runtime.exports import LOADING, NotExportable, read_facts, warn_of_torch, write_facts
from vidcap.workspace import Workdir

if TYPE_CHECKING:
    from vidcap.extractors.network import Network
    from vidcap.runtime.graphs import Graph


@dataclass(frozen=True)
class Backbone:
    recipe: Recipe
    runtime: Runtime


@dataclass(frozen=True)
class _Facts:
    """By which an export is found again."""

    identity: Identity
    int8: bool
    version: str | None  # of the files that it was made from
    usual: bool  # built as new features are, and not to suit a recipe

    def suits(self, wanted: Recipe) -> bool:
        if (self.identity.name, self.int8) != (wanted.backbone, wanted.precision == "int8"):
            return False
        if wanted.preprocessing is None:
            return self.usual
        ignored = set() if wanted.weights else {"weights"}
        return {*wanted.differences(self.identity.recipe(wanted, wanted.precision))} <= ignored


def weights_version(name: str, file: Path | None) -> object:
    """Something that changes when local weights do."""
    return file_digest(file) if file else [stamp_of(path) for path in sorted(Path(name).glob("*.*"))]


def load_backbone(wanted: Recipe, weights: Path | None, device: str, workdir: Workdir) -> Backbone:
    """The result's recipe has the backbone's full name, and the weights and precision that are really in use.

    `wanted.weights` are empty if they are yet to be read. 8-bit features are made on the CPU, whatever the `device`.
    """
    identity, precision, runtime = _load(wanted, weights, device, workdir)
    return Backbone(as_stored(identity.recipe(wanted, precision), workdir.features), runtime)


def _load(wanted: Recipe, weights: Path | None, device: str, workdir: Workdir) -> tuple[Identity, Precision, Runtime]:
    if wanted.precision == "int8":
        try:
            identity, runtime = _exported(wanted, weights, workdir)
        except NotExportable as refusal:
            raise UsageError(f"{wanted.backbone} cannot run in int8 ({refusal}). Leave out `--int8`.") from refusal
        return identity, "int8", runtime
    if is_cpu(device):
        try:
            identity, runtime = _exported(wanted, weights, workdir)
            return identity, "float32", runtime
        except NotExportable as refusal:
            warn_of_torch(wanted.backbone, refusal)
    from vidcap.extractors.eager import Eager

    with LOADING:
        devices, network = backbone_devices(device), _network(wanted, weights)
        return network.identity, "float16" if devices[0].type == "cuda" else "float32", Eager(network, devices)


def _exported(wanted: Recipe, weights: Path | None, workdir: Workdir) -> tuple[Identity, Exported]:
    name, int8 = wanted.backbone, wanted.precision == "int8"
    for each in workdir.exports.of(name):
        if not ((facts := read_facts(each.folder, _Facts)) and facts.suits(wanted)):
            continue
        if (wanted.weights or (facts.version and facts.version == _version(wanted, weights))) and each.is_whole():
            return facts.identity, Exported.load(each.folder)
    if int8 and _is_vlm(wanted):
        model = load_smol_vlm(name, wanted.revision, workdir.exports)
        return model.facts.vision, Exported(model.session("whole" if wanted.unmerged else "merged"))
    from vidcap.extractors.export import export

    def make(folder: Path) -> list[Path]:
        write_facts(folder, made)
        export(network, int8, folder, _written_graph(network))
        return [weights] if weights else weight_files(name, wanted.revision)

    with LOADING:
        network = _network(wanted, weights)
    made = _Facts(network.identity, int8, _version(wanted, weights), wanted.preprocessing is None)
    folder = workdir.exports.prepared(made.identity.name, f"backbone in {'8 bits' if int8 else 'floats'}", made, make)
    return made.identity, Exported.load(folder)


def _version(wanted: Recipe, weights: Path | None) -> str | None:
    """None if only its library can tell where its weights are."""
    if weights:
        return file_digest(weights)
    if "/" in wanted.backbone:
        return version_of(wanted.backbone, wanted.revision)
    return file.parent.name if (file := model_file(f"timm/{wanted.backbone}", "model.safetensors")) else None


def _is_vlm(recipe: Recipe) -> bool:
    return "/" in recipe.backbone and is_tunable(recipe.backbone, recipe.revision)


def _network(wanted: Recipe, weights: Path | None) -> "Network":
    if _is_vlm(wanted):
        from vidcap.pretrained.vlm.base import load_base, vision_network

        return vision_network(wanted.backbone, *load_base(wanted.backbone, wanted.revision))
    from vidcap.extractors.network import load_network

    return load_network(wanted.backbone, weights, wanted if wanted.preprocessing else None)


def _written_graph(network: "Network") -> "Graph | None":
    """The default models have graphs of their own, which are made sooner than a trace and run faster."""
    from vidcap.pretrained.siglip.graphs import image_graph, is_image_tower
    from vidcap.pretrained.vlm.graphs import vision_graphs

    form = network.identity.preprocessing
    if network.identity.revision:
        return vision_graphs(network.body, form)["whole"]
    return image_graph(network.body.tower, form) if is_image_tower(network.body) else None
