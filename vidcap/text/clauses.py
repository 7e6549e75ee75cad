"""Make one plain English clause of what a model said. Most of what is false in a caption comes after the first."""

import re

from vidcap.text.sentences import dangles, sentence_ends
from vidcap.text.tokens import one_line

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
_PHRASE = re.compile(r"\s(?=(?:and|with|in|on|at|near|next|from|for|by|using|wearing|holding|into|to)\s)")
_ADJECTIVE = r"(?:large|small|big|tall|long|dark|bright|black|white|red|blue|green|dimly lit|\w{3,}(?:ful|ous|ish|ed))"
_PLURAL = re.compile(r"(?:two|three|four|five|several|some|many|people)\b", re.IGNORECASE)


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


def without_last_phrase(clause: str) -> tuple[str, str]:
    """A shorter sentence that is still whole, and what was taken off. That is nothing if there is none."""
    text = clause.removesuffix(".")
    cuts = [at for at in _breaks(text, _PHRASE) if not text[at:].startswith((" and ", " to ", " by ", " for "))]
    return (f"{text[: cuts[-1]].rstrip(',')}.", text[cuts[-1] :]) if cuts else (clause, "")


def has_whole_clause(text: str) -> bool:
    """Whether a writer has gone on to a second clause. The last word may not be whole yet."""
    text = _plain(text).rpartition(" ")[0] + " "
    return bool(_verb(text) and _breaks(text, _NEXT_CLAUSE))  # before the verb, "and a" may join two subjects


def _plain(text: str) -> str:
    return re.sub(r"\b(is|are) (?:seen|shown) (?=\w+ing\b)", r"\1 ", without_preamble(one_line(text.replace("**", ""))))


def _verb(text: str) -> re.Match[str] | None:
    """Only an auxiliary is sure to be one: "rides" may be a noun."""
    text = re.split(r", (?:an?|the|one|with) | where ", text)[0]  # a verb after these is another subject's
    return _AUXILIARY.search(text) or (_MAYBE_PLURAL_VERB if _PLURAL.match(text) else _MAYBE_VERB).search(text)


def _breaks(text: str, pattern: re.Pattern[str]) -> list[int]:
    """Where the text can be cut: after its verb or, if it has none, after a few words."""
    after = verb.end() if (verb := _verb(text)) else len(" ".join(text.split()[:3]))
    return [found.start() for found in pattern.finditer(text, after) if _ends(text[: found.start()], after)]


def _ends(text: str, verb: int) -> bool:
    """Whether a clause can end here. Not in "is holding a large, red ball", a quotation or half of a pair."""
    adjective = re.search(rf"\ban? {_ADJECTIVE}(?:, [\w-]+)*$", text)
    unpaired = text.count('"') % 2 or re.search(r"\b(?:between|both) (?!.*\b(?:and|two)\b)", text)
    return len(text) > verb and not (
        dangles(text) or text.endswith((" placed", " filled", " seen")) or adjective or unpaired
    )


def _there_is(subject: str) -> str:
    return f"There {'are' if _PLURAL.match(subject) else 'is'} {subject[0].lower()}{subject[1:]}"
