"""Subtitles: as captions for segments of the video that the file is named after, as a script, or as its dialogue."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from vidcap.configs import limits
from vidcap.data.annotations.cue_syntax import Block, blocks_in, format_of
from vidcap.data.annotations.rows import (
    BadAnnotations,
    NotCaptions,
    ReadOptions,
    Row,
    Sheet,
    as_captions,
    as_name,
    fits,
)
from vidcap.data.annotations.source import read_text, signature
from vidcap.data.names import has_video_extension, names_video
from vidcap.text.cues import Cue
from vidcap.text.formats import clock

log = logging.getLogger(__name__)
_TAGGED = re.compile(r"(.+?)\.((?:[a-z]{2,3}|[A-Z]{2}|[Ee]nglish)(?:[-_]\w+)*)(?:\.(?:forced|sdh|cc|default))?")
_SLACK = 1.0  # seconds; people round the last cue's end up
_GLANCE = 1.0  # seconds for which a cue that marks only a moment is shown


def read_subtitles(text: str, path: Path, options: ReadOptions) -> Sheet | None:
    if not (form := format_of(text) or ("SRT" if path.suffix.lower() in (".srt", ".vtt") else None)):
        return None
    name, language = path.stem, None
    tagged = _TAGGED.fullmatch(name)
    if tagged and not (names_video(path.parent / name) or name in options.videos or has_video_extension(name)):
        name, language = tagged.groups()  # clip.en.srt
        if options.language and not fits(language, options.language):
            note = f"left out, as it is not in {options.language} (`--language`)"
            return Sheet(path, "subtitles in another language", notes=[note], optional=True)
    cues = _read(text, form)
    if not cues and text.strip() and form == "SRT":
        raise NotCaptions("it holds no subtitle cues.")
    sheet = Sheet(path, form, relative=names_video(path.parent / name), optional=True, language=language)
    if unrolled := _unrolled(cues):
        cues = unrolled
        sheet.notes.append("its subtitles roll, so each line is read only where it first comes")

    def rows_in(cue: Block) -> list[Row]:
        return [Row(as_name(name), as_captions(" ".join(cue.lines)), None, cue.start, cue.end)]

    return sheet.fill(((cue.line, cue) for cue in cues), rows_in)


def read_script(path: Path, length: float) -> list[Cue]:
    """In order, with their words and lines as they are, for a video that lasts `length` seconds."""
    with _blocks_of(path) as blocks:
        cues = [_checked(block, length) for block in blocks if block.lines]
    if not cues:
        raise BadAnnotations(
            f"{path}: it holds no cues with words. A script is WebVTT, SRT, ASS or SBV, as from "
            "`vidcap caption VIDEO --segments shots -o FILE.vtt`."
        )
    return _in_order(cues)


def read_dialogue(path: Path) -> list[Cue]:
    """In order. A line of rolling subtitles is read only where it first comes."""
    with _blocks_of(path) as blocks:
        return _in_order([_checked(block, math.inf) for block in _unrolled(blocks) or blocks if block.lines])


@contextmanager
def _blocks_of(path: Path) -> Iterator[list[Block]]:
    """An error in the file, or in the block, names the file."""
    try:
        signature(path)
        text, notes = read_text(path, None)
        yield _read(text, format_of(text) or "SRT")
    except BadAnnotations as error:
        raise BadAnnotations(f"{path}: {error}".replace(", or pass `--encoding`", "")) from error
    except OSError as error:
        raise BadAnnotations(f"{path}: {error.strerror}.") from error
    for note in notes:
        log.warning("%s: %s.", path, note.replace("pass `--encoding`", "save it as UTF-8"))


def _in_order(cues: list[Cue]) -> list[Cue]:
    return sorted(dict.fromkeys(cues), key=lambda cue: cue.start)


def _read(text: str, form: str) -> list[Block]:
    """A cue that runs from one segment of a stream into the next is in both, and is read once."""
    cues: list[Block] = []
    latest: dict[tuple[str, ...], Block] = {}
    for block in blocks_in(text, form):
        same = latest.get(words := tuple(block.lines))
        if same and same.part < block.part and same.start <= block.start <= same.end:
            same.end, same.part = max(same.end, block.end), block.part
        else:
            latest[words] = block
            cues.append(block)
    return cues


def _checked(block: Block, length: float) -> Cue:
    line, start, end, text = block.line, block.start, block.end, "\n".join(block.lines)
    if end < start:
        raise BadAnnotations(f"line {line}: the cue ends at {clock(end)}, before it starts. Correct its times.")
    if start < 0:
        raise BadAnnotations(f"line {line}: the cue starts before the file's first segment. Join them in order.")
    if start >= length or end > length + _SLACK:
        raise BadAnnotations(
            f"line {line}: the cue runs to {clock(end)}, past the end of the video at {clock(length)}. "
            "Correct its times, or give this video's own script."
        )
    if len(text) > limits.CAPTION_CHARACTERS.value:
        raise BadAnnotations(f"line {line}: a cue of {len(text):,} characters is over {limits.CAPTION_CHARACTERS}.")
    return Cue(start, min(end if end > start else start + _GLANCE, length), text)


def _unrolled(cues: list[Block]) -> list[Block] | None:
    """Automatic captions scroll or grow: most cues start with the end of the one before. None if these do not."""
    fresh = [_new_words(before, lines) for before, lines in pairwise([[], *(cue.lines for cue in cues)])]
    # A model may well say the same of two segments in a row, but then nothing at all differs.
    rolling = sum(
        before.written != cue.written and new != " ".join(cue.lines)
        for (before, cue), new in zip(pairwise(cues), fresh[1:], strict=True)
    )
    if rolling < max(2, (len(cues) - 1) / 2):
        return None
    kept: list[Block] = []
    for cue, new in zip(cues, fresh, strict=True):
        if new:
            kept.append(replace(cue, lines=[new]))
        elif cue.lines and kept:
            kept[-1].end = cue.end
    return kept


def _new_words(before: list[str], lines: list[str]) -> str:
    text = " ".join(lines)
    carried = (" ".join(before[-last:]) for last in range(min(len(before), 4), 0, -1))  # a screen shows 4 lines
    return next((text[len(old) + 1 :] for old in carried if f"{text} ".startswith(f"{old} ")), text)
