"""A detailed caption from a small VLM: the subject, what it does in order, the setting and the light.

Each sentence has a question and a vote of its own, and is left out unless all its words are likely.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vidcap.pretrained.siglip import Fit
from vidcap.pretrained.vlm.asking import Asking, Claims
from vidcap.pretrained.vlm.chat import Answer, Question, View
from vidcap.pretrained.vlm.voting import SURE, Ballot
from vidcap.text.claims import stems

_MOST_PARTS, _TRIES = 3, 4
_UNSEEN = 0.3  # a word is new if its chance was under this in every earlier part
_ASPECTS = {
    "setting": Question("Where does this take place? Answer briefly.", 14, begun=" The setting is"),
    "background": Question("Describe the background in one short sentence.", 16, begun=" In the background there"),
    "place": Question("Is it indoors or outdoors?", 4, begun=" It is"),
}
_LINKS = ("Then", "Finally,")
_GIVEN = stems("background wearing man woman boy girl child chef")  # by the questions
_AGREED = 0.8  # of the answers, for indoors or outdoors
_TIMES = {"daytime": "in daylight", "sunset": "at sunset", "dusk": "at dusk", "nighttime": "at night"}
_CLEAR_LEAD = 0.018  # of another time's fit over the daytime's
_LONE_PERSON = re.compile(r"A (man|woman|boy|girl|child|chef) (?!.*\b(?:(?:wo)?man|boy|girl|child|person|people)\b)")


@dataclass(frozen=True)
class _Part:
    """What was said of one stretch of a clip."""

    account: Claims
    aspects: dict[str, list[Answer]]
    fit: Fit | None


def paragraphs(asking: Asking, view: View, light: str | None, most: int, each: int) -> list[str]:
    """Up to `each`, of up to `most` sentences. They differ in the first. `light` is "dim", "bright" or unremarkable."""
    parts = [_ask(asking, part) for part in _parts(view)]
    fit = _fit_of(parts)
    answers = {name: [each for part in parts for each in part.aspects.get(name, [])] for name in [*_ASPECTS, "wear"]}
    openings, later = _story(parts, each)

    def aspect(name: str, said: str) -> str:
        ballot = Claims.of(answers[name]).ballot(fit)
        return ballot.sure(_GIVEN, stems(said))

    told = " ".join([openings[0], *later])
    wear = aspect("wear", told) if not later and _same_wearer(openings[0], answers["wear"]) else ""
    setting = aspect("setting", told)
    surroundings = [_with_light(setting, answers["place"], light, fit), aspect("background", f"{told} {setting}")]
    rest = [sentence for sentence in [wear, *later, *surroundings] if sentence][: most - 1]
    return [" ".join([opening, *rest]).strip() for opening in openings]


def _parts(view: View) -> list[View]:
    """Of two frames or more if there are enough, as one cannot show an action."""
    count = len(view.frames)
    stretches = np.array_split(range(count), min(_MOST_PARTS, count if count < 4 else count // 2))
    return [View([view.frames[at] for at in own], [view.times[at] for at in own], view.seconds) for own in stretches]


def _ask(asking: Asking, view: View) -> _Part:
    fit, questions = asking.fit(view), dict(_ASPECTS)
    with asking.vlm.about(view) as conversation:
        account = asking.account(conversation, view, fit, _TRIES)
        if wearer := _LONE_PERSON.match(account.ballot(fit).best()[0]):
            questions["wear"] = Question(f"What is the {wearer[1]} wearing?", 16, begun=f" The {wearer[1]} is wearing")
        answers = asking.answers(conversation, list(questions.values()), _TRIES)
    return _Part(account, dict(zip(questions, answers, strict=True)), fit)


def _story(parts: Sequence[_Part], each: int) -> tuple[list[str], list[str]]:
    """Ways to open, and what happens later. A part gets a sentence of its own only if it shows something new."""
    ballots, scenes = [part.account.ballot(part.fit) for part in parts], [[parts[0]]]
    for number, part in enumerate(parts[1:], 1):
        if _is_new(ballots[number], ballots[:number]):
            scenes.append([])
        scenes[-1].append(part)
    first, *others = (Claims.joined([part.account for part in own]).ballot(_fit_of(own)) for own in scenes)
    later = [ballot.best()[0] for ballot in others]
    return first.best(each), [f"{link} {text[0].lower()}{text[1:]}" for link, text in zip(_LINKS, later, strict=False)]


def _is_new(ballot: Ballot, earlier: Sequence[Ballot]) -> bool:
    words = stems(ballot.best()[0])
    sure = {word for word in words if ballot.chance(word) >= SURE} - {"person"}  # who may be the man of before
    new = [word for word in sure if all(each.chance(word) < _UNSEEN for each in earlier)]
    return len(new) >= max(1, len(words) / 3)


def _same_wearer(opening: str, answers: Sequence[Answer]) -> bool:
    wearer = _LONE_PERSON.match(opening)
    return bool(wearer and answers and all(each.text.startswith(f"The {wearer[1]} ") for each in answers))


def _with_light(setting: str, places: Sequence[Answer], light: str | None, fit: Fit | None) -> str:
    votes = {place: sum(f"is {place}" in each.text for each in places) for place in ("indoors", "outdoors")}
    place = next((place for place, count in votes.items() if count >= _AGREED * len(places)), None)
    if not (setting or place):
        return f"The light is {light}." if light else ""
    lit = (place == "outdoors" and fit and _time_of_day(fit, light)) or (light and f"in {light} light")
    return ", ".join(filter(None, [setting.removesuffix(".") or f"It is {place}", lit])) + "."


def _time_of_day(fit: Fit, light: str | None) -> str | None:
    """From SigLIP, as the model guesses at it."""
    day, *_ = cosines = fit.of_words(list(_TIMES))
    sure = cosines.max() - day > _CLEAR_LEAD or (cosines.max() == day and light != "dim")
    return list(_TIMES.values())[int(cosines.argmax())] if sure else None


def _fit_of(parts: Sequence[_Part]) -> Fit | None:
    """With each word's mean over the parts."""
    if not (fits := [part.fit for part in parts if part.fit]):
        return None
    return replace(fits[0], of_words=lambda words: np.mean([each.of_words(words) for each in fits], axis=0))
