"""Gather the runs that repeat one experiment: those of the same code that differ only in seed or fold."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from vidcap.configs.loading import settings_in
from vidcap.errors import VidcapError
from vidcap.files import key_of
from vidcap.workspace.runs import Run

_REPEATS = ("train.seed", "data.fold", "train.tensorboard")


def settings_of(run: Run) -> dict[str, Any]:
    return {key: value for key, value in settings_in(run.record().config).items() if key not in _REPEATS}


def code_of(run: Run) -> tuple[tuple[str, ...], str | None]:
    """The versions of vidcap's training code, and of any plug-in."""
    record = run.record()
    return record.code, record.plugin.digest if record.plugin else None


def group_runs(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """By label, in order of first mention."""
    groups, seen = defaultdict(list), Counter[tuple[str, int, int]]()
    for run in runs:
        if not run.history():
            raise VidcapError(f"{run.folder}: this run has not finished an epoch. Run `vidcap train` again.")
        record = run.record()
        data = sorted({example.digest for example in run.examples()}) if record.config.data.folds else record.data
        key = key_of(settings_of(run), record.recipes, record.origin, data, code_of(run))
        repeat = key, record.config.train.seed, record.config.data.fold
        seen[repeat] += 1  # the same seed again is no new sample, and would shrink the deviation
        groups[key, seen[repeat]].append(run)
    labels = [_label(group) for group in groups.values()]
    if len(set(labels)) < len(labels):
        labels = [group[0].name for group in groups.values()]
    return dict(zip(_without_shared_start(labels), groups.values(), strict=True))


def _label(runs: list[Run]) -> str:
    return "+".join(dict.fromkeys(re.sub(r"(_fold\d+)?_seed\d+$", "", run.name) for run in runs))


def _without_shared_start(labels: list[str]) -> list[str]:
    """A sweep's name, which starts every label, says nothing."""
    starts = {label.partition("_")[0] for label in labels}
    is_shared = len(labels) > 1 and len(starts) == 1 and all("_" in label for label in labels)
    return [label.partition("_")[2] for label in labels] if is_shared else labels
