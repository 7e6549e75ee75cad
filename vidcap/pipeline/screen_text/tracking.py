"""Follow lines of text through a video's frames, reading as few of them as will do.

Finding text costs a hundred times as much as seeing that a line's strokes are still there. So lines are looked for only
now and then, and only if the picture has changed. Between those times, their strokes tell when each came and went.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from vidcap.pretrained.ocr import Ocr
from vidcap.text.cues import Span

FPS = 2
_EVERY = 1.5  # seconds between searches of a changing picture, and so the briefest text that is sure to be seen
_SURE = 0.9
_STRONG, _WEAK = 48, 20  # levels between two pixels, for a stroke's edge and for what is left of one
_CHANGE, _BLOCK = 12, 32  # new edges in a square of so many pixels, which may be a new letter
_KEPT = 0.7  # of each letter's edges, while a line stays
_LEAST_EDGES = 6  # in a letter, for it to count
_SMALLEST, _PROMINENT = 0.02, 0.04  # of the picture's shorter side, for a line's height
_MOST_LINES = 40  # in one picture


class Box(NamedTuple):
    """As shares of the picture's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def area(self) -> float:
        return max(0, self.right - self.left) * max(0, self.bottom - self.top)

    def shared_with(self, other: "Box") -> float:
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:])).area

    def likeness(self, other: "Box") -> float:
        """Intersection over union."""
        return (shared := self.shared_with(other)) / (self.area + other.area - shared)


@dataclass(frozen=True)
class Line:
    text: str
    start: float
    end: float
    box: Box
    prominent: bool  # large enough for a viewer to be meant to read it

    @property
    def span(self) -> Span:
        return self.start, self.end


class _Picture:
    def __init__(self, time: float, rgb: np.ndarray) -> None:
        self.time, self.rgb = time, rgb
        grey = np.asarray(Image.fromarray(rgb).convert("L"), np.int16)
        self.slopes = np.pad(grey[:, 2:] - grey[:, :-2], ((0, 0), (1, 1)))  # letters are mostly upright strokes

    def differs_from(self, other: "_Picture") -> bool:
        if self.slopes.shape != other.slopes.shape:
            return True
        strong = np.maximum(np.abs(self.slopes), np.abs(other.slopes)) > _STRONG
        changed = strong & (np.abs(self.slopes - other.slopes) > _STRONG)
        rows, columns = (np.arange(0, side, _BLOCK) for side in changed.shape)
        return bool(np.add.reduceat(np.add.reduceat(changed.astype(np.int16), rows), columns, 1).max() >= _CHANGE)


@dataclass
class _Followed:
    """A line that is on screen now. One that could not be read is followed too, so as not to be tried again."""

    corners: np.ndarray
    picture: _Picture  # in which it was found
    text: str
    tries: int = 1
    start: float = field(init=False)
    last: float = field(init=False)  # the time of the latest frame that has it

    def __post_init__(self) -> None:
        self.start = self.last = self.picture.time
        height, width = self.picture.slopes.shape
        (left, top), (right, bottom) = self.corners.min(0).astype(int), self.corners.max(0).astype(int) + 1
        self.box = Box(*(float(edge) for edge in (left / width, top / height, right / width, bottom / height)))
        self.prominent = _height(self.corners) >= _PROMINENT * min(height, width)
        self._region = slice(top, bottom), slice(left, right)
        slopes = self.picture.slopes[self._region]
        self._signs = np.sign(slopes) * (np.abs(slopes) > _STRONG)
        self._letters = np.arange(0, slopes.shape[1], max(4, int(_height(self.corners) / 2)))

    def kept_in(self, picture: _Picture) -> np.ndarray:
        """Which of its edges are there."""
        if picture.slopes.shape != self.picture.slopes.shape:
            return np.zeros(self._signs.shape, bool)
        return picture.slopes[self._region] * self._signs > _WEAK

    def stays_in(self, picture: _Picture) -> bool:
        """Every letter must, as a slate's next take differs in one."""
        edges, kept = (
            np.add.reduceat(each.sum(0), self._letters) for each in (self._signs != 0, self.kept_in(picture))
        )
        counted = edges >= _LEAST_EDGES
        return bool(counted.any() and (kept >= _KEPT * edges)[counted].all())

    def shows_in(self, picture: _Picture) -> bool:
        """Roughly, since the edges of a moving background count as its own."""
        return self.kept_in(picture).sum() > 0.5 * np.count_nonzero(self._signs)

    def narrow_to(self, picture: _Picture) -> None:
        """Its words are in this picture too, so the edges that are not were the background's."""
        if self.shows_in(picture):
            self._signs = self._signs * self.kept_in(picture)


class Tracker:
    def __init__(self, ocr: Ocr) -> None:
        self._ocr = ocr
        self._recent = deque[_Picture](maxlen=round(_EVERY * FPS) + 2)
        self._searched: _Picture | None = None
        self._confirmed = False  # the last search was made out of turn
        self._followed: list[_Followed] = []
        self._lines: list[Line] = []

    def see(self, time: float, rgb: np.ndarray) -> None:
        self._recent.append(picture := _Picture(time, rgb))
        lost = self._follow(picture)
        # Large text that moves, as on a slate in a hand, is looked for again at once, to show that it lasts.
        fleeting = not self._confirmed and any(
            line.text and line.prominent and line.start == line.last for line in lost
        )
        if fleeting or self._is_due(picture, _EVERY):
            self._search(picture)
            self._confirmed = fleeting

    def finish(self, seconds: float) -> list[Line]:
        """Every sighting of a line that was read, once the video has ended after so many seconds."""
        if self._recent and self._is_due(self._recent[-1], 2 / FPS):
            self._search(self._recent[-1])
        self._end(list(self._followed))
        return [replace(line, end=min(line.end, seconds)) for line in self._lines]

    def _is_due(self, picture: _Picture, every: float) -> bool:
        last = self._searched
        return last is None or (picture.time - last.time >= every and picture.differs_from(last))

    def _follow(self, picture: _Picture) -> list[_Followed]:
        """Returns the lines that have gone."""
        lost = []
        for line in self._followed:
            if line.stays_in(picture):
                line.last = picture.time
            elif line.text and line.shows_in(picture) and self._ocr.read(picture.rgb, line.corners)[0] == line.text:
                line.narrow_to(picture)
                line.last = picture.time
            else:
                lost.append(line)
        self._end(lost)
        return lost

    def _search(self, picture: _Picture) -> None:
        self._searched = picture
        boxes = sorted(self._ocr.find(picture.rgb), key=_height, reverse=True)[:_MOST_LINES]
        for corners in (each for each in boxes if _height(each) >= _SMALLEST * min(picture.slopes.shape)):
            line = _Followed(corners, picture, "")
            under = [old for old in self._followed if old.box.shared_with(line.box) > 0.5 * old.box.area]
            same = next((old for old in under if old.box.likeness(line.box) > 0.8), None)
            if same and (same.text or same.tries > 1):  # the first try may have met it as it faded in
                continue
            text, sureness = self._ocr.read(picture.rgb, corners)
            line.text, line.tries = text if sureness >= _SURE else "", 2 if same else 1
            if any(old.text and (old.text == text or not line.text) for old in under):
                continue
            self._end(under)
            line.start = self._arrival(line)
            self._followed.append(line)

    def _arrival(self, line: _Followed) -> float:
        """When it came, which is not before other words left its place."""
        start = line.start
        there = (old for old in self._lines[-_MOST_LINES:] if old.box.likeness(line.box) > 0.5)
        free = max((old.end for old in there if old.text not in line.text), default=0)
        for earlier in reversed(self._recent):
            if earlier.time < free or not line.shows_in(earlier):
                break
            start = earlier.time
        return start

    def _end(self, lines: list[_Followed]) -> None:
        self._followed = [line for line in self._followed if not any(line is gone for gone in lines)]
        self._lines += [
            Line(line.text, line.start, line.last + 1 / FPS, line.box, line.prominent) for line in lines if line.text
        ]


def _height(corners: np.ndarray) -> float:
    return float(np.linalg.norm(corners[3] - corners[0]))
