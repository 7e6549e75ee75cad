"""Whether a training goes on with a run that has begun, which keeps the splits and the preset that it began with."""

import re
from dataclasses import replace
from pathlib import Path

from vidcap.configs import Config
from vidcap.configs.loading import settings_in
from vidcap.configs.recipe import recipe_differences
from vidcap.pipeline.training import Task
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.code import UNRECORDED
from vidcap.workspace.discovery import find_videos
from vidcap.workspace.runs import Run, all_runs, fingerprint


def is_begun(run: Run) -> bool:
    return run.last.exists() or run.best.exists()


def continuing(run: Run, task: Task) -> Task:
    """A run keeps the splits that it began with: before `data.validate_from`, or with copies of held-out videos."""
    if not is_begun(run):
        return task
    if run.record().code[:1] in ((), (UNRECORDED,)) and task.config.data.validate_from:
        config = replace(task.config, data=replace(task.config.data, validate_from=0))
        task = Task.of(config, task.corpus, task.origin, task.plugin)
    has_copies = len(task.dealt) > len(task.examples) and run.record().data == fingerprint(task.dealt)
    return replace(task, examples=task.dealt) if has_copies else task


def differences(run: Run, task: Task) -> list[str]:
    """Why this training cannot continue that run. Asking for more epochs extends a run."""
    if not is_begun(run):
        return []
    record = run.record()
    changed = _changed_settings(record.config, task.config)
    changed += [f"its features' {name}" for name in recipe_differences(record.recipes, task.corpus.recipes)]
    if record.origin != (task.origin and task.origin.digest):
        changed.append("the model that it started from")
    if record.plugin and task.plugin and record.plugin.digest != task.plugin.version.digest:
        changed.append(f"the code of {task.plugin.version.source}")
    return changed + (["its clips, captions or splits"] if record.data != fingerprint(task.examples) else [])


def likely_runs(name: str, numbered: bool, config: Config, videos: list[Path], workdir: Workdir) -> list[Run]:
    """Those that a training may continue, as far as can be told before its features are extracted."""
    names = re.escape(name) + r"(-\d+)?" * numbered
    runs = [run for run in all_runs(workdir) if re.fullmatch(names, run.name) and is_begun(run)]
    runs = [run for run in runs if not _changed_settings(run.record().config, config)]
    if not (runs and videos):
        return runs
    clips = Catalogue(workdir).identify(find_videos(videos, workdir.root)[0])[0]
    digests = {clip.digest for clip in clips}
    return [run for run in runs if any(example.digest in digests for example in run.examples())]


def _changed_settings(begun: Config, config: Config) -> list[str]:
    before, now = settings_in(begun), settings_in(config)
    changed = [key for key in now if before.get(key) != now[key] and key != "train.tensorboard"]
    if config.train.epochs > begun.train.epochs:
        changed.remove("train.epochs")
    return changed
