"""Work out which column of a table, or key of a JSON object, holds what."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from vidcap.data.annotations.rows import BadAnnotations, ReadOptions
from vidcap.errors import suggest

# Best first: a file name beats an id, which may be a mere row number.
VIDEO_NAMES = tuple(
    """
    videopath videofile videofilename filename filepath file path video videos videoname clipfile clippath clip
    clipname videoid clipid vid imageid name id
    """.split()
)
_CAPTION = re.compile(r"(?:video|clip)?captions?(?:text)?\d*")
_CAPTION_LIKE = re.compile(r"(?:video|clip)?(?:description|sentence|text|desc|summary|annotation|reference)s?\d*")
_OTHERS = {
    "split": ("split", "subset", "set", "partition", "datasplit"),
    "start": ("start", "starttime", "starts", "startsec", "startseconds", "begin"),
    "end": ("end", "endtime", "ends", "endsec", "endseconds", "stop"),
    "category": ("category",),
    "language": ("language", "lang"),
    "source": ("url",),
    "model": ("modellabelledby",),
}
_VATEX = {"encap": ("en", "english"), "chcap": ("zh", "ch", "cn", "chinese")}


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """'File Name ' and 'file_name' are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Columns:
    """Plain names. A JSON Lines file may use `caption` on one line and `captions` on the next."""

    videos: tuple[str, ...]
    captions: tuple[str, ...]
    others: dict[str, str]  # by role: split, start, end, category, language, source, model


def is_header(cells: Sequence[str], options: ReadOptions) -> bool:
    names = [plain(cell) for cell in cells if plain(cell)]
    videos = [plain(options.video_column)] if options.video_column else VIDEO_NAMES
    return len(names) > 1 and any(name in videos for name in names)


def names_captions(cells: Sequence[str], options: ReadOptions) -> bool:
    wanted = options.caption_column and plain(options.caption_column)
    return any(
        name == wanted or _CAPTION.fullmatch(name) or _CAPTION_LIKE.fullmatch(name) for name in map(plain, cells)
    )


def choose_columns(names: Sequence[str], options: ReadOptions) -> Columns:
    videos = _named(options.video_column, names) or tuple(name for name in VIDEO_NAMES if name in names)
    if not videos:
        raise BadAnnotations(
            f"none of its columns ({', '.join(names)}) names the video. Pick one with `--video-column`."
        )
    others = {role: name for role, known in _OTHERS.items() for name in reversed(known) if name in names}
    if ("start" in others) != ("end" in others):
        raise BadAnnotations("it has a column for only one of a segment's start and end. Give both, or rename it.")
    if others.get("start") == "starttime" and {"url", "category"} <= set(names):
        del others["start"], others["end"]  # MSR-VTT's times refer to the YouTube source: its clips are cut already
    spare = [name for name in names if name not in videos and name not in others.values()]
    return Columns(videos, _named(options.caption_column, names) or _caption_columns(spare, others, options), others)


def _named(wanted: str | None, names: Sequence[str]) -> tuple[str, ...]:
    if wanted and plain(wanted) not in names:
        raise BadAnnotations(f"it has no column '{wanted}'. {suggest(plain(wanted), names)}")
    return (plain(wanted),) if wanted else ()


def _caption_columns(spare: list[str], others: dict[str, str], options: ReadOptions) -> tuple[str, ...]:
    if vatex := [name for name in _VATEX if name in spare]:
        chosen = [name for name in vatex if (options.language or "en").lower() in _VATEX[name]]
        if options.language and not chosen:
            raise BadAnnotations(f"it has no captions in '{options.language}'. VATEX has en and zh.")
        return tuple(chosen or vatex)
    if captions := tuple(filter(_CAPTION.fullmatch, spare)):
        return captions
    candidates = list(filter(_CAPTION_LIKE.fullmatch, spare)) or spare
    if len({name.rstrip("0123456789s") for name in candidates}) == 1 or (not candidates and "split" in others):
        return tuple(candidates)
    if not candidates:
        raise BadAnnotations(
            "it has no column of captions. If one of its columns is that, pick it with `--caption-column`."
        )
    raise BadAnnotations(f"the captions could be in any of: {', '.join(candidates)}. Pick one with `--caption-column`.")
