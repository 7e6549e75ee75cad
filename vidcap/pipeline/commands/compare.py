"""The papers' table for a set of runs, with the spread over repeats and an interval for each difference."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vidcap.data.splits import SPLITS
from vidcap.errors import count
from vidcap.pipeline.checkpoint import read_checkpoint
from vidcap.pipeline.commands.evaluate import Evaluation, evaluate
from vidcap.text.bootstrap import paired_interval
from vidcap.text.metrics import METRICS
from vidcap.text.tables import Cell, Interval, Spread, Table
from vidcap.workspace.feedback import Rating, ratings
from vidcap.workspace.groups import group_runs
from vidcap.workspace.runs import Run
from vidcap.workspace.workdir import Workdir

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    table: Table
    note: str  # how to read it
    evaluations: dict[str, Evaluation]  # by run name


def compare(runs: Sequence[Run], split: str | None, beam: int | None, device: str, workdir: Workdir) -> Comparison:
    groups = group_runs(runs)
    shared = set.intersection(*({example.split for example in run.examples()} for run in runs))
    split = split or next(name for name in reversed(SPLITS) if name in shared)
    evaluations = {}
    for run in runs:
        log.info("Scoring %s%s.", run.name, "" if run.finished else ", which is not finished")
        evaluations[run.name] = evaluate(run.best, split=split, beam=beam, device=device, workdir=workdir.root)

    counts = [group[0].record().parameters for group in groups.values()]
    parts = list(dict.fromkeys(part for each in counts for part in each))
    given = ratings(workdir)
    rated = {run: _scores_given(run, given) for run in runs}
    first = next(iter(groups.values()))
    rows: list[list[Cell]] = []
    for (label, group), parameters in zip(groups.items(), counts, strict=True):
        results = [evaluations[run.name] for run in group]
        rows.append([
            label,
            len(group),
            *(_spread([getattr(result, name) for result in results]) for name in METRICS),
            None if group is first else _difference(group, first, evaluations),
            _spread([result.distinct for result in results]),
            _spread([result.copied for result in results]),
            *([_rating(group, rated)] if any(rated.values()) else []),
            *(parameters.get(part) for part in parts),
            sum(parameters.values()),
        ])  # fmt: skip
    headers = ["Run", "Runs", *METRICS.values(), "CIDEr vs first", "Distinct", "Copied %"]
    headers += [*(["Rating"] if any(rated.values()) else []), *parts, "Parameters"]
    clips = len({clip for result in evaluations.values() for clip in result.per_clip})
    note = (
        f"Split {split}, {count(clips, 'clip')}. Mean ± standard deviation over seeds or folds. "
        "[low, high] is a 95% paired bootstrap over clips; it does not cover the variation between seeds."
    )
    if any(rated.values()):
        sizes = ", ".join(f"{label} {sum(len(rated[run]) for run in group)}" for label, group in groups.items())
        note += f" Rating is the mean help to a blind viewer, from 1 to 5 (number of ratings: {sizes})."
    if labelled := [label for label, group in groups.items() if group[0].record().labelled_by]:
        note += f" Trained on model-labelled captions: {', '.join(labelled)}."
    return Comparison(Table(headers, rows), note, evaluations)


def _scores_given(run: Run, given: list[Rating]) -> list[int]:
    """To its present best checkpoint."""
    weights = read_checkpoint(run.best).digest if given else None
    return [rating.score for rating in given if rating.weights == weights]


def _rating(group: list[Run], rated: dict[Run, list[int]]) -> Spread | None:
    scores = [score for run in group for score in rated[run]]
    return Spread(float(np.mean(scores)), None) if scores else None


def _spread(values: Sequence[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return None
    return Spread(float(np.mean(known)), float(np.std(known, ddof=1)) if len(known) > 1 else None)


def _difference(group: list[Run], first: list[Run], evaluations: dict[str, Evaluation]) -> Interval | None:
    ours, theirs = _clip_scores(group, evaluations), _clip_scores(first, evaluations)
    if ours.keys() != theirs.keys():
        log.warning(
            "%s was scored on other clips or references than %s, so they cannot be paired.",
            group[0].name,
            first[0].name,
        )
        return None
    return paired_interval([ours[clip] - theirs[clip] for clip in sorted(ours)])


def _clip_scores(group: list[Run], evaluations: dict[str, Evaluation]) -> dict[tuple[str, ...], float]:
    """Each clip's CIDEr, averaged over seeds and pooled over folds, by its id, content and references."""
    scores = defaultdict(list)
    for run in group:
        scored = evaluations[run.name].per_clip
        for example in run.examples():
            if example.id in scored:
                scores[example.id, example.digest, *example.captions].append(scored[example.id]["cider"])
    return {clip: float(np.mean(values)) for clip, values in scores.items()}
