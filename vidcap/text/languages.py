"""Languages, as users, file names and tracks name them. All use of iso639.

A language is known by its two letters in ISO 639-1, as Whisper knows it.
"""

import re
from collections.abc import Iterable

from iso639 import Lang, is_language

from vidcap.errors import UsageError
from vidcap.text.english import is_stop_word

# Names that the standard lacks, spells otherwise, or tells apart where Whisper does not.
_OTHER_NAMES = {
    **dict.fromkeys(["mandarin", "cmn", "chs", "cht"], "zh"),
    **dict.fromkeys(["nb", "nob"], "no"),
    **{"greek": "el", "cantonese": "yue", "yue": "yue", "haw": "haw", "fil": "tl", "iw": "he", "jw": "jv"},
}
_ENGLISH_SHARE = 0.25  # of stop words. English speech has about half, and other languages borrow "a", "in" and "me"


def language_code(name: str) -> str | None:
    """sv, swe, sv-SE and Swedish are all "sv". None for anything else, such as "und"."""
    first = re.split(r"[-_ (]", name.strip().lower())[0]
    if first in _OTHER_NAMES:
        return _OTHER_NAMES[first]
    spelled = first if len(first) <= 3 else first.title()
    return (Lang(spelled).pt1 or None) if is_language(spelled) else None


def parse_language(name: str | None) -> str | None:
    if name is None or (code := language_code(name)):
        return name and code
    raise UsageError(f"'{name}' is not a language. Give its code or its English name, such as sv or Swedish.")


def language_name(code: str) -> str:
    return Lang(code).name.partition(" (")[0]


def track_language(code: str | None) -> str:
    """The three letters that a container takes."""
    return (code and Lang(code).pt2b) or "und"


def reads_as_english(lines: Iterable[str]) -> bool:
    words = [word for line in lines for word in re.findall(r"\w+", line.lower())]
    return sum(map(is_stop_word, words)) > _ENGLISH_SHARE * len(words)
