"""Write captions as text, JSON Lines, CSV, COCO results or subtitles, so that their words are shown, not obeyed."""

import csv
import html
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from vidcap.text.cues import Cue, shown_times
from vidcap.text.tokens import one_line

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
JOINER = "\u2060"  # has no width
_WIDE = str.maketrans("<{}", "\uff1c\uff5b\uff5d")
_STAMP = r"\d\d?(?:[:;.,] ?\d{1,3}){2,3}\b"
# What a reader may take for the times of a cue, or of a damaged one.
LIKE_TIMES = re.compile(rf"\d[\d:.,]*\s*-+>|(?:\d+\s+|\W*){_STAMP}\D{{1,12}}{_STAMP}|\d\d:\d\d:\d\d,\d{{3}}\W*$")


@dataclass(frozen=True)
class Caption:
    id: str
    path: str
    caption: str
    start: float | None = None  # seconds, if it describes a segment
    end: float | None = None
    corrected: bool = False  # the words are a person's
    read_out: bool = False  # they are text on screen, to be spoken as it stands

    @property
    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None and not isinstance(value, bool)}


def as_row(cue: Cue, name: str, path: str) -> Caption:
    start, end = shown_times(cue.span)
    return Caption(name, path, cue.caption, start, end, cue.corrected)


def author(rows: Iterable[Caption], model: str) -> str:
    """The model, unless all of these words are a person's."""
    return "" if all(row.corrected for row in rows) else model


def json_line(value: Any) -> str:
    """Readable in any script, yet one line to every reader, and valid UTF-8 whatever a file was named."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def csv_text(rows: Iterable[Sequence[str | float | None]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay numbers."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row] for row in rows
    )
    return buffer.getvalue()


def unguarded(cell: str) -> str:
    """A cell as it was before `csv_text` guarded it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def span_suffix(start: float | None, end: float | None) -> str:
    """What a segment adds to its video's id."""
    return "" if start is None or end is None else f"@{start:.10g}-{end:.10g}"


def vtt_cue(start: float, end: float, text: str) -> str:
    """A backslash is escaped too where a reader could take it for one of ASS's codes."""
    escaped = re.sub(r"\\(?=[Nnh])|(?<=\{)\\", "&#92;", html.escape(text, quote=False))
    return f"{clock(start)} --> {clock(end)}\n{_in_lines(escaped, one_line)}\n\n"


def _srt_cue(number: int, start: float, end: float, text: str) -> str:
    return f"{number}\n{clock(start, ',')} --> {clock(end, ',')}\n{_in_lines(text, inert)}\n\n"


def _in_lines(text: str, clean: Callable[[str], str]) -> str:
    """A blank line would end the cue, and one that looks like times or a header would start another."""
    lines = filter(None, map(clean, text.split("\n")))
    return "\n".join(
        re.sub(r"\d|^W", rf"\g<0>{JOINER}", line, count=1) if line == "WEBVTT" or LIKE_TIMES.match(line) else line
        for line in lines
    )


def inert(text: str) -> str:
    """SRT has no escapes. Players hide what follows `<` or `{`, so those are widened; other markup is broken up."""
    return re.sub(r"[\\&]|--(?=>)", rf"\g<0>{JOINER}", one_line(text)).translate(_WIDE)


def clock(seconds: float, point: str = ".") -> str:
    whole, thousandths = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"


def _text(rows: Iterable[Caption]) -> Iterator[str]:
    for row in rows:
        times = () if row.start is None or row.end is None else (clock(row.start), clock(row.end))
        yield "\t".join(map(one_line, filter(None, (row.id, *times, row.caption)))) + "\n"


def _csv(rows: Iterable[Caption]) -> Iterator[str]:
    for number, row in enumerate(rows):
        yield csv_text([*([] if number else [list(row.fields)]), list(row.fields.values())])


def _coco(rows: Iterable[Caption]) -> Iterator[str]:
    if results := [{"image_id": row.id + span_suffix(row.start, row.end), "caption": row.caption} for row in rows]:
        yield json_line(results)


def _vtt(rows: Iterable[Caption]) -> Iterator[str]:
    for number, row in enumerate(rows):
        yield ("" if number else "WEBVTT\n\n") + vtt_cue(row.start or 0, row.end or 0, row.caption)


def _srt(rows: Iterable[Caption]) -> Iterator[str]:
    for number, row in enumerate(rows, 1):
        yield _srt_cue(number, row.start or 0, row.end or 0, row.caption)


# Each yields its text piece by piece, as the rows come, and nothing if there are none.
FORMATS: dict[str, Callable[[Iterable[Caption]], Iterator[str]]] = {
    "text": _text,
    "jsonl": lambda rows: (json_line(row.fields) for row in rows),
    "csv": _csv,
    "coco": _coco,
    "srt": _srt,
    "vtt": _vtt,
}
