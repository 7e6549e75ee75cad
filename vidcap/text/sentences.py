"""Tell where a sentence ends, and whether it stops too soon."""

import re

from vidcap.text.tokens import one_line

BLANK = "The screen is blank."
_END = re.compile(r"""[.!?]+["'\u201d\u2019)]*(?=\s|$)|[\u3002\uff01\uff1f]""")
_NO_END = re.compile(r"(?:\b(?:mrs?|ms|dr|prof|st|mt|vs|no|[a-z](?:\.[a-z])*)|(?:^|[:.]\s)\d+)\.$", re.IGNORECASE)
_CLAUSE = re.compile(r"[,;:]\s|\s(?=(?:and|but|while|which|that|with|as|who|where)\s)")
# Words that need another after them. "On", "in" and "with" can close a sentence, but in a caption they seldom do.
_DANGLING = frozenset(
    """
    a an the his their its my your our and or but while as that which who of in on at to for from by with about into
    onto is are was were has have being
    """.split()
)


def dangles(caption: str) -> bool:
    """Whether an English caption ends on a word such as "a" or "with"."""
    return (re.findall(r"[\w']+", caption.lower()) or [""])[-1] in _DANGLING


def sentence_ends(text: str) -> list[int]:
    return [found.end() for found in _END.finditer(text) if not _NO_END.search(text[: found.end()])]


def whole_sentences(text: str, most: int | None, finished: bool) -> str:
    """At most `most` sentences, on one line. If the writer was cut off (not `finished`), what it had begun is dropped.

    A first sentence that was cut off is closed at its last whole clause.
    """
    text = one_line(text.replace("**", ""))
    ends = sentence_ends(text)
    if finished and not dangles(text) and not text.endswith((":", ",", ";")) and len(text) not in ends:
        ends.append(len(text))
    if ends:
        return text[: ends[:most][-1]]
    breaks = [found.start() for found in _CLAUSE.finditer(text) if text[: found.start()].count(" ") >= 2]
    words = (text[: breaks[-1]] if breaks else text).split()
    if not (breaks or finished) and len(words) > 1:
        words.pop()  # it may be half a word
    while len(words) > 1 and dangles(words[-1]):
        words.pop()
    return " ".join(words).rstrip(",;:") + "." if words else ""
