"""Find and free cache entries that nothing refers to. Only files with the names that vidcap gives are touched."""

import re
import time
from contextlib import suppress
from pathlib import Path

from vidcap.data.store import FeatureStore
from vidcap.errors import VidcapError
from vidcap.files import writing
from vidcap.pipeline.captioning.vlm import PREFIX
from vidcap.pipeline.checkpoint import read_checkpoint
from vidcap.workspace.catalogue import read_library, stamp_of
from vidcap.workspace.feedback import corrections
from vidcap.workspace.runs import all_runs
from vidcap.workspace.workdir import Workdir

_ABANDONED_AFTER = 3600  # seconds; a younger temporary file may belong to a running command


def find_stale(workdir: Workdir) -> dict[str, list[Path]]:
    """Files by the reason why they can go.

    Features that a run was trained or tested on stay, as do corrected clips' and imported ones: they may be
    impossible to make again.
    """
    if not workdir.library.exists():
        return {}
    library, runs = read_library(workdir), all_runs(workdir)
    if not library.digests and not library.imports:
        raise VidcapError(
            f"{workdir.library}: it lists no videos, so every entry would look stale. Run `vidcap extract` first."
        )
    live = set()
    for path in map(Path, list(library.digests)):
        with suppress(OSError):
            live.add(library.digest_of(path) if stamp_of(path) else "")
    needed = live | {example.digest for run in runs for example in run.examples()}
    needed |= {digest for digest, _, _ in corrections(workdir)}
    checkpoints = {read_checkpoint(run.best).digest for run in runs if run.best.exists()}
    stores = [store for store in FeatureStore.under(workdir.features) if not store.recipe.imported]
    parts = [path for path in _ours(workdir.root, r"\.[0-9a-f]{32}\.part") if not path.is_relative_to(workdir.demo)]

    def orphaned(path: Path) -> bool:
        return (model := path.parent.parent.name) not in checkpoints and not model.startswith(PREFIX)

    found = {
        "features of videos that changed or are gone": [
            path for store in stores for path in _ours(store.folder, r"[0-9a-f]{32}\.h5") if path.stem not in needed
        ],
        "frames of videos that changed or are gone": [
            path
            for folder in (workdir.frames, workdir.stills)
            for path in _ours(folder, r"[0-9a-f]{32}\.zip")
            if path.stem not in live
        ],
        "cached captions of checkpoints that are no run's best": [
            *filter(orphaned, _ours(workdir.captions, r"[0-9a-f]{16}\.json")),
            *filter(orphaned, _ours(workdir.index, r"[0-9a-f]{32}\.safetensors")),
        ],
        "leftovers of interrupted writes": [
            path for path in parts if time.time() - path.stat().st_mtime > _ABANDONED_AFTER
        ],
    }
    return {reason: paths for reason, paths in found.items() if paths}


def _ours(folder: Path, name: str) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if re.fullmatch(name, path.name) and path.is_file())


def remove(paths: list[Path]) -> None:
    for path in paths:
        with writing(path):
            path.unlink(missing_ok=True)
