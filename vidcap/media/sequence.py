"""A folder of numbered images, read as a clip whose images are its samples."""

import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from vidcap.configs.recipe import Sampling
from vidcap.errors import VideoError
from vidcap.media.images import Header, read_header, read_image
from vidcap.media.sampling import Frame, Sampled, thin

_NUMBERED = re.compile(r"(.*?)(\d+)\.(?:png|jpe?g|bmp|webp|tiff?)", re.IGNORECASE)
# Photos that were shared have often lost their EXIF data, and kept these names.
_PHOTO_NAME = re.compile(
    r"(IMG_\d{4}|_?DSC[\dA-Z_]?\d{4}|P\d{7}|(DJI_|GOPR|PICT|CIMG|IMGP|SAM_)\d{4})\.(?i:jpe?g)"
    r"|(IMG|PXL)[-_]\d{8}[-_].*|(?i:photo|screen ?shot|thumb|thumbnail|poster|fanart)[\W\d_].*"
)
_ALBUM_NAME = re.compile(r"(photo|album|screenshot|thumb|thumbnail|poster|cover)s?", re.IGNORECASE)
_LOOKED_AT = 5  # images a folder: a data set may have 100,000 folders
_SLOWEST_LAPSE = 60  # seconds between photos


def numbered_images(files: Iterable[Path]) -> list[Path]:
    """One folder's images in numeric order (2 before 10), if there are several and they form a single series."""
    found = {file: match for file in files if file.name[0] != "." and (match := _NUMBERED.fullmatch(file.name))}
    series = {match[1] for match in found.values()}
    numbers = {int(match[2]) for match in found.values()}
    if len(series) != 1 or len(numbers) != len(found) or len(found) < 2:
        return []
    return sorted(found, key=lambda file: int(found[file][2]))


def is_clip(images: list[Path]) -> bool:
    """Whether numbered images are one video's frames, or a time-lapse, and not an album."""
    if not images or "frame" in images[0].name.lower():
        return bool(images)
    # An unreadable image is no evidence. It is reported when the clip is read.
    headers = [header for image in images[:_LOOKED_AT] if image.is_file() and (header := read_header(image))]
    if len({header.size for header in headers}) > 1:
        return False
    named = _PHOTO_NAME.fullmatch(images[0].name) or _ALBUM_NAME.fullmatch(images[0].absolute().parent.name)
    return not (named or any(header.by_camera for header in headers)) or _is_time_lapse(headers)


def _is_time_lapse(headers: list[Header]) -> bool:
    times = [header.taken for header in headers if header.taken]
    gaps = [(later - earlier).total_seconds() for earlier, later in pairwise(times)]
    # EXIF counts whole seconds, so even gaps can differ by one.
    return len(gaps) == _LOOKED_AT - 1 and 0 < max(gaps) <= min(min(gaps) + 1, _SLOWEST_LAPSE)


def read(folder: Path, sampling: Sampling) -> Sampled:
    images = numbered_images(folder.iterdir())
    if not images:
        raise VideoError("this folder holds no series of numbered images.")
    frames = (Frame(n / sampling.fps, read_image(images[n])) for n in thin(len(images), sampling.max_frames).tolist())
    return Sampled("images", frames, len(images) / sampling.fps)
