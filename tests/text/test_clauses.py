import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vidcap.text.english import dangles, first_clause, has_whole_clause, without_preamble, without_repeats


@pytest.mark.parametrize(
    ("said", "finished", "clause"),
    [
        ("A man is cooking eggs, and he is smiling.", True, "A man is cooking eggs."),
        ("A man and a woman are dancing while a band", False, "A man and a woman are dancing."),
        ("A dog is seen running on a beach, chasing a", False, "A dog is running on a beach."),
        ("A cat is in a large, dark room.", True, "A cat is in a large, dark room."),
        ("A cat is chasing a small, glowing ball.", True, "A cat is chasing a small, glowing ball."),
        ("A girl is riding a horse in a wide gre", False, "A girl is riding a horse."),
        ("A close-up of a red flower, with a blurred", False, "There is a red flower."),
        ("The video shows two dogs in a park.", True, "There are two dogs in a park."),
        ("Two dogs play in a park.", True, "Two dogs play in a park."),
        ("A road with a line on it, a car is moving.", True, "There is a road with a line on it."),
        ("A boy rides a bike, waving at us.", True, "A boy rides a bike."),
        ("A match between Ayr and the Rovers.", True, "There is a match between Ayr and the Rovers."),
        ("A video game character is jumping. It is", False, "A video game character is jumping."),
        ("A vibrant cityscape unfolds with tall towers.", True, "A vibrant cityscape unfolds with tall towers."),
        ("A robot fires lasers.", True, "A robot fires lasers."),
        ("A bottle of wine sits beside us.", True, "A bottle of wine sits beside us."),
        ("A red sports car.", True, "There is a red sports car."),
        ("The video shows horses in a river.", True, "There are horses in a river."),
        ("", True, ""),
    ],
)
def test_the_first_clause_is_a_sentence(said, finished, clause):
    assert first_clause(said, finished) == clause


@settings(derandomize=True)
@given(st.lists(st.sampled_from("a the dog, ball is are running with and while in red that".split())), st.booleans())
def test_a_clause_never_dangles_and_stopping_at_its_end_changes_nothing(words, finished):
    text = " ".join(["A", "dog", "is", "running", *words])
    clause = first_clause(text, finished)
    assert clause.endswith(".") and text.startswith(clause[:-1]) and not dangles(clause)
    if has_whole_clause(text):
        assert first_clause(f"{text} over a hill.", True) == clause


def test_a_writer_is_not_stopped_before_its_verb():
    assert not has_whole_clause("A man in a hat and a woman in")


def test_a_servers_answer_loses_its_preamble_and_its_repeats():
    assert without_preamble("In this video, a man is skiing. He falls.") == "A man is skiing. He falls."
    assert without_preamble("The image depicts a calm lake.") == "There is a calm lake."
    assert without_repeats("A dog runs. It barks. A dog runs. It barks.") == "A dog runs. It barks."
