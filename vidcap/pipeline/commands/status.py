"""What each stage holds, what is stale, what failed and why, and what to run next. Needs no torch."""

import shlex
from itertools import groupby
from pathlib import Path

from vidcap.configs.pretrained import DEFAULT_BACKBONE
from vidcap.configs.recipe import DEFAULT_FPS, Recipe
from vidcap.data.examples import Example
from vidcap.data.store import FeatureStore
from vidcap.errors import VidcapError, count, some
from vidcap.workspace import CACHES, Workdir, size_text
from vidcap.workspace.backlog import Backlog
from vidcap.workspace.catalogue import Catalogue, Entry, absences
from vidcap.workspace.feedback import corrections, ratings, versions
from vidcap.workspace.inventory import take_inventory
from vidcap.workspace.places import State
from vidcap.workspace.runs import Run, all_runs, best_epoch, latest_run, outdated

_MOST_FAILURES = 20


def status(workdir: Workdir) -> str:
    catalogue, inventory, latest = Catalogue(workdir), take_inventory(workdir), latest_run(workdir)
    recipes, failures = catalogue.in_use(), catalogue.failures()
    waiting = [clip for clip in inventory.stale if Path(clip.path) not in failures]
    digests, videos = {clip.digest for clip in inventory.ready}, catalogue.videos()
    away = {video.clip.digest for video in videos if video.state is State.OUT_OF_REACH}
    gone = [clip for clip in inventory.gone if clip.digest not in away]
    if waiting or len(gone) == len(inventory.ready):
        roots = sorted({str(inventory.roots[clip.path]) for clip in waiting if clip.path in inventory.roots})
        extracted = [] if inventory.imported else recipes
        flags = [_extract_flags(recipe, number > 0, catalogue) for number, recipe in enumerate(extracted)] or [[]]
        step = "; ".join(shlex.join(["vidcap", "extract", *(roots or ["VIDEOS"]), *each]) for each in flags)
    elif latest and not latest.finished:
        step = "vidcap train (with the options that it had before, to resume)"
    elif latest is None or outdated(latest, recipes, digests):
        step = "vidcap train"
    else:
        step = "vidcap caption VIDEO, or vidcap evaluate"
    if indexed := sum(video.indexed for video in videos if video.state is State.PRESENT):
        step = step if inventory.stores else "vidcap search QUERY"
    if away and all(video.state is not State.PRESENT for video in videos):
        step = "connect the drive that has the videos or, if you moved them, vidcap extract VIDEOS"
    coming = len({step.digest for step in Backlog(workdir).steps()})
    sections = {
        "Folder": [str(workdir.root)],
        "Videos": [f"{len(inventory.roots)} known, {len(inventory.ready)} ready to train on"]
        + ([f"{indexed} indexed for search"] if indexed else [])
        + ([f"{coming} with work left, which `vidcap serve` goes on with"] if coming else [])
        + absences([video for video in videos if video.clip.digest not in digests or video.clip.digest in away]),
        "Stale": _naming(waiting, "changed or not yet extracted")
        + _naming(gone, "gone, with features kept (if you moved them, extract them where they are now)"),
        "Failed": _failures(failures),
        "Features": _features(recipes, workdir),
        "Runs": [_run(run, run == latest, recipes, digests) for run in all_runs(workdir)],
        "Cached": [
            f"{cache.name}: {_size(found, cache.noun)}" for cache in CACHES if (found := cache.entries(workdir))
        ],
        "Prepared": _prepared(workdir),
        "Feedback": _feedback(videos, workdir),
        "Next": [step],
    }
    return "\n".join(
        f"{title if n == 0 else '':<10}{line}"
        for title, lines in sections.items()
        for n, line in enumerate(lines or ["none"])
    )


def _feedback(videos: list[Entry], workdir: Workdir) -> list[str]:
    standing, found = corrections(workdir).values(), {v.clip.digest for v in videos if v.state < State.GONE}
    lines = [f"{count(len(standing), 'correction')}, {count(len(ratings(workdir)), 'rating')}"]
    if idle := [each.id for each in standing if found.isdisjoint(versions(each.digest, workdir))]:
        lines.append(f"{len(idle)} kept for videos that changed or are not in the library: {some(sorted(set(idle)))}")
    return lines


def _extract_flags(recipe: Recipe, add: bool, catalogue: Catalogue) -> list[str]:
    """The flags that give a recipe again."""
    flags = {
        "--backbone": recipe.backbone != DEFAULT_BACKBONE and recipe.backbone,
        "--weights": catalogue.weights_file(recipe),
        "--fps": recipe.sampling.fps != DEFAULT_FPS and f"{recipe.sampling.fps:g}",
        "--max-frames": recipe.sampling.max_frames,
    }
    switches = {
        "--fast": recipe.reuse,
        "--int8": recipe.precision == "int8",
        "--unmerged": recipe.unmerged,
        "--add": add,
    }
    words = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    return words + [flag for flag, on in switches.items() if on]


def _naming(clips: list[Example], state: str) -> list[str]:
    return [f"{count(len(clips), 'video')} {state}: {some([clip.id for clip in clips])}"] if clips else []


def _size(files: list[Path], noun: str) -> str:
    return f"{count(len(files), noun)}, {size_text(sum(path.stat().st_size for path in files))}" if files else "none"


def _features(in_use: list[Recipe], workdir: Workdir) -> list[str]:
    return [
        f"{store.recipe}: {_size(list(store.folder.glob('*.h5')), 'clip')}"
        + (" (train uses these)" if store.recipe in in_use else "")
        for store in FeatureStore.under(workdir.features)
    ]


def _prepared(workdir: Workdir) -> list[str]:
    lines = []
    for place, exports in groupby(workdir.exports, lambda export: export.folder.parent):
        lines += [f"in {place}:", *(f"  {export}: {size_text(export.size)}" for export in exports)]
    return lines


def _failures(failures: dict[Path, str]) -> list[str]:
    lines = [f"{path}: {cause}" for path, cause in failures.items()]
    more = len(lines) - _MOST_FAILURES
    return lines[:_MOST_FAILURES] + ([f"and {more} more, which `vidcap extract` names"] if more > 0 else [])


def _run(run: Run, is_latest: bool, recipes: list[Recipe], digests: set[str]) -> str:
    try:
        history, record = run.history(), run.record()
        facts = [f"{len(history)} of {count(record.config.train.epochs, 'epoch')}"]
        if history:
            best = best_epoch(history)
            facts.append(f"CIDEr {best['val_cider']:.1f} at epoch {best['epoch']}")
        if record.labelled_by:
            facts.append(f"model-labelled by {some(record.labelled_by)}")
        if reason := outdated(run, recipes, digests):
            facts.append(f"stale: {reason}")
    except VidcapError as error:
        facts = [str(error)]
    return f"{run.name}{' (latest)' if is_latest else ''}: {', '.join(facts)}"
