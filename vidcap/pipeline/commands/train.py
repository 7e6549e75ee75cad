"""Stage 3: train a captioner on the extracted clips."""

import logging
import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

from vidcap.configs.loading import DEFAULT_PRESET, checked, flattened, load_config
from vidcap.configs.recipe import recipe_differences
from vidcap.configs.schema import Config
from vidcap.data.annotations.rows import ReadOptions
from vidcap.devices import captioner_device, if_out_of_memory
from vidcap.errors import VidcapError, some
from vidcap.files import PathLike
from vidcap.pipeline.checkpoint import Checkpoint, read_checkpoint
from vidcap.pipeline.corpus.gather import Corpus, gather, split_sizes
from vidcap.pipeline.features.provider import prepare_spans
from vidcap.pipeline.training.distributed import Ranks, joined
from vidcap.pipeline.training.fitting import Task, fit
from vidcap.pipeline.training.initialisation import check_origin
from vidcap.workspace.discovery import Paths, as_paths
from vidcap.workspace.fingerprint import fingerprint
from vidcap.workspace.runs import Run, best_epoch, find_checkpoint
from vidcap.workspace.workdir import Workdir

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    name: str
    checkpoint: Path  # the best one
    epoch: int  # which epoch that is
    cider: float  # its validation score
    up_to_date: bool  # the run was finished already

    def __str__(self) -> str:
        state = "is up to date" if self.up_to_date else "is trained"
        return f"Run '{self.name}' {state}: CIDEr {self.cider:.1f} at epoch {self.epoch}, in {self.checkpoint}"


def train(
    captions: Paths = (),
    *,
    config: PathLike | None = None,
    start_from: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    name: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    video_column: str | None = None,
    caption_column: str | None = None,
    language: str | None = None,
    encoding: str | None = None,
    workdir: PathLike | None = None,
) -> Trained:
    """Train on the features of the latest `extract`, or resume an interrupted run.

    `captions` are looked for beside the videos if not given. `config` is a preset or a TOML file, and `settings`
    such as {"decoder.hidden": 512} go on top of it. `start_from` is a run or a checkpoint to fine-tune, whose
    settings are then the default.
    """
    folder = Workdir.at(workdir)
    origin = None if start_from is None else read_checkpoint(find_checkpoint(start_from, folder))
    shortcuts = {key: value for key, value in (("train.epochs", epochs), ("train.seed", seed)) if value is not None}
    base = config or (origin.description.config if origin else DEFAULT_PRESET)
    chosen = load_config(base, checked(settings or {}, "--set") | shortcuts)
    usual = "tuned" if origin else default_name(config or DEFAULT_PRESET)
    with joined(captioner_device(device)) as ranks:
        corpus = gather(as_paths(captions), ReadOptions(video_column, caption_column, language, encoding), folder)
        return train_run(corpus, chosen, name or usual, name is None, ranks, folder, origin)


def default_name(config: PathLike) -> str:
    return re.sub(r"[^\w.-]+", "-", Path(config).name.removesuffix(".toml")).strip(".-") or "run"


def train_run(
    corpus: Corpus,
    config: Config,
    name: str,
    may_rename: bool,
    ranks: Ranks,
    workdir: Workdir,
    origin: Checkpoint | None = None,
) -> Trained:
    """A run of that name that was trained otherwise is never overwritten: it is an error, or the name gets a number."""
    task = Task(config, corpus, corpus.split(config.data), origin)
    log.info("Splits: %s.", split_sizes(task.examples))
    if not any(example.split == "train" for example in task.examples):
        raise VidcapError(
            f"{some(corpus.files)}: no clip is in the training split. Without a split column, a file with val or "
            "test in its name is taken to be that split."
        )
    if origin:
        check_origin(origin, corpus, config)
    runs = (Run.named(name if attempt == 1 else f"{name}-{attempt}", workdir) for attempt in count(1))
    run = next(run for run in runs if not (may_rename and _differences(run, task)))
    with run.locked() if ranks.leads else nullcontext():
        if ranks.leads and (differences := _differences(run, task)):
            raise VidcapError(
                f"{run.folder}: this run differs in {some(differences)}. Pass another `--name`, or delete it."
            )
        if ranks.leads:
            prepare_spans(task.examples, corpus.stores, run.folder, str(ranks.device), workdir)
        run = Run.named(ranks.from_leader(run.name), workdir)
        with if_out_of_memory(f"{run.folder}: out of memory. Lower train.batch_clips or data.max_frames."):
            worked = fit(run, task, workdir, ranks)
    best = best_epoch(ranks.from_leader(run.history()))
    return Trained(run.name, run.best, int(best["epoch"]), best["val_cider"], not worked)


def _differences(run: Run, task: Task) -> list[str]:
    """Why this training cannot continue that run. Asking for more epochs extends a run."""
    if not run.last.exists() and not run.best.exists():
        return []
    config, record = task.config, run.record()
    before, now = flattened(asdict(record.config)), flattened(asdict(config))
    changed = [key for key in now if before[key] != now[key] and key != "train.tensorboard"]
    if config.train.epochs > record.config.train.epochs:
        changed.remove("train.epochs")
    changed += [f"its features' {name}" for name in recipe_differences(record.recipes, task.corpus.recipes)]
    if record.origin != (task.origin and task.origin.digest):
        changed.append("the model that it started from")
    return changed + (["its clips, captions or splits"] if record.data != fingerprint(task.examples) else [])
