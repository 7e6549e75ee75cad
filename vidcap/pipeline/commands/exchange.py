"""Import features made elsewhere, and export ours as one file."""

from collections import Counter
from pathlib import Path

import numpy as np

from vidcap.configs.recipe import Recipe, Sampling
from vidcap.data import foreign
from vidcap.data.examples import FeatureReader
from vidcap.data.store import FORMAT, FeatureStore
from vidcap.errors import VidcapError, some
from vidcap.files import bytes_digest, dump_record
from vidcap.pipeline.decoding import announce
from vidcap.pipeline.features.foreign import read_foreign
from vidcap.pipeline.report import Report
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.inventory import usable_inventory
from vidcap.workspace.workdir import Workdir


def import_features(
    paths: list[Path], name: str | None, key: str | None, fps: float | None, workdir: Workdir
) -> Report:
    """Store them under a recipe marked unknown, and make them what `train` uses. Imports under one name add up."""
    report, digests, store = Report([], [], {}), {}, None
    step = np.nan if fps is None else 1 / Sampling(fps).fps
    for clip, _, vectors in read_foreign(paths, key, None, workdir, report.failed):
        store = store or FeatureStore(workdir.features, Recipe.unknown(name or "features", vectors.shape[1]))
        times = np.arange(len(vectors)) * step
        digests[clip] = bytes_digest(vectors.tobytes() + times.tobytes())
        if store.is_sound(digests[clip]):
            report.cached.append(clip)
            continue
        writer = store.writer(digests[clip])
        try:
            writer.append(vectors, times.tolist())
            writer.commit("imported")
        finally:
            writer.abandon()
        report.done.append(clip)
    if store:
        catalogue = Catalogue(workdir)
        catalogue.add_imports(store.key, digests)
        catalogue.use(store.recipe)
    announce(report.failed)
    return report


def export_features(path: Path, workdir: Workdir) -> int:
    """Write the features that `train` would use. Returns the number of clips."""
    inventory = usable_inventory(workdir)
    stores, clips = inventory.stores, inventory.ready
    if twice := [name for name, uses in Counter(clip.id for clip in clips).items() if uses > 1]:
        raise VidcapError(f"{path}: several videos have the id {some(twice)}. Extract their common parent folder.")
    arrays = ((clip.id, FeatureReader(stores).read(clip).vectors) for clip in clips)
    foreign.write_arrays(path, arrays, "\n".join(dump_record(store.recipe, FORMAT) for store in stores))
    return len(clips)
