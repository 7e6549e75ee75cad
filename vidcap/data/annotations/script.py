"""A script for `render`: WebVTT or SRT cues, whose words are taken just as they are."""

import logging
from pathlib import Path

from vidcap.configs import limits
from vidcap.data.annotations.rows import BadAnnotations
from vidcap.data.annotations.source import read_text, signature
from vidcap.data.annotations.subtitles import plain_cues
from vidcap.data.annotations.times import as_seconds
from vidcap.text.subtitles import clock
from vidcap.text.tokens import one_line

log = logging.getLogger(__name__)
_SLACK = 1.0  # seconds; people round the last cue's end up


def read_script(path: Path, length: float) -> list[tuple[float, float, str]]:
    """Each cue's start, end and text, in order, for a video that lasts `length` seconds."""
    try:
        signature(path)
        text, notes = read_text(path, None)
        cues = [_checked(*cue, length) for cue in plain_cues(text)]
    except BadAnnotations as error:
        raise BadAnnotations(f"{path}: {error}".replace(", or pass `--encoding`", "")) from error
    except OSError as error:
        raise BadAnnotations(f"{path}: {error.strerror}.") from error
    if not (cues := [cue for cue in cues if cue[2]]):
        raise BadAnnotations(
            f"{path}: it holds no cues with words. A script is WebVTT or SRT, as from "
            "`vidcap caption VIDEO --segments shots -o FILE.vtt`."
        )
    for note in notes:
        log.warning("%s: %s.", path, note.replace("pass `--encoding`", "save it as UTF-8"))
    return sorted(cues, key=lambda cue: cue[0])


def _checked(line: int, opens: str, closes: str, text: str, length: float) -> tuple[float, float, str]:
    start, end = as_seconds(opens), as_seconds(closes)
    if end < start:
        raise BadAnnotations(f"line {line}: the cue ends at {clock(end)}, before it starts. Correct its times.")
    if start > length or end > length + _SLACK:
        raise BadAnnotations(
            f"line {line}: the cue runs to {clock(end)}, past the end of the video at {clock(length)}. "
            "Correct its times, or give this video's own script."
        )
    if len(text) > limits.CAPTION_CHARACTERS.value:
        raise BadAnnotations(f"line {line}: a cue of {len(text):,} characters is over {limits.CAPTION_CHARACTERS}.")
    return start, min(end, length), one_line(text)
