import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vidcap.text.claims import (
    is_name,
    names_in,
    plain_claim,
    shortenings,
    stems,
    unnamed,
    without_colours,
    without_modifiers,
    word_pairs,
    words_of,
)
from vidcap.text.english import dangles


@pytest.mark.parametrize(
    ("answer", "claim"),
    [
        ("A man in a dark blue jacket and yellow pants is speaking to us.", "A man is talking to us."),
        ("A woman with long hair, wearing a red dress, sings on a stage.", "A woman sings on a stage."),
        ("A man in a suit and a woman in a dress are dancing.", "A man and a woman are dancing."),
        ("A man with a dog is walking.", "A man with a dog is walking."),
        ("A woman in a hat and a child are playing.", "A woman in a hat and a child are playing."),
        ("A large, majestic elephant named Tanya is walking.", "An elephant is walking."),
        ("A blue Toyota Tacoma truck is parked.", "A blue truck is parked."),
        ("A red Jeep Wrangler is climbing a hill.", "A red jeep is climbing a hill."),
        ("An iPhone case is on a TV stand.", "A case is on a TV stand."),
        ("The video shows a stream flowing through a serene forest, with", "A stream is flowing through a forest."),
        ("The video shows two men sitting at a table.", "Two men are sitting at a table."),
        ("The video shows a tall building in a city.", "There is a tall building in a city."),
        ("a person is cooking.", "A person is cooking."),
    ],
)
def test_an_answer_becomes_a_plain_claim(answer, claim):
    assert plain_claim(answer, answer.endswith(".")) == claim


def test_a_colour_goes_only_where_it_qualifies_something():
    assert without_colours("An orange and white cat is eating an orange.") == "A cat is eating an orange."
    assert without_colours("A man is pouring orange juice.") == "A man is pouring orange juice."


def test_a_claim_is_shortened_only_to_whole_sentences():
    claim = "A man is looking at a box filled with toys in a shop."
    assert list(shortenings(claim)) == [
        claim,
        "A man is looking at a box filled with toys.",
        "A man is looking at a box.",
    ]


@pytest.mark.parametrize("marks", ["a yellow and black stripe", "orange and white fins", "a long pink and grey tail"])
def test_a_claim_is_not_cut_between_two_colours(marks):
    assert list(shortenings(f"There is a fish with {marks}."))[1:] == ["There is a fish."]


def test_a_doubtful_modifier_goes_only_if_another_answer_does_without():
    claim, doubtful = "A man is eating a hot dog on an old bench.", stems("hot old")
    known = word_pairs(["A man is sitting on the bench."])
    assert without_modifiers(claim, doubtful, known) == "A man is eating a hot dog on a bench."


def test_names_are_the_words_that_mostly_have_capitals():
    answers = ["A boy plays Minecraft.", "A Boy plays minecraft on TV.", "A boy plays Minecraft 2."]
    assert names_in(answers) == {"minecraft", "2"}
    assert names_in(["Mario is jumping.", "Two men are jumping.", "Water is falling.", "A jet of water."]) == {"mario"}
    assert unnamed("Mario is jumping on a red pipe.", {"mario"}) == "Something is jumping on a pipe."
    assert unnamed("An F1 nascar car is racing.", {"nascar"}) == "A car is racing."
    assert unnamed("Ann Lee, CEO of Acme, is talking.", {"ann"}) == "Something is talking."
    assert unnamed("A red Ferrari F40 is passing the ferrari.", {"ferrari"}) == "Something is passing something."


@settings(derandomize=True)
@given(
    st.lists(st.sampled_from("a an the red dog, Rex 7 is small hat in with and named running".split())), st.booleans()
)
def test_every_form_of_a_claim_is_a_sentence(words, finished):
    claim = plain_claim(" ".join(["A", "dog", "is", "running", *words]), finished)
    for form in (*shortenings(claim), without_colours(claim), nameless := unnamed(claim, ())):
        assert form.startswith("A dog is running") and form.endswith(".") and not dangles(form)
    assert not any(map(is_name, words_of(nameless)[1:]))
