"""Rules of thumb for English: which words carry meaning, where a sentence ends, and where its first clause does.

Most of what is false in a model's caption comes after that clause.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from vidcap.text.tokens import one_line

_STOP_WORDS = frozenset(
    """
    a an the this that these those some any each every another other such no all both i me my we us our you your
    he him his she her it its they them their who whom whose which what myself himself herself itself themselves
    there here am is are was were be been being has have had having do does did will would can could may might
    should 's 're 'm 've 'd 'll n't not and or but nor so if as than then because while when where how why also
    just very too of in on at to for from by with about into onto over under up down out off through between
    during before after against around
    """.split()
)
BLANK = "The screen is blank."
_END = re.compile(r"""[.!?]+["'\u201d\u2019)]*(?=\s|$)|[\u3002\uff01\uff1f]""")
_NO_END = re.compile(r"(?:\b(?:mrs?|ms|dr|prof|st|mt|vs|no|[a-z](?:\.[a-z])*)|(?:^|[:.]\s)\d+)\.$", re.IGNORECASE)
_LONGEST_ABBREVIATION = 20
_CLAUSE = re.compile(r"[,;:]\s|\s(?=(?:and|but|while|which|that|with|as|who|where)\s)")
# Words that need another after them. "On", "in" and "with" can close a sentence, but in a caption they seldom do.
_DANGLING = frozenset(
    """
    a an the his their its my your our and or but while as that which who of in on at to for from by with about into
    onto is are was were has have being
    """.split()
)
_MEDIUM = r"(?:video|clip|footage|image|picture|photo(?:graph)?|frame|scene|screenshot|close-up|shot|view)s?"
_SHOWS = (
    r"(?:shows?|depicts?|features?|captures?|displays?|showcases?|presents?|reveals?|contains?|(?:is|are) (?:of|about))"
)
_PREAMBLE = re.compile(
    rf"(?:in (?:this|the|these) {_MEDIUM},? (?:we (?:can )?see )?"
    rf"|(?:this|the|these|an?) (?:(?:close-up|wide|aerial|overhead|short|blurry|black and white) )*{_MEDIUM} "
    rf"(?:{_SHOWS}|of) (?:that |a moment of )?)+(?=\w)",
    re.IGNORECASE,
)
_AUXILIARY = re.compile(r"(?<!that )(?<!who )(?<!which )\b(?:is|are|was|were|has|have)\b")
# No plural can stand in a phrase that opens with "a", so "unfolds" is the verb in "a busy city unfolds".
_VERB_AFTER_ONE = re.compile(
    r"\b[Aa]n? (?:(?!(?:of|in|on|at|with|and|by|to|from|for|near|under|over|through|few|the|an?|his|her|\w+'s"
    r"|\w+ing)\b)[\w-]+ ){1,4}"
    r"(?!(?:sports|news|arts|series|lens|towards|upstairs|indoors|outdoors|kids)\b)[a-z]{2,}[^\Wsuia]s\b"
)
_COMMON_VERB = re.compile(
    r"(?<!\bof)(?<!\bto)(?<!\bthe)(?<!\bthat)(?<!\bwith) (?:sits|stands|walks|runs|holds|speaks|talks|rides|flows"
    r"|performs|sings|lies|rests|unfolds|stretches|appears|moves|uses)\b"
)
_MAYBE_VERB = re.compile(r"[a-z]{2}[^\Wsu]s (?:an?|the|his|her|its|their|on|in|at|to|down|up|through|across|into|by)\b")
_MAYBE_PLURAL_VERB = re.compile(
    r"(?:[a-z]{2}[^\Wsu]s|[Pp]eople|men|children) "
    r"(?!\w+(?:ing|ed)\b|(?:in|on|at|of|with|and|near|by|side|next)\b)[a-z]+"
)
_NEXT_CLAUSE = re.compile(
    r"[;:]\s|,\s(?=(?:and|with|an?|the|one|each|some|its|his|her|their|\w+ly|\w+ing|\w+ed (?:by|in|with|on))\s)"
    r"|,?\s(?=(?:but|while|which|that|as|who|where|with (?:the )?text"
    r"|and (?:an?|the|s?he|it|they|then|there|is|are|has))\b)"
)
_PHRASE = re.compile(
    r"\s(?=(?:and|with|in|on|at|near|next|from|for|by|using|wearing|holding|into|to|under|against|during|surrounded"
    r"|filled|featuring|showing)\s)"
)
COLOUR = (
    r"(?:(?:light|dark|bright|pale)[ -])?"
    r"(?:red|orange|yellow|green|blue|purple|pink|brown|black|white|gr[ae]y|golden|gold|silver|beige|blonde?)"
)
_ADJECTIVE = rf"(?:large|small|big|tall|long|dark|bright|natural|{COLOUR}|dimly lit|\w{{3,}}(?:ful|ous|ish|ed))"
_PLURAL = re.compile(r"(?:two|three|four|five|several|some|many|people|men|women|children|\w{2,}[^\Wsui]s)\b", re.I)


def keywords(words: Sequence[str]) -> list[str]:
    """The caption less its stop words; the whole caption if nothing else would be left."""
    return [word for word in words if word not in _STOP_WORDS] or list(words)


def is_stop_word(word: str) -> bool:
    return word in _STOP_WORDS


def dangles(caption: str) -> bool:
    """Whether an English caption ends on a word such as "a" or "with"."""
    return (re.findall(r"[\w']+", caption.lower()) or [""])[-1] in _DANGLING


def sentence_ends(text: str) -> list[int]:
    ends = (found.end() for found in _END.finditer(text))
    return [end for end in ends if not _NO_END.search(text, max(0, end - _LONGEST_ABBREVIATION), end)]


def split_sentences(text: str) -> list[str]:
    """With their spaces, so that they join into the text again. The last is whatever follows the last end."""
    return [text[start:end] for start, end in pairwise([0, *sentence_ends(text), len(text)])]


def without_repeats(text: str) -> str:
    """Each sentence once."""
    sentences = split_sentences(text)
    return "".join(each for at, each in enumerate(sentences) if each.strip() not in map(str.strip, sentences[:at]))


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


def without_preamble(text: str) -> str:
    """Take off "The video shows" and its like. If that takes the only verb, "There is" stands in for it."""
    if not (found := _PREAMBLE.match(text)):
        return text
    rest = text[found.end() :]
    if _verb(re.split(r"[.!?]\s|, (?:and|but|while) ", rest)[0]):
        return rest[0].upper() + rest[1:]
    return _there_is(rest)


def first_clause(text: str, finished: bool) -> str:
    """As a sentence. `finished` says that the writer was not cut off."""
    text = _plain(text)
    if ends := sentence_ends(text):
        text, finished = text[: ends[0]], True
    if breaks := _breaks(text, _NEXT_CLAUSE)[:1] or ([] if finished else _breaks(text, _PHRASE)[-1:]):
        text = text[: breaks[0]]
    text = text.rstrip(" .,;:")
    while " " in text and dangles(text):
        text = text.rpartition(" ")[0].rstrip(",;:")
    return text and (text if _verb(text) else _there_is(text)) + ("" if text.endswith(("!", "?", '."')) else ".")


def phrase_breaks(clause: str) -> list[int]:
    """Where each phrase starts that follows the verb."""
    return _breaks(clause, _PHRASE)


def surely_has_verb(clause: str) -> bool:
    return bool(_sure_verb(clause))


def has_whole_clause(text: str) -> bool:
    """Whether a writer has gone on to a second clause. The last word may not be whole yet."""
    text = _plain(text).rpartition(" ")[0] + " "
    return bool(_verb(text) and _breaks(text, _NEXT_CLAUSE))  # before the verb, "and a" may join two subjects


def _plain(text: str) -> str:
    return re.sub(r"\b(is|are) (?:seen|shown) (?=\w+ing\b)", r"\1 ", without_preamble(one_line(text.replace("**", ""))))


def _verb(text: str) -> re.Match[str] | None:
    text = re.split(r", (?:an?|the|one|with) | where ", text)[0]  # a verb after these is another subject's
    return _sure_verb(text) or (_MAYBE_PLURAL_VERB if _PLURAL.match(text) else _MAYBE_VERB).search(text)


def _sure_verb(text: str) -> re.Match[str] | None:
    return _AUXILIARY.search(text) or _VERB_AFTER_ONE.search(text) or _COMMON_VERB.search(text)


def _breaks(text: str, pattern: re.Pattern[str]) -> list[int]:
    """Where the text can be cut: after its verb or, if it has none, after a few words."""
    after = verb.end() if (verb := _verb(text)) else len(" ".join(text.split()[:3]))
    return [found.start() for found in pattern.finditer(text, after) if _ends(text, found.start(), after)]


def _ends(whole: str, end: int, verb: int) -> bool:
    """Whether a clause can end here. Not in "is holding a large, red ball", a quotation or half of a pair."""
    text = whole[:end]
    adjective = re.search(rf"\ban? (?!orange$){_ADJECTIVE}(?:,? {_ADJECTIVE}|, [\w-]+)*$", text)
    adjective = adjective or (re.search(rf"\b{COLOUR}$", text) and re.match(rf",? (?:and )?{COLOUR}\b", whole[end:]))
    unpaired = text.count('"') % 2 or re.search(r"\b(?:between|both) (?!.*\b(?:and|two)\b)", text)
    return len(text) > verb and not (
        dangles(text) or text.endswith((" placed", " filled", " seen")) or adjective or unpaired
    )


def _there_is(subject: str) -> str:
    return f"There {'are' if _PLURAL.match(subject) else 'is'} {subject[0].lower()}{subject[1:]}"
