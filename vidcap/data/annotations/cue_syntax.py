"""Find the cues in SRT, WebVTT, SBV and ASS text, and the words in each. Every pattern takes linear time.

Subtitle libraries take a damaged cue for words of the one before, or skip it. Here it is refused, by its line.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from html.entities import html5
from itertools import chain, pairwise

from vidcap.data.annotations.rows import BadAnnotations
from vidcap.data.annotations.source import numbered_lines
from vidcap.data.annotations.times import as_seconds
from vidcap.text.formats import JOINER, LIKE_TIMES
from vidcap.text.tokens import one_line

_TIME = r"(?:\d{1,4}:)?\d\d?:\d\d?(?:[.,]\d{1,9})?"
_ARROWED = re.compile(rf"({_TIME})\s*-->\s*({_TIME})(?:\s.*)?")
_SBV = re.compile(r"(\d\d?:\d\d:\d\d\.\d{1,4}) ?, ?(\d\d?:\d\d:\d\d\.\d{1,4})")
_OPENINGS = {
    "WebVTT": re.compile(r"\s*WEBVTT"),
    "ASS": re.compile(r"\s*(?:;.*\s*)*+\[(?:Script Info|V4\+? Styles|Events)\]", re.IGNORECASE),
    "SBV": re.compile(rf"\s*{_SBV.pattern}[ \t]*\n"),
    "SRT": re.compile(rf"\s*(?:\d+\s*\n{_TIME}\W+{_TIME}|{_TIME}\s*-->\s*{_TIME}\s*\n)"),
}
_EXAMPLES = {"SBV": "0:00:01.000,0:00:02.500", "WebVTT": "00:00:01.000 --> 00:00:02.500"}
# Where a cue may start, anything like times is a damaged cue. Among a cue's words, only what can be nothing else is.
_EXACT = r"\d\d?:\d\d(?::\d\d)?[.,:]\d{3}\b"
_SURELY_TIMES = re.compile(rf"(?:\d+\s+)?(?:{_EXACT}\W{{1,12}}{_EXACT}|{_TIME}\s*-->)")
_COMMENT = re.compile(r"(?:NOTE|STYLE|REGION)\b")
_HEADER = re.compile(r"WEBVTT(?:\s|$)")
_MPEG_TICKS = 90_000  # a second

_MARKUP = re.compile(
    r"""<rt>[^<]*  # a reading aid, which would say the word twice
      | <\ ?/?\ ?(?:[biusp]|em|strong|span|div|ruby|rt)(?:\.[^<>]*|\ [\w-]+=[^<>]*)?\ ?>
      | </?(?:[cv]|font|lang)(?:[\ .][^<>]*)?> | <[\d:.]+> | <!--[^<>]*-->
      | \{\\[^{}]*\} | \{/?[biu]\} | \{y:[biu]\}""",
    re.IGNORECASE | re.VERBOSE,
)
_CODE = re.compile(r"\b[C-H]:\\\S*|(?P<space>\\h)|(?P<break>\\[Nn]|(?i:</?br ?/?>|\[br\]))")  # the first is a path
_ENTITY = re.compile(r"&(?:#\d{1,7};|#[xX][\da-fA-F]{1,6};|(\w{2,31};))")
_OVERRIDE = re.compile(r"(?<!\\)\{([^{}]*)\}")
_ASS_FIELDS = "layer start end style name marginl marginr marginv effect text".split()


@dataclass(slots=True)
class Block:
    """A cue, and where it stands in the file."""

    line: int
    start: float
    end: float
    written: list[str] = field(default_factory=list)  # its lines, with their markup
    part: int = 0  # how many WebVTT headers come before it; a stream's joined segments have one each
    lines: list[str] = field(default_factory=list)  # as a viewer reads them


def format_of(text: str) -> str | None:
    return next((name for name, opening in _OPENINGS.items() if opening.match(text)), None)


def blocks_in(text: str, form: str) -> list[Block]:
    blocks = list(_events(text) if form == "ASS" else _blocks(text, form))
    return [replace(block, lines=plain_lines("\n".join(block.written), form)) for block in blocks]


def plain_lines(text: str, form: str) -> list[str]:
    """A cue's text as a viewer reads it."""
    text = _without_overrides(text) if form == "ASS" else _MARKUP.sub("", text)
    text = _CODE.sub(lambda found: " " if found["space"] else "\n" if found["break"] else found[0], text)
    for _ in range(1 if form == "WebVTT" else 2):  # downloaders escape what was escaped already
        text = _ENTITY.sub(lambda found: html5.get(found[1], found[0]) if found[1] else html.unescape(found[0]), text)
    return list(filter(None, map(one_line, text.replace(JOINER, "").split("\n"))))


def _blocks(text: str, form: str) -> Iterator[Block]:
    """Whatever looks like a cue's number or times must be that, lest it become words of the cue before."""
    timing, clock = _SBV if form == "SBV" else _ARROWED, _StreamClock()
    cue, last, in_comment, may_start = None, -1, False, True
    lines = ((number, line.lstrip("\ufeff")) for number, line in numbered_lines(text))  # joined files keep their marks
    for (number, line), (next_number, after) in pairwise(chain(lines, [(0, "")])):
        opens, touches = number > last + 1, next_number == number + 1
        if opens:  # but in double-spaced SRT, a cue's words come after a blank line too
            in_comment = bool(_COMMENT.match(line) and (form == "WebVTT" or not cue or cue.written))
        if found := timing.fullmatch(line):
            in_comment, (start, end) = False, _span(*found.groups())
            yield (cue := Block(number, start + clock.shift, end + clock.shift, part=clock.part))
        elif in_comment:
            cue = None
        elif _HEADER.match(line) and (opens or line == "WEBVTT"):
            cue, clock.part = None, clock.part + 1
        elif line.startswith("X-TIMESTAMP-MAP") and not cue:
            clock.set(line)
        elif (LIKE_TIMES if opens or may_start or not cue else _SURELY_TIMES).match(line):
            raise _damaged(number, form)
        elif timing.fullmatch(after) and _labels(line, opens, touches, form):
            pass
        elif cue and cue.written and opens and line.isdigit() and form != "SBV":
            raise _damaged(next_number if LIKE_TIMES.match(after) else number + 1, form)
        elif cue:
            cue.written.append(line)
        last, may_start = number, not found and (opens or line.isdigit())


def _labels(line: str, opens: bool, touches: bool, form: str) -> bool:
    """Whether the last line before a cue's times is that cue's number or name."""
    return form != "SBV" and (opens or touches if line.isdigit() else opens and touches)


def _damaged(line: int, form: str) -> BadAnnotations:
    example = _EXAMPLES.get(form, "00:00:01,000 --> 00:00:02,500")
    return BadAnnotations(f"line {line}: expected a cue's times, such as {example}.")


def _span(start: str, end: str) -> tuple[float, float]:
    """Exporters round 1.9996 s to 00:00:01,1000. It is a tenth only beside another time with four decimals."""
    decimals = [re.sub(r"^[\d:]+[.,]?", "", time) for time in (start, end)]
    carry = 0.9 * all(len(each) != 4 or each == "1000" for each in decimals)
    first, second = (
        as_seconds(time) + carry * (each == "1000") for time, each in zip((start, end), decimals, strict=True)
    )
    return round(first, 6), round(second, 6)


@dataclass
class _StreamClock:
    """Each segment of a stream says where its own times lie on the stream's clock. The first is taken as it stands."""

    part: int = 0
    shift: float = 0.0
    first: float | None = None

    def set(self, line: str) -> None:
        ticks, local = re.search(r"MPEGTS:(\d{1,12})", line), re.search(rf"LOCAL:({_TIME})", line)
        if ticks and local:
            offset = int(ticks[1]) / _MPEG_TICKS - as_seconds(local[1])
            self.first = offset if self.first is None else self.first
            self.shift = round(offset - self.first, 3)


def _events(text: str) -> Iterator[Block]:
    names = _ASS_FIELDS
    for number, line in numbered_lines(text):
        kind, _, rest = line.partition(":")
        if kind.lower() == "format" and "text" in rest.lower():
            names = [name.strip() for name in rest.lower().split(",")]
        elif kind.lower() == "dialogue":
            fields = dict(zip(names, map(str.strip, rest.split(",", len(names) - 1)), strict=False))
            times = [fields.get(name, "") for name in ("start", "end")]
            if "text" not in fields or not all(re.fullmatch(_TIME, time) for time in times):
                raise BadAnnotations(f"line {number}: expected {', '.join(names)}, with times such as 0:00:01.50.")
            yield Block(number, *_span(*times), [fields["text"]])


def _without_overrides(text: str) -> str:
    r"""In ASS, braces hold styling and comments, and what lies between \p1 and \p0 is a drawing."""
    pieces, drawing = _OVERRIDE.split(text), False
    kept = pieces[:1]
    for override, piece in zip(pieces[1::2], pieces[2::2], strict=True):
        for scale in re.findall(r"\\p(\d)", override):
            drawing = scale != "0"
        kept.append("" if drawing else piece)
    return re.sub(r"\\([{}])", r"\1", "".join(kept))
