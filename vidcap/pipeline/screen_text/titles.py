"""From sightings of single lines to titles: the lines that last, joined with those that they are shown with."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import numpy as np

from vidcap.pipeline.screen_text.tracking import FPS, Box, Line
from vidcap.text.tokens import UNSPACED

_GAP = 2.0  # seconds for which a line may be missed, and still be the same
_LASTING = 1.5 / FPS  # more than one frame
_TOGETHER = 1.0  # seconds by which the times of one title's lines may differ
_ALIKE = 0.8  # two readings of the same letters
_CORNER, _LOGO_WIDTH = 0.2, 0.3  # shares of the picture
_LOGO_SECONDS, _LOGO_RETURNS = 15, 3  # a name is not shown for so long, or so often, in a corner
_HAS_WORD = re.compile(rf"[^\W\d_]{{3}}|[{UNSPACED}]{{2}}")


@dataclass(frozen=True)
class Title:
    """Any text on screen: a title, a name caption, a slate, a sign or a slide."""

    start: float
    end: float
    caption: str  # its lines from top to bottom, with a line break between them
    prominent: bool = False  # a viewer is meant to read it; a logo never is


def titles_of(sightings: Iterable[Line]) -> list[Title]:
    """In order. Numbers with no word beside them, as in a score bar, are left out."""
    lines = [line for line in _continued(sightings) if line.end - line.start > _LASTING]
    in_corners = defaultdict[str, list[Line]](list)
    for line in filter(_is_in_corner, lines):
        in_corners[_letters(line.text)].append(line)
    logos = [own for own in in_corners.values() if _is_logo(own)]
    titles = [Title(own[0].start, own[0].end, own[0].text) for own in logos]
    shown_once = {_letters(own[0].text) for own in logos}
    titles += map(_title, _together([line for line in lines if _letters(line.text) not in shown_once]))
    worded = (title for title in titles if _HAS_WORD.search(title.caption))
    return sorted(worded, key=lambda title: (title.start, title.end))


def _continued(sightings: Iterable[Line]) -> list[Line]:
    """Sightings of one line become one, in the reading that stood longest. So do those of a line that is typed out."""
    done, current = list[Line](), list[tuple[Line, float]]()  # the second with the seconds that its reading stood for
    for line in sorted(sightings, key=lambda line: line.start):
        done += [old for old, _ in current if old.end < line.start - _GAP]
        current = [pair for pair in current if pair[0].end >= line.start - _GAP]
        seconds = line.end - line.start
        if same := next((pair for pair in current if _is_same(pair[0], line)), None):
            current.remove(same)
            old, stood = same
            best = line if seconds > stood or _grew(old, line) else old
            line, seconds = replace(best, start=old.start, end=max(old.end, line.end)), max(seconds, stood)
        current.append((line, seconds))
    return sorted([*done, *(line for line, _ in current)], key=lambda line: line.start)


def _is_same(old: Line, new: Line) -> bool:
    """A number is never taken for a misreading of another."""
    before, after = _letters(old.text), _letters(new.text)
    if before == after:
        return old.end <= new.start + 1 / FPS or old.box.shared_with(new.box) > 0
    if not old.box.shared_with(new.box) or re.findall(r"\d+", before) != re.findall(r"\d+", after):
        return False
    return _grew(old, new) or (old.end > new.start and SequenceMatcher(None, before, after).ratio() >= _ALIKE)


def _grew(old: Line, new: Line) -> bool:
    before, after = _letters(old.text), _letters(new.text)
    return before != after and before in after and old.box.shared_with(new.box) > 0.5 * old.box.area


def _is_in_corner(line: Line) -> bool:
    box = line.box
    across, down = (box.left + box.right) / 2, (box.top + box.bottom) / 2
    return box.right - box.left < _LOGO_WIDTH and max(min(across, 1 - across), min(down, 1 - down)) < _CORNER


def _is_logo(showings: list[Line]) -> bool:
    return len(showings) >= _LOGO_RETURNS or sum(line.end - line.start for line in showings) >= _LOGO_SECONDS


def _together(lines: list[Line]) -> list[list[Line]]:
    """Those that come and go together, each group with its neighbours that outlast it, as a scene does its takes."""
    groups: list[list[Line]] = []
    for line in lines:
        near = (group for group in groups[-20:] if abs(group[0].start - line.start) <= _TOGETHER)
        if group := next((group for group in near if abs(group[0].end - line.end) <= _TOGETHER), None):
            group.append(line)
        else:
            groups.append([line])
    starts, ends = np.array([line.span for line in lines]).reshape(-1, 2).T
    for group in groups:
        start, end = group[0].span
        outlasting = (starts <= start + _TOGETHER) & (ends >= end - _TOGETHER) & (ends - starts > end - start + _GAP)
        own = list(group)
        around = (lines[number] for number in np.flatnonzero(outlasting))
        group += [replace(line, start=start, end=end) for line in around if any(_is_beside(line, each) for each in own)]
    return groups


def _is_beside(line: Line, other: Line) -> bool:
    """Within a line's height of it, or a little more to the side."""
    left, top, right, bottom = other.box
    room = bottom - top
    return Box(left - 2 * room, top - room, right + 2 * room, bottom + room).shared_with(line.box) > 0


def _title(lines: list[Line]) -> Title:
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.box.top + line.box.bottom):
        if rows and (line.box.top + line.box.bottom) / 2 < rows[-1][0].box.bottom:
            rows[-1].append(line)
        else:
            rows.append([line])
    text = "\n".join(" ".join(line.text for line in sorted(row, key=lambda line: line.box.left)) for row in rows)
    start, end = min(line.start for line in lines), max(line.end for line in lines)
    may_be_logo = len(text.split()) == 1 and _is_in_corner(lines[0])  # in a clip that is too short to tell
    return Title(round(start, 3), round(end, 3), text, any(line.prominent for line in lines) and not may_be_logo)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
