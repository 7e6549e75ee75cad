"""Tell captions from the other text that lies beside videos: numbers, codes, times and telemetry."""

import re
from collections.abc import Callable, Sequence
from itertools import islice

from vidcap.data.annotations.rows import SAMPLE, BadAnnotations, NotCaptions, Sheet

_UNSPACED = r"[\u0e00-\u0eff\u3040-\u9fff]"  # Thai, Japanese and Chinese, where a character counts as a word
_WORD = re.compile(rf"{_UNSPACED}|[^\W\d]{{2,}}")
_NUMBER = re.compile(r"\d+(?:[-.:/]\d+)*")  # or a date, or a time
_MEASURE = re.compile(r"\d[.:/]\d|[:=(]\s*[-+]?\d|\d ?(?:km/h|mph|fps|[kMG]i?B)\b")
_CODE = re.compile(r"(?![A-Za-z]+\d+$)[!-~]*(?:\d|\w/\w|://)[!-~]*")  # an id, a hash, a path or a URL
_JSON = re.compile(r'[{[ ]*"\w+": |[][{},]+$')
_CLOCK = r"\d+:\d\d(?::\d\d)?(?:[.,]\d+)?"
_SECONDS = r"\d+(?:\.\d+)?"
_TIMED = re.compile(
    rf"""^\W*(?: {_CLOCK}\b
               | {_SECONDS}s?,?\ {_SECONDS}s?[])\#:,\ ]
               | {_SECONDS}s?\ ?[-\u2013]+>?\ ?{_SECONDS}(?:\ ?s\b|[])\#:])  # but not 2-3 people
    ) | {_CLOCK}\W+(?:{_CLOCK}\W*$|\d+:\d\d[:.]\d)""",
    re.VERBOSE,
)
_FEW = 5  # so few texts, headed as captions, may well be numbers


def is_data(text: str) -> bool:
    """A number, a code or a line of readings, such as `ISO 100, GPS (10.5, -30.2)`."""
    if _CODE.fullmatch(text[:300]) or _JSON.match(text):
        return True
    words, numbers = len(_WORD.findall(text)), len(_NUMBER.findall(text))
    return bool(numbers) and (not words or (words <= 2 * numbers and bool(_MEASURE.search(text))))


def is_sentence(text: str) -> bool:
    """More than a label or a name, such as `approved` or `New York`."""
    words = re.findall(rf"{_UNSPACED}|(?<!\S)[^\s\d]+(?!\S)", text)
    return len(words) > (3 if text.istitle() else 1) and not is_data(text)


def mostly(test: Callable[[str], object], texts: Sequence[str]) -> bool:
    return 2 * sum(bool(test(text)) for text in texts) > len(texts)


def check_prose(sheet: Sheet) -> None:
    """Refuse a file whose captions are mostly something else. Any one caption may be anything."""
    texts = list(islice((text for row in sheet.rows for text in row.captions), SAMPLE))
    remedy = " If they are captions, name their column with `--caption-column`." if sheet.headed else ""
    timed = [text for text in texts if _TIMED.search(text)]
    whole = all(row.start is None for row in sheet.rows)
    if whole and 2 * len(timed) >= len(texts) and any(map(_WORD.search, texts)):
        raise BadAnnotations(
            f"its captions hold times, which would be learnt as words: {timed[0][:60]!r}. "
            f"Give segments as subtitles, or in columns headed start and end.{remedy}"
        )
    if mostly(is_data, texts) and not (sheet.headed and len(texts) <= _FEW):
        raise NotCaptions(
            f"it holds numbers, codes or telemetry, not captions: {next(filter(is_data, texts))[:60]!r}.{remedy}"
        )
