"""A folder of numbered images, read as a clip whose images are its samples."""

import re
from collections.abc import Iterable
from pathlib import Path

from vidcap.configs.recipe import Sampling
from vidcap.errors import VideoError
from vidcap.media.images import read_image
from vidcap.media.sampling import Frame, Sampled, thinned

_NUMBERED = re.compile(r"([^.].*?|)(\d+)\.(?:png|jpe?g|bmp|webp|tiff?)", re.IGNORECASE)


def numbered_images(files: Iterable[Path]) -> list[Path]:
    """One folder's images in numeric order (2 before 10), if there are several and they form a single series."""
    found = {file: match for file in files if file.name[0] != "." and (match := _NUMBERED.fullmatch(file.name))}
    series = {match[1] for match in found.values()}
    numbers = {int(match[2]) for match in found.values()}
    if len(series) != 1 or len(numbers) != len(found) or len(found) < 2:
        return []
    return sorted(found, key=lambda file: int(found[file][2]))


def read(folder: Path, sampling: Sampling) -> Sampled:
    images = numbered_images(folder.iterdir())
    if not images:
        raise VideoError("this folder holds no series of numbered images.")
    frames = (Frame(n / sampling.fps, read_image(images[n])) for n in thinned(len(images), sampling.max_frames))
    return Sampled("images", frames, len(images) / sampling.fps)
