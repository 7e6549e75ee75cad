"""Read segment times, and find the columns that hold them."""

import datetime
import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

from vidcap.data.annotations.rows import BadAnnotations, is_blank, unpacked

Span = tuple[float, float] | tuple[None, None]
Sample = Mapping[str, Sequence[Any]]  # the first cells of each column, by its plain name

_TIME = re.compile(r"(-?)(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?(?:[eE][-+]?\d\d?)?|\.\d+) ?(?:s|secs?|seconds)?")
_BETWEEN = re.compile(r"(?<=[\ds]) ?(?:-+>?|[\u2013\u2014\u2192~]|to|, ) ?(?=\d)")

_PART = "(?:clip|segment|seg|event|shot|scene|video|action|caption|moment|trim|mark|cut)?"
_CLOCK = "(?:time|timestamp|timecode|tc|ts|t|point|at)?"
_UNIT = "(?:in)?(?:(?P<ms>ms|msecs?|millis|milliseconds)|(?P<min>mins?|minutes)|s|secs?|seconds|h*mmss+)?"
_START = re.compile(f"{_PART}{_CLOCK}(?:starts?|begin|onset|in|from|t0){_CLOCK}{_UNIT}")
_END = re.compile(f"{_PART}{_CLOCK}(?:ends?|stop|finish|offset|out|to|till|until|t1){_CLOCK}{_UNIT}")
_SURE = re.compile("(?:start|end)(?:time|s|sec|seconds)?|begin|stop")  # times, whatever their cells hold
_SPAN = re.compile(f"{_PART}(?:time|timestamp|timecode|segment|(?:time)?(?:span|range|interval))s?{_UNIT}")

# Headings that speak of a place in a video, though not in a way that can be read.
_EDGE = re.compile("(?!.*(?:date|year|day)).*(?:start|begin|onset).*|(?:in|from|first)frame|frame(?:in|from)")
_POINT = re.compile(f"{_PART}(?:time|timestamp|timecode|tc|t|at|offset|position|frame(?:no|number|idx|index)?|){_UNIT}")
_STRETCH = re.compile("time|window|segment|span|moment|interval|frame")
_OTHER_NUMBERS = re.compile(
    "(?:id|idx|index|score|rating|count|votes|duration|length|time|width|height)\\d*$|^(?:num|no$)"
)


def as_seconds(value: Any) -> float:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if type(value) in (int, float) and abs(value) < 1e300:
        return float(value)
    return _parse_time(str(value))


@lru_cache(maxsize=4096)
def _parse_time(value: str) -> float:
    if value.replace(".", "", 1).isdecimal() and len(value) < 20:
        return round(float(value), 6)
    found = _TIME.fullmatch(text := unicodedata.normalize("NFKC", value).strip())
    if found and not re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):  # 1,500 is either 1.5 or 1500
        hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in found.groups()[1:])
        if math.isfinite(total := round(3600 * hours + 60 * minutes + seconds, 6)):
            return -total if found[1] else total
    raise BadAnnotations(f"cannot read the time {value!r:.40}. Write seconds, as in 75.5, or 1:15.5.")


def as_span(start: Any, end: Any) -> Span:
    return (None, None) if is_blank(start) and is_blank(end) else (as_seconds(start), as_seconds(end))


def as_spans(cell: Any) -> list[Span]:
    """`0:05-0:10`, [5, 10], or a list of such pairs."""
    if is_blank(cell := unpacked(cell)):
        return [(None, None)]
    if isinstance(cell, str):
        cell = _BETWEEN.split(cell.strip("[]() "))
    pairs = cell if isinstance(cell, list) and all(isinstance(pair, list | tuple) for pair in cell) else [cell]
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise BadAnnotations(f"a segment must be [start, end], not {cell!r:.40}.")
    return [as_span(*pair) for pair in pairs]


@dataclass(frozen=True)
class Timing:
    columns: tuple[str, ...]  # a start and an end, or one column that holds both
    units: tuple[float, float] = (1, 1)  # in seconds

    def spans(self, fields: dict[str, Any]) -> list[Span]:
        if len(self.columns) == 2:
            spans = [as_span(fields.get(self.columns[0]), fields.get(self.columns[1]))]
        else:
            spans = as_spans(fields.get(self.columns[0]))
        return spans if self.units == (1, 1) else [self._scaled(*span) for span in spans]

    def _scaled(self, start: float | None, end: float | None) -> Span:
        if start is None or end is None:
            return None, None
        return round(start * self.units[0], 6), round(end * self.units[1], 6)


def find_timing(sample: Sample) -> Timing | None:
    start, end = _column(_START, as_seconds, sample), _column(_END, as_seconds, sample)
    if start and end:
        _check_clock_cells([*sample[start.string], *sample[end.string]])
        return Timing((start.string, end.string), (_unit(start, sample), _unit(end, sample)))
    if any(map(_SURE.fullmatch, sample)):
        raise BadAnnotations("it has a column for only one of a segment's start and end. Give both, or rename it.")
    both = _column(_SPAN, _as_rising, sample)
    return both and Timing((both.string,), (_unit(both, sample),) * 2)


def _column(heading: re.Pattern[str], read: Callable[[Any], object], sample: Sample) -> re.Match[str] | None:
    """`from` and `to` may as well hold places or dates, so the cells must agree."""
    for name in sorted(sample, key=lambda name: not _SURE.fullmatch(name)):
        found = heading.fullmatch(name)
        if found and (_SURE.fullmatch(name) or any(_read(read, cell) is not None for cell in sample[name])):
            return found
    return None


def _unit(heading: re.Match[str], sample: Sample) -> float:
    if any(":" in str(cell) for cell in sample[heading.string]):
        return 1  # 1:15 is the same under any heading
    return 0.001 if heading["ms"] else 60 if heading["min"] else 1


def _read(read: Callable[[Any], Any], cell: Any) -> Any:
    try:
        return None if is_blank(cell) else read(cell)
    except BadAnnotations:
        return None


def _check_clock_cells(cells: list[Any]) -> None:
    """Some spreadsheets turn 1:15 into 01:15:00, after which nothing shows that minutes were meant."""
    clocks = [cell for cell in cells if isinstance(cell, datetime.time | datetime.timedelta)]
    seconds = [_read(as_seconds, cell) or 0 for cell in clocks]
    if any(seconds) and not any(each % 60 for each in seconds):
        raise BadAnnotations(
            f"its times, such as {datetime.timedelta(seconds=max(seconds))}, are all whole minutes, so a spreadsheet "
            "may have taken minutes and seconds for hours and minutes. Write them in seconds."
        )


def check_unused(unused: Sample, videos: Sequence[Any]) -> None:
    """Refuse columns that seem to place captions in their videos: without them, each would get all the frames."""
    columns = dict(unused)
    for name, cells in unused.items():  # {"meta": {"start": 5}}
        objects = [cell if isinstance(cell, dict) else {} for cell in cells]
        columns |= {f"{name}.{key}": [each.get(key) for each in objects] for key in objects[0]}
    points = {name: [_read(_as_point, cell) for cell in cells] for name, cells in columns.items()}
    names = [str(video) for video in videos]

    def varies(name: str) -> bool:
        return len(set(zip(names, map(str, columns[name]), strict=True))) > len(set(names))

    def has_clocks(name: str) -> bool:
        return any(":" in str(cell) for cell in columns[name])

    def is_place(name: str) -> bool:
        last = name.rpartition(".")[2].lower()
        if any(point is not None for point in points[name]):
            timelike = _POINT.fullmatch(last) or (has_clocks(name) and not _OTHER_NUMBERS.search(last))
            return bool(any(edge.fullmatch(last) for edge in (_EDGE, _START, _END)) or (timelike and varies(name)))
        spans = [_read(_as_rising, cell) for cell in columns[name] if not is_blank(cell)]
        rising = 2 * sum(map(bool, spans)) > len(spans)
        return rising and bool(_STRETCH.search(last) or has_clocks(name) or varies(name))

    def is_pair(first: str, second: str) -> bool:
        spans = [span for span in zip(points[first], points[second], strict=True) if None not in span]
        rising = bool(spans) and sum(start < end for start, end in spans) > 0.9 * len(spans)
        named = any(map(_OTHER_NUMBERS.search, (first, second)))
        if not rising or named:
            return False
        ordered = sorted(row for row in zip(names, points[first], points[second], strict=True) if None not in row)
        in_turn = any(one[0] == other[0] and one[2] <= other[1] for one, other in pairwise(ordered))
        return in_turn or (has_clocks(first) and has_clocks(second))

    pairs = ["' and '".join(pair) for pair in pairwise(columns) if is_pair(*pair)]
    if found := pairs or list(filter(is_place, columns)):
        raise BadAnnotations(
            f"'{found[0]}' may say which part of its video a caption describes. If so, give the times "
            "in seconds, in columns headed start and end. If not, remove it."
        )


def _as_rising(cell: Any) -> list[Span] | None:
    """So that 2024-05 is no segment."""
    return [span for span in as_spans(cell) if span[0] is not None and span[0] <= span[1] < 1e8] or None


def _as_point(cell: Any) -> float | None:
    """Also a timecode, less its frames. A larger number is a date or an id."""
    seconds = as_seconds(re.sub(r"(?<=\d\d:\d\d:\d\d)[:;]\d+$", "", str(cell)))
    return seconds if seconds < 1e8 else None
