"""Still-image work that needs no torch: image files, and the geometry of timm's evaluation transform."""

import io
import math
import struct
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont, ImageOps

from vidcap.configs import limits
from vidcap.configs.recipe import Preprocessing
from vidcap.errors import VideoError

_FORMATS = ["PNG", "JPEG", "BMP", "WEBP", "TIFF"]


class Header(NamedTuple):
    size: tuple[int, int]
    by_camera: bool
    taken: datetime | None


def to_png(rgb: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def to_jpeg(rgb: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, "JPEG", quality=80)
    return buffer.getvalue()


def from_png(content: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(content), formats=["PNG"]))


def read_header(path: Path) -> Header | None:
    """None if the image is unreadable. No pixels are decoded."""
    exif, taken = Image.Exif(), None
    try:
        with Image.open(path, formats=_FORMATS) as image:
            exif.load(image.info.get("exif", b""))  # getexif() would decode a PNG file
            when = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
    except (OSError, SyntaxError, ValueError, struct.error, Image.DecompressionBombError):
        return None
    with suppress(ValueError):
        taken = datetime.strptime(str(when or exif.get(ExifTags.Base.DateTime)), "%Y:%m:%d %H:%M:%S")
    return Header(image.size, bool(when or exif.get(ExifTags.Base.Make) or exif.get(ExifTags.Base.Model)), taken)


def read_image(path: Path) -> np.ndarray:
    """Upright, opaque, 8-bit RGB."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > limits.MEGAPIXELS.value * 1e6:
                raise VideoError(f"{path.name}, at {image.width}x{image.height}, is over {limits.MEGAPIXELS}.")
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # convert() would clip these levels, not scale them
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            elif upright.mode in ("I", "F"):
                raise VideoError(f"{path.name} has 32-bit levels of unknown range. Convert it to 8 bits.")
            if upright.has_transparency_data:
                rgba = np.asarray(upright.convert("RGBA"))
                return on_black(rgba[..., :3], rgba[..., 3])
            return np.asarray(upright.convert("RGB"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise VideoError(f"{path.name} is not a readable image ({error}).") from error


def hides_colour(path: Path) -> bool:
    """Whether an image has anything but black under its transparent parts."""
    with Image.open(path, formats=_FORMATS) as image:
        if not image.has_transparency_data:
            return False
        rgba = np.asarray(image.convert("RGBA"))
    return not np.array_equal(on_black(rgba[..., :3], rgba[..., 3]), rgba[..., :3])


def on_black(rgb: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """What a player shows of a picture with transparency. The colours under it are often stray ones."""
    if alpha.min() == 255:
        return rgb
    return ((rgb * alpha[..., None].astype(np.uint16) + 127) // 255).astype(np.uint8)


def fit(rgb: np.ndarray, how: Preprocessing) -> np.ndarray:
    """Resize and centre-crop to the backbone's input, pixel for pixel as timm does.

    Doing it in the decoding workers keeps it off the backbone's thread and keeps large frames out of the pipe.
    """
    height, width = how.size
    if how.crop_mode == "within":  # not timm's: the whole frame in its own shape, and never enlarged
        whole = Image.fromarray(rgb)
        whole.thumbnail((width, height), Image.Resampling[how.interpolation.upper()])
        return np.asarray(whole)
    size = _resized(rgb.shape[1], rgb.shape[0], how)
    image = Image.fromarray(rgb).resize(size, Image.Resampling[how.interpolation.upper()])
    fill = tuple(round(255 * level) for level in how.mean) if how.crop_mode == "border" else 0
    canvas = Image.new("RGB", (width, height), fill)
    canvas.paste(image, (_margin(image.width, width), _margin(image.height, height)))
    return np.asarray(canvas)


def _resized(width: int, height: int, how: Preprocessing) -> tuple[int, int]:
    to_height, to_width = (math.floor(side / how.crop_pct) for side in how.size)
    if how.crop_mode == "squash":
        return to_width, to_height
    if how.crop_mode == "center" and to_height == to_width:
        short = min(width, height)
        return int(to_width * width / short), int(to_height * height / short)
    ratio = (max if how.crop_mode == "border" else min)(height / to_height, width / to_width)
    return max(1, round(width / ratio)), max(1, round(height / ratio))


def _margin(length: int, wanted: int) -> int:
    """Where an edge lands on the canvas. Padding and cropping round differently in torchvision."""
    return (wanted - length) // 2 if length < wanted else -round((length - wanted) / 2)


def contact_sheet(pictures: Mapping[str, Path], columns: int = 4) -> bytes:
    """A JPEG file of small JPEG files, each over its name."""
    images = {name: Image.open(io.BytesIO(path.read_bytes()), formats=["JPEG"]) for name, path in pictures.items()}
    width, height = (max(image.size[side] for image in images.values()) for side in (0, 1))
    across, down = max(width, 400) + 12, height + 30
    sheet = Image.new("RGB", (across * min(columns, len(images)), down * math.ceil(len(images) / columns)), "#222")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for number, (name, image) in enumerate(images.items()):
        left, top = number % columns * across + 6, number // columns * down + 6
        sheet.paste(image, (left, top))
        pen.text((left, top + height + 3), name, "white", font)
    sheet.save(buffer := io.BytesIO(), "JPEG", quality=80)
    return buffer.getvalue()
