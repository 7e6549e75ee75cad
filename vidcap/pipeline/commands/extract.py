"""Stage 2: frame features for every video, and the record of them that `train` starts from."""

import logging
from collections.abc import Sequence
from pathlib import Path

from vidcap.configs.pretrained import DEFAULT_BACKBONE
from vidcap.configs.recipe import DEFAULT_FPS, FAST_REUSE, Recipe, Sampling
from vidcap.data.store import FeatureStore
from vidcap.errors import UsageError, VidcapError
from vidcap.files import PathLike, key_of
from vidcap.pipeline.decoding import Decoding, Report, conclude, identify
from vidcap.pipeline.features import Extractor, lacking
from vidcap.pipeline.features.backbones import weights_version
from vidcap.pipeline.features.cluster import Shard, placed
from vidcap.runtime.devices import is_cpu
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue, Clip
from vidcap.workspace.discovery import Paths, absolute, as_paths, find_videos

log = logging.getLogger(__name__)


def extract(
    paths: Paths,
    *,
    backbone: str | Sequence[str] = DEFAULT_BACKBONE,
    weights: PathLike | None = None,
    add: bool = False,
    fps: float = DEFAULT_FPS,
    max_frames: int | None = None,
    fast: bool = False,
    int8: bool = False,
    unmerged: bool = False,
    decoder: str = "auto",
    device: str = "auto",
    workers: int | None = None,
    shard: str | None = None,
    ray: str | None = None,
    workdir: PathLike | None = None,
) -> Report:
    """Store a backbone's frame features for files and folders, skipping what is cached.

    `train` fuses the features of several backbones, or with `add`, these and those of the latest `extract`.
    `weights` is a local safetensors file for a timm backbone. `shard` "I/N" takes one of N parts, counted from 0,
    and `ray` is a cluster's address. Bad files are skipped, and listed in the report.
    """
    folder, sampling, options = Workdir.at(workdir), Sampling(fps, max_frames), Decoding(decoder, workers)
    sources = _sources([backbone] if isinstance(backbone, str) else list(backbone), weights)
    part = Shard.parse(shard)
    if int8 and device != "auto" and not is_cpu(device):
        raise UsageError(f"int8 features are made on the CPU, not on {device}. Leave out `--int8` or `--device`.")
    videos, unfound = find_videos(as_paths(paths), folder.root)
    videos = part.of(videos)
    clips, failed = identify(videos, unfound, folder)
    catalogue, attempted, reuse = Catalogue(folder), list[Clip](), FAST_REUSE if fast else 0.0
    for number, (name, file) in enumerate(sources if clips else []):
        wanted = Recipe(sampling, name, "", None, "int8" if int8 else "float32", reuse, unmerged=unmerged)
        # Working out a recipe takes torch and the weights, so the answer for these options is remembered.
        request = key_of(wanted, weights_version(name, file), device, ray)
        before = catalogue.recipe_for(request)
        recipe = None if before and _may_be_misread(before) else before
        extractor = placed(Extractor(recipe or wanted, file, device, folder, options), ray)
        good = [clip for clip in clips if clip.path not in failed]
        missing = lacking(good, FeatureStore(folder.features, recipe), folder) if recipe else good
        if recipe is None or (missing and extractor.recipe != recipe):
            recipe = extractor.recipe
            missing = lacking(good, FeatureStore(folder.features, recipe), folder)
        if before and (changed := before.differences(recipe)):
            log.warning(
                "These options now give %s, which differs in %s from what they gave before. Trained models keep the "
                "earlier features; train again to use these.",
                *(recipe, " and ".join(changed)),
            )
        catalogue.add_extracted(videos, clips)
        catalogue.add_recipe(request, recipe, file)
        catalogue.use(recipe, add or number > 0)
        FeatureStore(folder.features, recipe).label()
        if missing:
            failed |= extractor.compute(missing)
            attempted += missing
    return conclude(folder, clips, attempted, failed)


def _may_be_misread(recipe: Recipe) -> bool:
    """Before recipes had aliases, some CLIP and SigLIP models lacked their embedding head or their QuickGELU."""
    return not recipe.aliases and ("/" in recipe.backbone or "_clip_" in recipe.backbone)


def _sources(names: list[str], weights: PathLike | None) -> list[tuple[str, Path | None]]:
    if not names or (weights is not None and len(names) > 1):
        raise UsageError("Name at least one backbone, and only one with `--weights`. `--add` fuses another with it.")
    return [_name_and_file(name, weights) for name in names]


def _name_and_file(backbone: str, weights: PathLike | None) -> tuple[str, Path | None]:
    if backbone.endswith((".safetensors", ".pt", ".pth", ".bin")) or (weights is not None and "/" in backbone):
        raise UsageError(f"{backbone}: give a timm name, and local weights as `--weights FILE.safetensors`.")
    if Path(backbone, "config.json").is_file():
        backbone = absolute(Path(backbone))
    if weights is not None and not Path(weights).is_file():
        raise VidcapError(f"{weights}: there is no such weights file.")
    return backbone.removeprefix("timm/"), None if weights is None else Path(weights).absolute()
