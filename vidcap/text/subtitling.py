"""Group timed words into subtitles: at most two lines of 42 characters, broken where the speech has its phrases.

Each word is a Cue, whose caption starts with a space unless it is written straight after the word before.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from vidcap.text.cues import Cue
from vidcap.text.english import dangles, sentence_ends
from vidcap.text.tokens import UNSPACED

LINE = 42  # characters. One of Chinese or Japanese counts as two
_LONGEST, _SHORTEST = 7.0, 1.0  # seconds on screen
_LINGER = 0.3  # seconds for which a cue stays after its last word, if the next one allows
_PAUSE, _BREATH = 1.0, 0.25  # seconds; no cue runs over the first
_PARTICLE = 2  # letters; in most languages so short a word leans on the next, as "el", "la" and "zu" do
_CUE_COST, _SPLIT_SENTENCE_COST = 2.5, 3.0
_CLAUSE_END = re.compile(r"""[,;:\u2014\u2026\u3001\uff0c\uff1b\u060c]["'\u201d)]*$|--$""")
_OTHER_FULL_STOPS = ("\u0964", "\u061f", "\u06d4")  # of Hindi, Arabic and Urdu
_CONJUNCTIONS = frozenset("and but or so because that which who when where while if as than until although".split())
_PREPOSITIONS = frozenset("in on at to for from by with about into over under through after before like".split())
_WORD = re.compile(rf"\s*(?:[{UNSPACED}][^\w\s]*|[^\s{UNSPACED}]{{1,{LINE // 2}}})")


def subtitles_of(words: Sequence[Cue]) -> list[Cue]:
    """The words are in order. A cue's lines are joined by a line break, and no two cues overlap."""
    words = [piece for word in words for piece in (spread(word) if _width(word.caption) > LINE else [word])]
    pauses = [at for at in range(1, len(words)) if words[at].start - words[at - 1].end >= _PAUSE]
    runs = (words[first:last] for first, last in pairwise([0, *pauses, len(words)]))
    return list(_timed([cue for run in runs for cue in _cues(run)]))


def fitted(cue: Cue) -> list[Cue]:
    """Somebody's own cue as it is or, if it does not fit, as several that share its time."""
    lines = cue.caption.split("\n")
    if len(lines) <= 2 and max(map(_width, lines)) <= LINE:
        return [cue]
    parts = _cues(spread(replace(cue, caption=unbroken(cue.caption))), longest=math.inf)
    return [Cue(round(part.start, 3), round(part.end, 3), part.caption) for part in parts]


def unbroken(text: str) -> str:
    """A cue's lines as one."""
    return re.sub(rf"(?<=[{UNSPACED}\u3001\u3002\uff0c])\n(?=[{UNSPACED}])", "", text).replace("\n", " ")


def spread(cue: Cue) -> list[Cue]:
    """Its words, each with a share of its time by length."""
    words = _WORD.findall(cue.caption)
    ends = list(accumulate(map(len, words), initial=0))
    times = [cue.start + (cue.end - cue.start) * end / (ends[-1] or 1) for end in ends]
    return [Cue(start, end, word) for (start, end), word in zip(pairwise(times), words, strict=True)]


def _cues(words: Sequence[Cue], longest: float = _LONGEST) -> list[Cue]:
    """The grouping whose breaks cost least in all, by dynamic programming."""
    breaks = [0.0, *(_break_cost(*pair) for pair in pairwise(words)), 0.0]  # before each word, and at the end
    best: list[tuple[float, int, str]] = [(0.0, 0, "")]  # for the first n words: the cost, and the last cue
    for last in range(1, len(words) + 1):
        options: list[tuple[float, int, str]] = []
        for first in reversed(range(last)):
            layout = _lines(words[first:last], breaks[first:last])
            if layout is None or (options and words[last - 1].end - words[first].start > longest):
                break
            options.append((best[first][0] + _CUE_COST + layout[0] + breaks[last], first, layout[1]))
        best.append(min(options))
    cues, last = [], len(words)
    while last:
        _, first, text = best[last]
        cues.append(Cue(words[first].start, words[last - 1].end, text))
        last = first
    return cues[::-1]


def _lines(words: Sequence[Cue], breaks: Sequence[float]) -> tuple[float, str] | None:
    """The best way to show them in one cue, and its cost. None if they do not fit."""
    texts = [word.caption for word in words]
    stops = {at for at in range(1, len(words)) if not breaks[at]}
    if _width(whole := "".join(texts).strip()) <= LINE:
        return _SPLIT_SENTENCE_COST / 2 * len(stops), whole
    layouts = []
    for at in range(1, len(words)):
        upper, lower = "".join(texts[:at]).strip(), "".join(texts[at:]).strip()
        if max(widths := (_width(upper), _width(lower))) <= LINE:
            imbalance = 2 * abs(widths[0] - widths[1]) / LINE
            layouts.append((breaks[at] / 2 + imbalance + _SPLIT_SENTENCE_COST * len(stops - {at}), f"{upper}\n{lower}"))
    return min(layouts, default=None)


def _break_cost(before: Cue, after: Cue) -> float:
    """Nothing between two sentences, and most inside a phrase."""
    last, following = before.caption.strip(), after.caption.strip().lower()
    if len(last) in sentence_ends(last) or last.endswith(_OTHER_FULL_STOPS):
        return 0
    if _CLAUSE_END.search(last):
        return 1
    if dangles(last) or last.endswith(".") or last == "I":  # the full stop is one such as that of "Dr."
        return 10
    if len(last) <= _PARTICLE and last.islower() and after.start - before.end < _BREATH:
        return 8
    if after.start - before.end >= _BREATH or following in _CONJUNCTIONS:
        return 2.5
    if following in _PREPOSITIONS:
        return 4
    return 6 if after.caption.startswith(" ") else 8


def _timed(cues: list[Cue]) -> Iterator[Cue]:
    free = 0.0
    for cue, following in pairwise([*cues, Cue(math.inf, math.inf, "")]):
        start = max(cue.start, free)
        free = max(min(max(cue.end + _LINGER, start + _SHORTEST), following.start), start + 0.1)
        yield Cue(round(start, 3), round(free, 3), cue.caption)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)
