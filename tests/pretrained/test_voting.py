"""The rules by which answers become a caption. The model is scripted here; test_vlm.py runs the real one."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from vidcap.configs.options import Prompting
from vidcap.pretrained.siglip import Fit
from vidcap.pretrained.vlm.asking import Asking, Claims
from vidcap.pretrained.vlm.chat import Answer, View
from vidcap.pretrained.vlm.paragraph import paragraphs


def claims(*texts):
    return Claims.of([Answer(text, True) for text in texts])


def judge(fits, action="yoga", of_action=0.1):
    return Fit(lambda words: np.array([fits.get(word, 0.08) for word in words]), action, of_action)


def best(*texts, fits=None, earlier=""):
    return claims(*texts).ballot(fits and judge(fits)).best(1, earlier)[0]


def test_what_the_answers_agree_on_is_kept_and_what_they_do_not_is_dropped():
    places = [f"A brown dog is chasing a ball in a {place}." for place in ("park", "yard", "field", "garden", "gym")]
    assert best(*places) == "A brown dog is chasing a ball."
    assert best(*places[:1] * 5) == places[0]
    colours = [f"A {colour} dog is chasing a ball." for colour in ("brown", "black", "white", "grey", "red")]
    assert best(*colours) == "A dog is chasing a ball."


def test_the_frames_can_outvote_the_answers():
    gorilla, chimpanzee = "A gorilla is climbing a tree.", "A chimpanzee is climbing a tree."
    said = [gorilla] * 3 + [chimpanzee] * 2
    assert best(*said) == gorilla and best(*said, fits={"chimpanzee": 0.13}) == chimpanzee


def test_an_action_beats_a_posture_that_has_more_votes():
    assert best(*["A man is standing in a room."] * 3, "A man is speaking in a room.") == "A man is talking in a room."


def test_an_action_on_which_no_two_answers_agree_is_not_told():
    verbs = "singing", "painting", "reading", "cooking", "dancing", "sweeping", "typing", "falling"
    assert best(*(f"A man is {verb}." for verb in verbs)) == "There is a man."


def test_no_name_is_given_however_many_answers_have_it():
    named = ["A Ferrari is racing on a track."] * 5
    assert best(*named, "A ferrari is racing on a track.", "A car is racing.") == "A car is racing."
    assert best(*named) == "Something is racing on a track."


@pytest.mark.parametrize(
    ("log_odds", "subjects"), [(1, {"man", "person", "river"}), (0, {"man", "river"}), (-1, {"river"})]
)
def test_a_person_needs_the_models_own_word_that_one_is_visible(log_odds, subjects):
    said = claims("A man is wading.", "A person is wading.", "A river is flowing.")
    assert {each.split()[1] for each in said.without_invented_people(log_odds).said} == subjects


def test_a_person_whom_nearly_all_answers_have_stays_unless_the_model_is_sure():
    said = claims(*["A man is wading."] * 9, "A river is flowing.")
    assert said.without_invented_people(-1) == said and said.without_invented_people(-2).said == said.said[-1:]


def test_a_films_line_leaves_out_what_the_last_one_said_unless_it_is_the_same_line():
    line, earlier = "A woman is reading a letter in a kitchen.", "A man is cooking in a kitchen."
    assert best(line) == line and best(line, earlier=earlier) == "A woman is reading a letter."
    assert best("A man cooks in the kitchen.", earlier=earlier) == earlier


def test_no_doubtful_word_is_said_for_being_new():
    said = ["A man is aiming a gun."] * 3 + ["A woman is aiming a gun."] * 2 + ["A gun is firing."] * 3
    assert best(*said, earlier="A man is running.") == said[0]


def test_further_captions_each_add_something():
    said = claims(
        "A dog is running on a beach.", "A dog is running.", "A dog is running on a beach.", "A dog is barking."
    )
    assert said.ballot(None).best(5) == ["A dog is running on a beach.", "A dog is barking."]


class Scripted:
    """Each frame is a script: what happens in it, and how to end each answer that is begun for it."""

    @contextmanager
    def about(self, view):
        self._script = view.frames[0]
        yield self

    def answers(self, questions):
        return [Answer(self._answer(number, each), True) for number, each in enumerate(questions)]

    def _answer(self, number, question):
        for word, endings in self._script.items():
            if word in question.instruction:
                return f"{question.begun.removesuffix(' A')} {endings[number % len(endings)]}.".strip()
        return self._script["happens to be"] if question.begun in ("", " A") else ""


@pytest.mark.parametrize(
    ("of_action", "of_boxing", "action"), [(0.19, 0.1, "arm wrestling"), (0.14, 0.1, "boxing"), (0.15, 0.14, "boxing")]
)
def test_the_model_is_told_of_an_action_only_if_it_is_plain_and_was_missed(of_action, of_boxing, action):
    script = {"happens to be": "A man is boxing.", "This is arm wrestling": ["A man is arm wrestling"]}
    fits = {"boxing": of_boxing, "arm": 0.03}
    matcher = SimpleNamespace(fit=lambda frames: judge(fits, "arm wrestling", of_action))
    assert Asking(Scripted(), matcher, Prompting()).captions(View([script] * 2), 1) == [f"A man is {action}."]


@pytest.mark.parametrize(("described", "subject"), [("A river is flowing", "river"), ("A man is wading", "man")])
def test_another_models_person_needs_a_witness_among_its_plainer_answers(described, subject):
    script = {"happens to be": "A man is fishing in a river.", "caption": [described]}
    assert Asking(Scripted(), None, Prompting()).captions(View([script] * 2), 1)[0].startswith(f"A {subject} ")


def paragraph(*scripts, light=None, most=5, matcher=None):
    view = View([script for script in scripts for _ in range(2)], range(2 * len(scripts)), 6)
    return paragraphs(Asking(Scripted(), matcher, Prompting("detailed")), view, light, most, 1)[0]


COOK = {
    "happens to be": "A woman is slicing onions.",
    "wearing": ["a red apron"],
    "Where": ["a kitchen"],
    "background": ["is a stove", "is a clock", "is a cat", "is a door"],
    "indoors": ["indoors"],
}


def test_a_paragraph_has_only_the_sentences_that_the_answers_agree_on():
    sentences = (
        "A woman is slicing onions.",
        "The woman is wearing a red apron.",
        "The setting is a kitchen, in dim light.",
    )
    assert paragraph(COOK, COOK, COOK, light="dim") == " ".join(sentences)
    assert paragraph(COOK, COOK, most=2) == " ".join(sentences[:2])


def test_a_paragraph_tells_what_is_new_in_order():
    frying, cat = (COOK | {"happens to be": text} for text in ("A woman is frying eggs.", "A cat is drinking milk."))
    assert paragraph(COOK, frying, cat, most=3) == (
        "A woman is slicing onions. Then a woman is frying eggs. Finally, a cat is drinking milk."
    )
    assert paragraph(COOK, frying, COOK, most=3).count("onions") == 1


@pytest.mark.parametrize(
    ("fits", "light", "ending"),
    [
        ({"daytime": 0.09}, None, "It is outdoors, in daylight."),
        ({"daytime": 0.09}, "dim", "It is outdoors, in dim light."),
        ({"nighttime": 0.11}, "dim", "It is outdoors, at night."),
        ({"dusk": 0.09}, None, "It is outdoors."),
    ],
)
def test_the_time_of_day_is_given_only_if_it_is_clear(fits, light, ending):
    matcher = SimpleNamespace(fit=lambda frames: judge(fits))
    script = {"happens to be": "A river is flowing.", "indoors": ["outdoors"]}
    assert paragraph(script, light=light, matcher=matcher) == f"A river is flowing. {ending}"
