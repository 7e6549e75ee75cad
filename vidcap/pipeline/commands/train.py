"""Stage 3: train a captioner on the extracted clips."""

import itertools
import logging
import re
import shlex
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vidcap.configs import Config
from vidcap.configs.loading import checked, default_preset, features_named, load_config
from vidcap.configs.pretrained import DEFAULT_VLM
from vidcap.configs.recipe import Recipe
from vidcap.data.annotations.rows import ReadOptions
from vidcap.data.splits import FEWEST_TO_LEARN, FEWEST_WITH_SPLITS, copies_across_splits
from vidcap.data.store import FeatureStore
from vidcap.errors import UsageError, VidcapError, count, some
from vidcap.files import PathLike
from vidcap.pipeline.captioning.loading import vlm_named
from vidcap.pipeline.checking import checked_plugin
from vidcap.pipeline.checkpoint import Checkpoint, read_checkpoint
from vidcap.pipeline.commands.extract import extract
from vidcap.pipeline.corpus import gather, split_sizes
from vidcap.pipeline.features.provider import prepare_spans, renew_misread
from vidcap.pipeline.plugins import Plugin, Plugins, named_models, own_settings, using
from vidcap.pipeline.training import Task, fit
from vidcap.pipeline.training.distributed import Ranks, joined
from vidcap.pipeline.training.initialisation import check_origin
from vidcap.pipeline.training.repeating import Original
from vidcap.pipeline.training.resuming import continuing, differences, is_begun, likely_runs
from vidcap.pretrained.vlm.exported import is_tunable
from vidcap.runtime.devices import captioner_device, if_out_of_memory, is_cpu
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.code import training_code
from vidcap.workspace.discovery import Paths, absolute, as_paths
from vidcap.workspace.runs import Run, best_epoch, find_checkpoint

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    name: str
    checkpoint: Path  # the best one
    epoch: int  # which epoch that is
    cider: float  # its validation score
    up_to_date: bool  # the run was finished already
    failed: dict[Path, str] = field(default_factory=dict, hash=False)  # the cause for each of `paths` left out

    def __str__(self) -> str:
        state = "is up to date" if self.up_to_date else "is trained"
        return f"Run '{self.name}' {state}: CIDEr {self.cider:.1f} at epoch {self.epoch}, in {self.checkpoint}"


def train(
    captions: Paths = (),
    *,
    paths: Paths = (),
    config: PathLike | None = None,
    start_from: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    name: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    plugin: Plugins = (),
    device: str = "auto",
    video_column: str | None = None,
    caption_column: str | None = None,
    language: str | None = None,
    encoding: str | None = None,
    workdir: PathLike | None = None,
) -> Trained:
    """Train on the videos in `paths`, or on the features of the latest `extract`, or resume an interrupted run.

    `captions` are looked for beside the videos if not given. `config` is a preset, a TOML file or a run to repeat, and
    `settings` such as {"decoder.hidden": 512} go on top of it. `start_from` is a run or a checkpoint to fine-tune,
    whose settings are then the default, or a pretrained model's hub id or folder for the preset `vlm` to tune.
    `plugin` names files or modules that define further models.
    """
    folder, videos, files = Workdir.at(workdir), as_paths(paths), as_paths(captions)
    shortcuts = {key: value for key, value in (("train.epochs", epochs), ("train.seed", seed)) if value is not None}
    reading = ReadOptions(video_column, caption_column, language, encoding)
    with using(plugin):
        plan = _plan(config, start_from, settings or {}, shortcuts, folder)
        model = checked_plugin(plan.config)
    name, may_rename = name or plan.name, name is None
    with joined(captioner_device(device)) as ranks:
        if plan.former and (runs := likely_runs(name, may_rename, plan.former.config, videos, folder)):
            failed = ranks.from_leader(_extract(videos, plan.former, device, folder) if ranks.leads else {})
            task = _task(plan.former, model, videos, files, reading, folder)
            if run := next((run for run in runs if not differences(run, continuing(run, task))), None):
                log.info("'%s' keeps the preset that it began with. Another `--name` uses today's.", run.name)
                return replace(train_run(task, run.name, False, ranks, folder), failed=failed)
        failed = ranks.from_leader(_extract(videos, plan, device, folder) if ranks.leads else {})
        task = _task(plan, model, videos, files, reading, folder)
        return replace(train_run(task, name, may_rename, ranks, folder), failed=failed)


@dataclass(frozen=True)
class _Plan:
    config: Config
    name: str  # unless the user gives one
    features: dict[str, Any]  # the options of `extract` that the preset names
    origin: Checkpoint | None  # to fine-tune
    original: Original | None  # to repeat
    base: str | None = None  # a pretrained model to tune, if the user named one
    former: "_Plan | None" = None  # what the same command meant before its preset changed

    @property
    def recipes(self) -> tuple[Recipe, ...]:
        """Those that an earlier model binds it to."""
        return self.origin.description.recipes if self.origin else self.original.record.recipes if self.original else ()


def _plan(
    source: PathLike | None,
    start_from: PathLike | None,
    settings: Mapping[str, Any],
    shortcuts: dict[str, int],
    workdir: Workdir,
) -> _Plan:
    own, original = own_settings(), Original.named(source, workdir) if source else None
    base = vlm_named(start_from) if start_from else None
    origin = None if start_from is None or base else read_checkpoint(find_checkpoint(start_from, workdir))
    _ = origin and origin.plugin  # a missing one is named before its settings are found to be unknown
    given = checked(settings, "--set", own) | shortcuts
    if original:
        config, name = load_config(original.record.config, given, own), f"{default_name(original.name)}-repeat"
        return _Plan(config, name, {}, origin or original.origin(workdir), original)
    if origin and not source:
        return _Plan(load_config(origin.description.config, given, own), "tuned", {}, origin, None)
    preset = source or ("vlm" if base else default_preset(given, own))

    def planned(former: bool) -> _Plan:
        config = load_config(preset, given, own, former)
        if origin:
            return _Plan(config, "tuned", {}, origin, None)
        features = features_named(preset, own, former)
        features = _with_base(features, base, config) if base else features
        return _Plan(config, default_name(preset), features, None, None, base)

    plan, former = planned(former=False), planned(former=True)
    if not origin and plan.config.model not in own and (unused := named_models()):
        log.warning("Training %s. To train the plug-in's model, add `--set model=%s`.", plan.config.model, unused[0])
    return plan if plan == former else replace(plan, former=former)


def _task(
    plan: _Plan, model: Plugin | None, videos: list[Path], files: list[Path], reading: ReadOptions, workdir: Workdir
) -> Task:
    original = plan.original
    if original and not (videos or files) and (corpus := original.corpus(plan.config, workdir)):
        task = Task(plan.config, corpus, corpus.examples, plan.origin, model)
    else:
        files = files or (original.caption_files if original and not videos else [])
        task = Task.of(plan.config, gather(files, reading, workdir, videos), plan.origin, model)
    if plan.base not in (None, task.corpus.recipes[0].backbone):
        raise UsageError(f"The latest features are not those of {plan.base}. Name the videos: `train VIDEOS`.")
    if original:
        original.introduce(task)
    elif not plan.origin and plan.config.model != "vlm":
        _warn_if_too_few(task, videos, files)
    return task


def _with_base(features: dict[str, Any], base: str, config: Config) -> dict[str, Any]:
    if config.model != "vlm":
        raise UsageError(f"{base}: a pretrained model is tuned with `--config vlm`. Other models start from a run.")
    if not is_tunable(base):
        raise UsageError(f"{base}: vidcap tunes only SmolVLM and Idefics3 models, such as {DEFAULT_VLM}.")
    return features | {"backbone": base}


def default_name(config: PathLike) -> str:
    return re.sub(r"[^\w.-]+", "-", Path(config).name.removesuffix(".toml")).strip(".-") or "run"


def _as_options(recipe: Recipe, workdir: Workdir) -> dict[str, Any]:
    """Those of `extract` that give a recipe again."""
    if recipe.imported:
        raise VidcapError(f"That model's features were {recipe}, so videos cannot give them. Leave out the paths.")
    return {
        "backbone": recipe.backbone,
        "weights": Catalogue(workdir).weights_file(recipe),
        "fps": recipe.sampling.fps,
        "max_frames": recipe.sampling.max_frames,
        "fast": bool(recipe.reuse),
        "int8": recipe.precision == "int8",
        "unmerged": recipe.unmerged,
    }


def _for_device(features: dict[str, Any], device: str, workdir: Workdir) -> dict[str, Any]:
    """A preset's 8 bits are for the CPU. A GPU is faster without, unless such features are here already."""
    if not features.get("int8") or is_cpu(device):
        return features
    stores = (store.recipe for store in FeatureStore.under(workdir.features))
    alike = (recipe for recipe in stores if recipe.unmerged == features.get("unmerged", False))
    return features | {"int8": any(recipe.precision == "int8" and _is_named(recipe, features) for recipe in alike)}


def _is_named(recipe: Recipe, features: dict[str, Any]) -> bool:
    named = features.get("backbone", ())
    return any(
        recipe.backbone in (name, absolute(Path(name))) for name in ([named] if isinstance(named, str) else named)
    )


def _extract(videos: list[Path], plan: _Plan, device: str, workdir: Workdir) -> dict[Path, str]:
    if not videos:
        return {}
    failed: dict[Path, str] = {}
    bound = [_as_options(recipe, workdir) for recipe in plan.recipes]
    for number, options in enumerate(bound or [_for_device(plan.features, device, workdir)]):
        where = "cpu" if options.get("int8") else device
        report = extract(videos, **options, add=number > 0, device=where, workdir=workdir.root)
        log.info("Features: %s.", report)
        failed |= report.failed
        if not (report.done or report.cached):
            raise VidcapError(f"{some(list(map(str, videos)))}: no video was read. Captions go after `--captions`.")
    return failed


def _warn_if_too_few(task: Task, videos: list[Path], files: list[Path]) -> None:
    has_splits = any(example.split for example in task.corpus.examples)
    if (clips := len(task.examples)) < (FEWEST_WITH_SPLITS if has_splits else FEWEST_TO_LEARN):
        captions = [part for file in files for part in ("--captions", str(file))]
        command = shlex.join(["vidcap", "train", *([*map(str, videos)] or ["VIDEOS"]), *captions, "--config", "vlm"])
        remedy = "" if task.corpus.recipes[0].imported else f" A pretrained model learns from few: `{command}`"
        few = count(clips, "captioned clip")
        log.warning("Only %s: too few to learn from scratch, so expect poor captions of new videos.%s", few, remedy)


def train_run(task: Task, name: str, may_rename: bool, ranks: Ranks, workdir: Workdir) -> Trained:
    """A run of that name that was trained otherwise is never overwritten: it is an error, or the name gets a number."""
    runs = (Run.named(name if attempt == 1 else f"{name}-{attempt}", workdir) for attempt in itertools.count(1))
    run = next(run for run in runs if not (may_rename and differences(run, continuing(run, task))))
    run = Run.named(ranks.from_leader(run.name), workdir)
    task = continuing(run, task)
    _report_copies(task)
    log.info("Splits: %s.", split_sizes(task.examples))
    if not any(example.split == "train" for example in task.examples):
        raise VidcapError(
            f"{some(task.corpus.files)}: no clip is in the training split. Without a split column, a file with val or "
            "test in its name is taken to be that split."
        )
    if task.config.model == "vlm" and not task.corpus.recipes[0].revision:
        raise VidcapError(
            f"The latest features are {task.corpus.recipes[0]}, and the model vlm reads its own vision tokens. "
            "Name the videos: `vidcap train VIDEOS --config vlm`."
        )
    if task.origin:
        check_origin(task.origin, task.corpus, task.config)
    with run.locked() if ranks.leads else nullcontext():
        if ranks.leads and (changed := differences(run, task)):
            raise VidcapError(
                f"{run.folder}: this run differs in {some(changed)}. Pass another `--name`, or delete it."
            )
        if is_begun(run) and run.record().code[-1:] not in ((), (training_code(),)):
            log.warning("vidcap's training code has changed since '%s' began. Another `--name` starts anew.", run.name)
        if ranks.leads:
            renew_misread(task.examples, task.corpus.stores, run.folder, str(ranks.device), workdir)
            prepare_spans(task.examples, task.corpus.stores, run.folder, str(ranks.device), workdir)
        ranks.from_leader(None)  # the others wait for those features
        with if_out_of_memory(f"{run.folder}: out of memory. Lower train.batch_clips or data.max_frames."):
            worked = fit(run, task, workdir, ranks)
    best = best_epoch(ranks.from_leader(run.history()))
    return Trained(run.name, run.best, int(best["epoch"]), best["val_cider"], not worked)


def _report_copies(task: Task) -> None:
    used, left, kept = set(task.examples), list[str](), list[str]()
    for clip, copy in copies_across_splits(task.dealt or task.examples).items():
        (kept if clip in used else left).append(f"{clip.id} ({clip.split}) = {copy.id} ({copy.split})")
    if left and not any(example.split == "train" for example in used):
        raise VidcapError(f"Every training video is identical to a held-out one: {some(left)}. Give each one split.")
    if left:
        log.warning(
            "Left %s out of training, as identical to held-out videos: %s.", count(len(left), "clip"), some(left)
        )
    if kept:
        log.warning("Identical videos lie in different splits, which flatters this run's scores: %s.", some(kept))
