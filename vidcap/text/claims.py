"""Reduce a small model's answer to a plain claim, and find the shorter claims that it holds.

What goes is what such a model most often makes up: names, numbers, clothes, praise, and all after the first clause.
"""

import functools
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import pairwise

from vidcap.text.english import COLOUR, first_clause, is_stop_word, phrase_breaks

_BEFORE_NOUN = r"(?!(?:is|are|and|or|in|on|with|at|to|of|from|into|as)\b)(?=\w)"
_COLOURS = re.compile(rf"(?<= ){COLOUR}(?:(?:,? and |, |-and-){COLOUR})*,? {_BEFORE_NOUN}(?!juice|screen|carpet)")
_PRAISE = (
    r"(?:serene|tranquil|breathtaking|stunning|vibrant|lush|beautiful|scenic|picturesque|bustling|cozy|dynamic|sleek"
    r"|modern|majestic|intricate|various|colorful|small|large|young|carefully|gently|skillfully|dimly lit|well-lit"
    r"|vast|peaceful|detailed|vintage|classic|futuristic|dramatic|intense)"
)
# Each pair then has one vote.
_PLAINER = {"speaking": "talking", "speaks": "talks", "individual": "person", "individuals": "people", "Jeep": "jeep"}
_NO_NOUN = (
    r"(?:\w+(?:ing|ed|[^s]s)|and|are|for|the|with|from|into|near|next|over|that|while|which|who|during|through|down"
    r"|across|along|about)\b"
)
_NEEDLESS = re.compile(
    rf"(?<= ){_PRAISE}(?:,| and(?= {_PRAISE}))? {_BEFORE_NOUN}"
    r"|(?<= )named (?:[A-Z][\w-]* ?)+"
    # "Toyota Tacoma" goes before "truck", but not before "drives". "Wrangler" goes after "jeep".
    rf"|(?<= )(?:(?!(?:TV|SUV)\b)\w*[A-Z][\w-]* )+(?=[a-z]{{3,}}\b)(?!{_NO_NOUN})|(?<=jeep )[A-Z]\w+ "
)
_GARMENT = (
    r"(?:shirt|top|jacket|suit|tie|dress|sweater|hoodie|coat|vest|uniform|costume|outfit|attire|clothes|clothing|jersey"
    r"|apron|robe|blouse|blazer|pants|jeans|shorts|skirt|hat|cap|helmet|scarf|glasses|hair|beard)(?:e?s)?"
)
_CLOTHES = re.compile(
    r"(?<=\w),? (?:in|wearing|dressed in|with) (?:(?!(?:is|are|man|woman|person|people)\b)[\w,'-]+ ){0,12}?"
    rf"[\w-]*{_GARMENT},?(?= (?:is|are|[a-z]+[^s]s|and an? (?:wo)?man)\b(?<!pants)(?<!jeans)(?<!shorts))"
)
_PARTICIPLE = re.compile(
    r"^There (is|are) ((?:an?|two|three|several|some) (?:group of )?(?:(?!(?:of|in|on|with|and|at)\b)[\w'-]+ ){1,3}?)"
    r"(?!(?:build|paint|ceil|cloth|sett|draw|wedd|meet|gather|record|open|str|sw|spr|even|morn)ing)"
    r"(?=\w{2,}ing (?:an?|the|in|on|at|to|through|down|up|along|with|over|about|into|his|her|their|across)\b)"
)
_NEEDS_MORE = re.compile(
    r"\b(?:(?!park|launch|interview|play)\w+ed|made|shown|next|close|how|(?:interact|look|try|us|hold|mak|attempt|prepar"
    r"|point|wear|engag|participat|show|putt|plac|add|tak|go|gett|demonstrat|ly)(?:ing|e?s))$"
)
_NOT_A_NAME = re.compile(r"TVs?|SUVs?|ATVs?|3D|DJ|T-shirt")
_OPENING = re.compile(r"One|Two|Three|Four|Five|Six|Several|Many|Someone|People|Men|Women|Children|\w+(?:ing|ed)")
_WORD = re.compile(r"[\w'-]+")
_EMPTY = {"front", "group", "piece", "setting", "area", "environment", "view", "something"}


def plain_claim(answer: str, finished: bool) -> str:
    """A sentence, or nothing. `finished` says that the writer was not cut off."""
    text = _CLOTHES.sub("", _NEEDLESS.sub("", _plainer(answer)))
    clause = first_clause(_articles(text), finished)
    clause = _PARTICIPLE.sub(r"\2\1 ", clause)
    return clause[:1].upper() + clause[1:]


def unnamed(claim: str, names: Container[str]) -> str:
    """Each name, with its article, gives way to "something", or just goes if a noun follows it."""

    def mark(word: re.Match[str]) -> str:
        return "\0" if word[0].lower() in names or (word.start() and is_name(word[0])) else word[0]

    if "\0" not in (marked := _WORD.sub(mark, without_colours(claim))):
        return claim
    marked = re.sub(r"\0(?:,? (?:of )?\0)*,?", "\0", marked)
    marked = re.sub(rf"\0 (?=[a-z]{{3,}}\b)(?!{_NO_NOUN})", "", marked)
    text = _articles(re.sub(r"(?:\b(?:[Aa]n?|[Tt]he) )?\0", "something", marked))
    return text[:1].upper() + text[1:]


def without_colours(claim: str) -> str:
    return _articles(_COLOURS.sub("", claim))


def shortenings(claim: str) -> Iterator[str]:
    """The claim, and then what is left as each last phrase goes, so long as it is a whole sentence."""
    yield claim
    for end in reversed(phrase_breaks(claim.removesuffix("."))):
        if not _NEEDS_MORE.search(shorter := claim[:end].rstrip(",")):
            yield f"{shorter}."


def subject_alone(claim: str) -> str | None:
    """ "There is a man.", for when nothing is sure of what he does."""
    found = re.match(r"(?:An?|Two|Three|Several) (?:[\w-]+ ){1,4}?(?:is|are) ", claim)
    return first_clause(found[0].rsplit(maxsplit=1)[0], True) if found else None


def without_modifiers(claim: str, doubtful: Container[str], known: Container[tuple[str, str]]) -> str:
    """Drop each `doubtful` stem that only qualifies the next word, if the pair that this leaves is a `known` one."""
    kept, words = list[str](), claim.split()
    for word, following in pairwise(words):
        qualifies = kept and word.isalpha() and stems(following) and kept[-1] not in ("is", "are", "being")
        if not (qualifies and stem(word) in doubtful and _pair(kept[-1], following) in known):
            kept.append(word)
    return _articles(" ".join(kept + words[-1:]))


def word_pairs(claims: Iterable[str]) -> set[tuple[str, str]]:
    return {_pair(*pair) for claim in claims for pair in pairwise(claim.split())}


def names_in(answers: Iterable[str]) -> set[str]:
    """In lower case: numbers, words that mostly have a capital within a sentence, and first words that always do."""
    votes, firsts = Counter[str](), set[str]()
    for words in (words_of(_plainer(answer)) for answer in answers):
        firsts.update(word.lower() for word in words[:1] if word[0].isupper() and not _OPENING.fullmatch(word))
        for word in words[1:]:
            votes[word.lower()] += 1 if is_name(word) else -1
    names = {word for word, count in votes.items() if count > 0} | (firsts - votes.keys())
    return {word for word in names if not is_stop_word(word)}


def is_name(word: str) -> bool:
    return not _NOT_A_NAME.fullmatch(word) and any(letter.isupper() or letter.isdigit() for letter in word)


def words_of(claim: str) -> list[str]:
    """In their own case."""
    return _WORD.findall(claim)


def content_words(claim: str) -> list[str]:
    return [word for word in words_of(claim.lower()) if not is_stop_word(word) and word not in _EMPTY]


@functools.lru_cache(maxsize=4096)
def stems(claim: str) -> frozenset[str]:
    return frozenset(map(stem, content_words(claim)))


def stem(word: str) -> str:
    """The same for "drives" and "driving", and for "runs" and "running"."""
    root = re.sub(r"(?:'s|ing|ed|es|s|e)$", "", word) if len(word) > 3 else word
    return re.sub(r"(.)\1$", r"\1", root if len(root) > 1 else word)


def _plainer(text: str) -> str:
    return _WORD.sub(lambda found: _PLAINER.get(found[0], found[0]), text)


def _pair(first: str, second: str) -> tuple[str, str]:
    return re.sub(r"^(?:an|the)$", "a", first.lower()), second.rstrip(".,")


def _articles(text: str) -> str:
    """Put right each "a" or "an" whose next word has gone."""
    vowel = re.compile(r"(?!us|uni|uk|ut|one|eu)[aeiou]|hour|SUV|LED|ATV")
    return re.sub(r"\b([Aa])n? (?=(\w+))", lambda found: found[1] + ("n " if vowel.match(found[2]) else " "), text)
