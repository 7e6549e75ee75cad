"""Put a person's corrections in place of a model's words. They are matched by overlap, as a new model moves cues."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from vidcap.pipeline.captioning.describer import Said
from vidcap.pipeline.captioning.segments import Cue
from vidcap.text.formats import Caption
from vidcap.workspace.feedback import Correction, uncovered

_NEARLY_ALL = 0.9  # of a video; a correction that lasts so long describes all of it


@dataclass(frozen=True)
class Line:
    caption: str
    start: float | None = None  # seconds, if it describes a segment
    end: float | None = None
    corrected: bool = False
    source: Correction | None = field(default=None, compare=False)

    def row(self, name: str, path: str) -> Caption:
        return Caption(name, path, self.caption, self.start, self.end, self.corrected)


def whole_line(said: Said | None, own: Sequence[Correction]) -> Line | None:
    """One sentence for a video, given what the model said of it, if anything, and the video's corrections."""
    for each in reversed(own):
        if not each.span or (said and 0 < _NEARLY_ALL * said.seconds <= each.span[1] - each.span[0]):
            return Line(each.caption, None, None, True, each)
    return Line(said.caption) if said else None


def timed_lines(cues: Iterable[Cue], own: Sequence[Correction]) -> Iterator[Line]:
    """In order, as the cues come. Corrections keep their times, and the model's cues are cut around them.

    A correction of the whole video opens it, in place of the first cue.
    """
    lines = [Line(each.caption, each.start, each.end, True, each) for each in own]
    opening = next((line for line in lines if line.start is None), None)
    waiting = deque(sorted((line for line in lines if line is not opening), key=_start))
    covers = [span for each in own for span in (each.span, each.hides) if span]
    for number, cue in enumerate(cues):
        line = opening if opening and not number else Line(cue.caption)
        for start, end in uncovered((cue.start, cue.end), covers):
            while waiting and _start(waiting[0]) < start:
                yield waiting.popleft()
            yield replace(line, start=start, end=end)
    yield from waiting


def _start(line: Line) -> float:
    return line.start or 0
