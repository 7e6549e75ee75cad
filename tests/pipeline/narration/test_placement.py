from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidcap.pipeline.narration.placement import MARGIN, Take, Voiced, place, wordings


def cue(start, end, *seconds, text=None, own=True):
    texts = [text] if text else [f"cue{start}", f"short{start}"]
    return Voiced(start, end, tuple(map(Take, texts, seconds)), own)


def timing(cues, speech=(), **options):
    return [(each.number, round(each.start, 2), each.tempo) for each in place(cues, speech, 100, **options).placed]


@pytest.mark.parametrize(
    ("cues", "speech", "expected"),
    [
        ([cue(5, 10, 3)], [], [(0, 5, 1)]),
        ([cue(5, 10, 3)], [(0, 6)], [(0, 6.25, 1)]),
        ([cue(5, 10, 3)], [(7.5, 20)], [(0, 4.25, 1)]),  # just before its shot
        ([cue(5, 10, 3)], [(0, 5), (8.2, 20)], [(0, 5.25, 1.16)]),
        ([cue(5, 10, 3)], [(0, 5), (7, 20)], []),
        ([cue(5, 5, 6)], [(0, 4.75)], [(0, 5, 1.25)]),  # a person's cue may outlast its span
        ([cue(5, 6, 6, own=False)], [], []),
        ([cue(98, 100, 3)], [], [(0, 97, 1)]),
        # The first would take all of the pause, and leave none for the other two.
        ([cue(0, 2, 7), cue(2, 4, 3), cue(4, 6, 3)], [(8.5, 20)], [(1, 1, 1), (2, 4.25, 1)]),
    ],
)
def test_where_and_how_fast_cues_are_spoken(cues, speech, expected):
    assert timing(cues, speech) == expected


def test_a_shorter_wording_is_the_last_resort():
    wordy = [cue(5, 10, 4, 2, own=False)]
    assert place(wordy, [(0, 5), (9, 20)], 100).placed[0].take.seconds == 4
    assert place(wordy, [(0, 5), (8, 20)], 100).placed[0].take.seconds == 2


def test_a_model_does_not_repeat_what_was_just_said():
    texts = {0: "A man rides a bike.", 5: "A ball goes up.", 10: "The man rides his bike.", 15: "A ball goes down."}
    cues = [cue(start, start + 5, 2, text=text, own=False) for start, text in (texts | {60: texts[0]}).items()]
    assert [number for number, *_ in timing(cues)] == [0, 1, 3, 4] and not place(cues, [], 100).dropped
    assert [number for number, *_ in timing(cues, [(0, 5)])] == [1, 2, 3, 4]  # now it is news
    assert len(timing(cues, quietest=lambda start, end: start)) == 5  # holding the picture leaves nothing out
    assert len(timing([cue(start, start + 5, 2, text="Again.") for start in (0, 5)])) == 2


def test_the_film_is_held_in_a_breath_or_else_between_words():
    quietest = {"quietest": lambda start, end: start + 0.7}
    assert timing([cue(5, 10, 3)], [(0, 7), (7.2, 20)], **quietest) == [(0, 7.1, 1)]
    assert timing([cue(5, 10, 3)], [(0, 20)], **quietest) == [(0, 5.7, 1)]
    assert not place([cue(5, 10, 3)], [], 100, **quietest).placed[0].held


steps = st.floats(0.05, 8)


@given(
    st.lists(st.tuples(steps, steps, steps, st.booleans()), max_size=12), st.lists(steps, max_size=20), st.booleans()
)
def test_narration_is_in_order_near_its_span_and_never_over_speech(drawn, gaps, pause):
    starts, edges = accumulate(step for step, *_ in drawn), list(accumulate(gaps))
    cues = [cue(start, start + span, said, own=own) for start, (_, span, said, own) in zip(starts, drawn, strict=True)]
    speech, length = list(zip(edges[::2], edges[1::2], strict=False)), max((each.end for each in cues), default=1)
    placed, dropped = place(cues, speech, length, (lambda start, end: end) if pause else None)
    assert sorted([each.number for each in placed] + dropped) == list(range(len(cues)))
    assert not (pause and dropped) and (pause or not any(each.held for each in placed))
    spans = [(each.start, each.start + each.seconds * (not each.held)) for each in placed]
    assert all(one[1] <= other[0] + 1e-6 for one, other in pairwise([(0, 0), *spans, (length, length)]))
    for each, (start, end) in zip(placed, spans, strict=True):
        own = cues[each.number]
        assert own.start - 2 <= start and (start if own.own else end) <= own.end + 2
        assert each.held or all(max(opens - end, start - closes) > MARGIN - 1e-6 for opens, closes in speech)


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A person is cutting a pepper on a board.", ["=", "A person is cutting a pepper."]),
        ("A man with a long, white beard is holding a black and white dog.", ["="]),
        ("A man and a woman are dancing.", ["="]),
        (
            "The video shows a dog running on a beach.",
            ["There is a dog running on a beach.", "There is a dog running."],
        ),
        (
            "A woman is walking her dog in a park, holding a red umbrella while the rain falls on the path.",
            ["A woman is walking her dog in a park, holding a red umbrella.", "A woman is walking her dog."],
        ),
        ("A boat crosses the lake. It is red.", ["=", "A boat crosses the lake."]),
        ("一个男人在跑步。", ["="]),
    ],
)
def test_a_caption_is_shortened_only_where_a_phrase_ends(caption, expected):
    assert wordings(caption) == [caption if each == "=" else each for each in expected]
