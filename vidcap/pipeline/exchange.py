"""Import features made elsewhere, and export ours as one file."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vidcap.configs.recipe import Recipe, Sampling
from vidcap.data import foreign
from vidcap.data.examples import FeatureReader
from vidcap.data.names import clip_id
from vidcap.data.store import FORMAT, FeatureStore
from vidcap.errors import VidcapError, some
from vidcap.files import bytes_digest, dump_record
from vidcap.pipeline.decoding import announce
from vidcap.pipeline.discovery import walk
from vidcap.pipeline.library import read_library, updating
from vidcap.pipeline.report import Report
from vidcap.pipeline.stock import extracted_clips, latest_stores
from vidcap.pipeline.workdir import Workdir


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() in foreign.EXTENSIONS


def feature_files(path: Path, workdir: Workdir) -> dict[Path, str]:
    """The feature files at or below `path`, each with the id that it gives a lone clip."""
    root, files = (path, walk(path, workdir.root, {})) if path.is_dir() else (path.parent, iter([path]))
    return {file: clip_id(file.relative_to(root).with_suffix("").as_posix()) for file in files if is_feature_file(file)}


def read_foreign(
    paths: list[Path], key: str | None, width: int | None, workdir: Workdir, failed: dict[Path, str]
) -> Iterator[tuple[str, Path, np.ndarray]]:
    """Each clip's id, file and features, all of one width (the first's, unless given). The rest go into `failed`."""
    seen: set[str] = set()
    for path in paths:
        if not (files := feature_files(path, workdir)):
            failed[path] = f"no {', '.join(foreign.EXTENSIONS)} file is there."
        for file, lone_name in files.items():
            try:
                for name, vectors in foreign.read_arrays(file, lone_name, key):
                    place = file if name == lone_name else Path(f"{file}:{name}")
                    if isinstance(vectors, foreign.BadFeatures):
                        failed[place] = str(vectors)
                    elif vectors.shape[1] != (width := width or vectors.shape[1]):
                        failed[place] = (
                            f"its features are {vectors.shape[1]} wide, not {width}. The shape must be (frames, width)."
                        )
                    elif name in seen:
                        failed[place] = f"another file has given features for '{name}' already."
                    else:
                        seen.add(name)
                        yield name, file, vectors
            except foreign.BadFeatures as error:
                failed[file] = str(error)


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
        with updating(workdir) as library:
            library.imports.setdefault(store.key, {}).update(digests)
            library.use(store.recipe)
    announce(report.failed)
    return report


def export_features(path: Path, workdir: Workdir) -> int:
    """Write the features that `train` would use. Returns the number of clips."""
    library = read_library(workdir)
    stores = latest_stores(library, workdir)
    clips = extracted_clips(library, stores)
    if twice := [name for name, uses in Counter(clip.id for clip in clips).items() if uses > 1]:
        raise VidcapError(f"{path}: several videos have the id {some(twice)}. Extract their common parent folder.")
    arrays = ((clip.id, FeatureReader(stores).read(clip).vectors) for clip in clips)
    foreign.write_arrays(path, arrays, "\n".join(dump_record(store.recipe, FORMAT) for store in stores))
    return len(clips)
