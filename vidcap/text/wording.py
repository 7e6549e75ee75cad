"""Fit a model's English captions for the ear: say them briefly, and only if they are new."""

import re

from vidcap.text.clauses import without_preamble
from vidcap.text.sentences import dangles, sentence_ends
from vidcap.text.stopwords import keywords
from vidcap.text.tokens import words

_USUAL, _FEWEST = 15, 4  # words; people write 11 to 15
_LEAST_NEW = 0.25  # of a caption's key words
_DIRECTIONS = frozenset("up down out off over under no not".split())  # stop words that change what happened
_VERB = re.compile(r"\b(?:is|are) \w+ \w|ing (?:an?|the) \w|\b(?:stand|sit|walk|run|hold|look)(?:s|t?ing|ning)\b")
# "And" and commas also join adjectives, as in "a long, black and white dog", so what follows them must open a phrase.
_PHRASE = re.compile(
    r"(?:,| and|, and) (?=(?:an?|the|he|she|they|\w+ing) )"
    r"|,? (?=(?:while|with|which|who|as|in|on|near|next to|against|under|surrounded by) )"
)


def wordings(caption: str) -> list[str]:
    """One or two ways to say a caption, the fuller first. It is shortened only by leaving out its end."""
    caption = without_preamble(caption)
    phrases = (caption[: found.start()] for found in _PHRASE.finditer(caption))
    cuts = [f"{text}." for text in phrases if _VERB.search(text) and not dangles(text) and text[-1] not in ".!?"]
    cuts += [caption[:end] for end in sentence_ends(caption)]
    options = sorted({caption, *(text for text in cuts if len(text.split()) >= _FEWEST)}, key=len)
    fuller = next((text for text in reversed(options) if len(text.split()) <= _USUAL), options[0])
    return list(dict.fromkeys([fuller, options[0]]))


def gist(text: str) -> frozenset[str]:
    return frozenset(keywords(found := words(text))) | _DIRECTIONS.intersection(found)


def repeats(new: frozenset[str], said: frozenset[str]) -> bool:
    """Whether one gist adds next to nothing to another."""
    return len(new - said) < _LEAST_NEW * len(new)
