"""What each stage holds, what is stale, what failed and why, and what to run next. Needs no torch."""

import shlex
from pathlib import Path

from vidcap.configs.recipe import DEFAULT_BACKBONE, DEFAULT_FPS, Recipe
from vidcap.data.store import FeatureStore
from vidcap.errors import VidcapError, count, some
from vidcap.workspace.catalogue import Library, read_library
from vidcap.workspace.feedback import corrections, ratings
from vidcap.workspace.fingerprint import outdated
from vidcap.workspace.inventory import latest_stores, take_inventory
from vidcap.workspace.runs import Run, all_runs, best_epoch, latest_run
from vidcap.workspace.workdir import Workdir, size_text

_MOST_FAILURES = 20


def status(workdir: Workdir) -> str:
    library = read_library(workdir)
    ready, stale = take_inventory(library, latest_stores(library, workdir)) if library.recipe else ([], [])
    failures = {path: cause for path, cause in library.failures.items() if Path(path).exists()}
    waiting = [clip for clip in stale if clip.path not in failures or library.state_of(clip.path) == "changed"]
    latest = latest_run(workdir)
    digests = {clip.digest for clip in ready}
    sections = {
        "Folder": [str(workdir.root)],
        "Videos": [f"{len(library.clips)} known, {len(ready)} ready to train on"],
        "Frames": [_holding(workdir.frames, "*/*.zip", "clip")],
        "Features": _features(library, workdir),
        "Stale": [f"{count(len(waiting), 'video')} changed or not yet extracted: {some([c.id for c in waiting])}"]
        if waiting
        else [],
        "Failed": _failures(failures, workdir),
        "Runs": [_run(run, run == latest, library, digests) for run in all_runs(workdir)],
        "Captions": [_holding(workdir.captions, "*/*/*.json", "caption")],
        "Feedback": [f"{count(len(corrections(workdir)), 'correction')}, {count(len(ratings(workdir)), 'rating')}"],
    }
    if waiting or not ready:
        roots = sorted({library.clips[clip.path].root for clip in waiting if clip.path in library.clips})
        flags = [_extract_flags(recipe, library) for recipe in library.in_use] or [[]]
        step = "; ".join(shlex.join(["vidcap", "extract", *(roots or ["VIDEOS"]), *each]) for each in flags)
    elif latest is None or not latest.finished or outdated(latest, library.in_use, digests):
        step = "vidcap train" + (
            " (with the options that it had before, to resume)" if latest and not latest.finished else ""
        )
    else:
        step = "vidcap caption VIDEO, or vidcap evaluate"
    sections["Next"] = [step]
    return "\n".join(
        f"{title if n == 0 else '':<10}{line}"
        for title, lines in sections.items()
        for n, line in enumerate(lines or ["none"])
    )


def _extract_flags(recipe: Recipe, library: Library) -> list[str]:
    """The flags that give a recipe again."""
    if recipe.imported:
        return []
    flags = {
        "--backbone": recipe.backbone != DEFAULT_BACKBONE and recipe.backbone,
        "--weights": library.weights_files.get(recipe.weights),
        "--fps": recipe.sampling.fps != DEFAULT_FPS and f"{recipe.sampling.fps:g}",
        "--max-frames": recipe.sampling.max_frames,
    }
    switches = {"--fast": recipe.reuse, "--int8": recipe.precision == "int8", "--add": recipe != library.recipe}
    words = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    return words + [flag for flag, on in switches.items() if on]


def _holding(folder: Path, pattern: str, noun: str) -> str:
    sizes = [path.stat().st_size for path in folder.glob(pattern)]
    return f"{count(len(sizes), noun)}, {size_text(sum(sizes))}" if sizes else "none"


def _features(library: Library, workdir: Workdir) -> list[str]:
    return [
        f"{store.recipe}: {_holding(store.folder, '*.h5', 'clip')}"
        + (" (train uses these)" if store.recipe in library.in_use else "")
        for store in FeatureStore.under(workdir.features)
    ]


def _failures(failures: dict[str, str], workdir: Workdir) -> list[str]:
    lines = [f"{path}: {cause}" for path, cause in failures.items()]
    more = (
        [f"and {len(lines) - _MOST_FAILURES} more, listed in {workdir.library}"] if len(lines) > _MOST_FAILURES else []
    )
    return lines[:_MOST_FAILURES] + more


def _run(run: Run, is_latest: bool, library: Library, digests: set[str]) -> str:
    try:
        history, record = run.history(), run.record()
        facts = [f"{len(history)} of {count(record.config.train.epochs, 'epoch')}"]
        if history:
            best = best_epoch(history)
            facts.append(f"CIDEr {best['val_cider']:.1f} at epoch {best['epoch']}")
        if record.labelled_by:
            facts.append(f"model-labelled by {some(record.labelled_by)}")
        if reason := outdated(run, library.in_use, digests):
            facts.append(f"stale: {reason}")
    except VidcapError as error:
        facts = [str(error)]
    return f"{run.name}{' (latest)' if is_latest else ''}: {', '.join(facts)}"
