"""What every reader produces, and the checks on a single value."""

import datetime
import math
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vidcap.configs import limits
from vidcap.data.splits import SPLITS, split_named
from vidcap.errors import VidcapError
from vidcap.text.formats import unguarded
from vidcap.text.tokens import one_line

# What spreadsheets and data frames write in place of an empty cell.
_BLANKS = re.compile(r"|n/?a|nan|null|none|-+|#(n/a|value!|ref!|name\?|div/0!|num!|null!)", re.IGNORECASE)
COCO_RESULTS = "COCO results"


class BadAnnotations(VidcapError):
    """A captions file cannot be read, or could be read in more than one way."""


@dataclass(frozen=True)
class ReadOptions:
    """Settle what a file leaves ambiguous."""

    video_column: str | None = None
    caption_column: str | None = None
    language: str | None = None
    encoding: str | None = None
    videos: frozenset[str] = frozenset()  # known file names less extension: clip.txt is a sidecar in any folder


@dataclass(frozen=True)
class Row:
    video: str  # a path or an id, with or without an extension
    captions: tuple[str, ...] = ()
    split: str | None = None
    start: float | None = None  # seconds, if only a part of the video is meant
    end: float | None = None
    category: str | None = None
    source: str | None = None  # the longer video or the film that the clip was cut from
    key: str | None = None  # COCO's image id, by which predictions refer to the clip


@dataclass
class Sheet:
    path: Path
    layout: str
    rows: list[Row]
    notes: list[str] = field(default_factory=list)  # what was left out or assumed
    aliases: dict[str, str] = field(default_factory=dict)  # vid1 -> its clip's real id
    relative: bool = False  # its names are paths from its own folder
    predictions: bool = False  # it looks like a model's output
    optional: bool = False  # it belongs to one video, and may be empty
    labelled_by: tuple[str, ...] = ()  # the models that wrote some of its captions


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str | float) and bool(_BLANKS.fullmatch(str(value).strip())))


def as_name(value: Any, where: str) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise BadAnnotations(
            f"{where}: {'no video is named' if is_blank(value) else f'{value!r:.40} is not a video name'}."
        )
    name = unicodedata.normalize("NFC", unguarded(str(value).strip())).replace("\\", "/")
    if re.search(r"[\x00\n]", name) or name in ("#NAME?", "#VALUE!", "#REF!", "#N/A"):
        raise BadAnnotations(
            f"{where}: {name!r:.60} is not a video name. Has a spreadsheet or a stray quote changed it?"
        )
    return name.removeprefix("./")


def as_captions(value: Any, where: str) -> tuple[str, ...]:
    """A sentence, a list of sentences, or a list of objects that each have a `caption`."""
    captions, longest = [], limits.CAPTION_CHARACTERS.value
    for item in value if isinstance(value, list) else [value]:
        text = item.get("caption", item) if isinstance(item, dict) else item
        if is_blank(text):
            continue
        if not isinstance(text, str):
            raise BadAnnotations(f"{where}: a caption must be text, not {text!r:.40}.")
        if len(text) > longest:
            raise BadAnnotations(f"{where}: a caption of {len(text):,} characters is over {limits.CAPTION_CHARACTERS}.")
        captions.append(one_line(unguarded(text)))
    return tuple(filter(None, captions))


def as_split(value: Any, where: str) -> str | None:
    if is_blank(value):
        return None
    split = split_named(str(value).strip().rstrip("."))
    if split is None:
        raise BadAnnotations(f"{where}: '{value}' is not a split. Use {', '.join(SPLITS)}, or leave it empty.")
    return split


def as_span(start: Any, end: Any, where: str) -> tuple[float, float] | tuple[None, None]:
    if is_blank(start) and is_blank(end):
        return None, None
    first, last = _seconds(start, where), _seconds(end, where)
    if last < first:
        raise BadAnnotations(f"{where}: the segment ends at {last:g} s, before its start at {first:g} s.")
    return first, last


def _seconds(value: Any, where: str) -> float:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf:
        return float(value)
    text = unicodedata.normalize("NFKC", str(value)).strip()
    found = re.fullmatch(
        r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?(?:[eE][-+]?\d\d?)?|\.\d+) ?(?:s|secs?|seconds)?", text
    )
    if not found or re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):  # 1,500 is either 1.5 or 1500
        raise BadAnnotations(f"{where}: cannot read the time {value!r:.40}. Write seconds, as in 75.5, or 1:15.5.")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in found.groups())
    return round(3600 * hours + 60 * minutes + seconds, 6)
