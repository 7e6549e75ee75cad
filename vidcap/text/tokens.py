"""Split sentences into tokens, and join tokens back.

`tokenize` follows Stanford's PTB tokenizer as pycocoevalcap runs it, so that scoring needs no Java.
"""

import re
import unicodedata
from collections.abc import Iterable

# Scripts written without spaces are split into characters: the usual unit for Chinese captioning.
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
# Python's \w leaves out the combining marks that spell vowels in Indic, Hebrew and Arabic scripts.
MARKS = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c).startswith("M"))
_LETTERS = rf"[\w{MARKS}]+"
_ABBREVIATIONS = "mr|mrs|ms|dr|prof|st|jr|sr|vs|etc|inc|corp|co|ltd|mt|ft|ave|blvd|dept|gen|gov|sen|rev|sgt|capt"
_CLITIC = r"(?:'(?:s|m|d|re|ve|ll)|n't)(?!\w)"
_TOKEN = re.compile(
    rf"""
      (?-i:[A-Z]+(?:&[A-Z]+)+)                      # AT&T
    | (?:[a-z]\.){{2,}}(?!\w) | (?:{_ABBREVIATIONS})\.(?!\w) | no\.(?=\ ?\d)
    | [-+]?\d*(?:[.,:]\d+)+(?:-{_LETTERS})* | [-+]\d+   # 3.5, 1,000, 3:30, -5
    | [a-z]+?(?=n't(?!\w)) | {_CLITIC} | 'n' | '\d0s | '(?:em|til|cause)(?!\w) | y'(?=all)
    | [dlo]'[a-z]{{2,}} | ma'am
    | [@\#][a-z]\w*
    | (?:can(?=not\b)|(?:gon|wan)(?=na\b)|got(?=ta\b)|(?:lem|gim)(?=me\b))
    | [a-z][a-z\d]*(?:[.!?][a-z][a-z\d]*)+          # example.com
    | {_LETTERS}(?:[-/]{_LETTERS})*
    | \.{{2,}} | -+ | [?!]+ | \S
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PLAIN = str.maketrans(
    {"\u2019": "'", "\u2018": "`", "\u201c": '"', "\u201d": '"', "\u2013": "--", "\u2014": "--", "\u2026": "..."}
)
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_DROPPED = re.compile(r"""['`"?!,:;]|''|``|\.+|-+""")
# Most captions are only letters and spaces, and need none of the above.
_BARE = re.compile(r"(?!.*(?:cannot|[go]nna|anna|gotta|mme))[a-z ]*", re.IGNORECASE | re.ASCII)
_WORDLIKE = re.compile(rf"[\w{MARKS}&%$]")
_REJOINED = {"can not", "gon na", "wan na", "got ta", "lem me", "gim me", "y' all"}


def one_line(text: str) -> str:
    """Composed Unicode with every kind of space, line break and control character as one plain space."""
    return " ".join(
        re.sub(r"[\x00-\x1f\x7f-\x9f\u200b\ufeff\ud800-\udfff]", " ", unicodedata.normalize("NFC", text)).split()
    )


def spaced(text: str) -> str:
    """What both tokenizers are given: one line, with unspaced scripts split and their punctuation dropped."""
    text = re.sub("[\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f]", " ", text)
    return one_line(re.sub(f"[{UNSPACED}]", r" \g<0> ", unicodedata.normalize("NFC", text)))


def without_punctuation(tokens: Iterable[str]) -> list[str]:
    """pycocoevalcap's filter. It means to drop brackets too, but lists them in upper case, so they stay."""
    return [token for token in tokens if not _DROPPED.fullmatch(token)]


def tokenize(text: str) -> list[str]:
    """Lower-case tokens for scoring."""
    if _BARE.fullmatch(text):
        return text.lower().split()
    found = _TOKEN.findall(spaced(text).translate(_PLAIN).replace("&amp;", "&"))
    return without_punctuation(_BRACKETS.get(token, token.lower()) for token in found)


def words(text: str) -> list[str]:
    """The tokens that a model learns to say: no brackets or stray symbols."""
    return [t for t in tokenize(text) if t.isalpha() or (_WORDLIKE.search(t) and t not in _BRACKETS.values())]


def sentence(tokens: Iterable[str]) -> str:
    """Undo `words`, as far as spacing goes."""
    text = previous = ""
    for token in tokens:
        glued = (
            not text
            or re.fullmatch(_CLITIC, token)
            or f"{previous} {token}" in _REJOINED
            or re.fullmatch(f"[{UNSPACED}]{{2}}", previous[-1] + token[0])
        )
        text += token if glued else f" {token}"
        previous = token
    return text
