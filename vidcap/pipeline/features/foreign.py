"""Find and read files of features that were made elsewhere."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vidcap.data import foreign
from vidcap.data.names import clip_id
from vidcap.workspace.discovery import walk
from vidcap.workspace.workdir import Workdir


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
