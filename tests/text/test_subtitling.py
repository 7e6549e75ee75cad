from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidcap.errors import UsageError
from vidcap.text.cues import Cue
from vidcap.text.languages import language_code, parse_language
from vidcap.text.subtitling import fitted, spread, subtitles_of, unbroken

WORDS = st.sampled_from(
    [" the", " and", " harbour", " Dr.", " yes,", " no.", " extraordinarily", "港", "です。", " " + "x" * 60]
)


def texts(text, seconds):
    return [cue.caption for cue in subtitles_of(spread(Cue(0, seconds, text)))]


@given(st.lists(st.tuples(WORDS, st.sampled_from([0, 0, 0.3, 2]), st.floats(0, 1.5)), max_size=60))
def test_every_word_is_shown_once_in_a_cue_that_fits_and_is_timed_to_it(spoken):
    words, time = [], 0.0
    for text, pause, length in spoken:
        words.append(Cue(time + pause, time := time + pause + length + 0.1, text))
    cues = subtitles_of(words)
    assert "".join("".join(cue.caption for cue in cues).split()) == "".join(word.caption.strip() for word in words)
    for cue in cues:
        lines = cue.caption.split("\n")
        assert len(lines) <= 2 and all(0 < len(line) <= 42 for line in lines) and 0 < cue.end - cue.start <= 7.5
        assert any(word.start - 0.2 <= cue.start <= word.end for word in words)
    assert all(cue.end <= following.start for cue, following in pairwise(cues))


def test_cues_and_lines_break_at_phrases():
    said = "We went down to the harbour with Dr. Marsh, because the boats were coming in."
    said += " Nobody on the quay spoke a word to us."
    assert texts(said, 8) == [
        "We went down to the harbour\nwith Dr. Marsh,",
        "because the boats were coming in.\nNobody on the quay spoke a word to us.",
    ]


def test_a_pause_ends_a_cue_and_a_short_one_stays_to_be_read():
    assert subtitles_of([Cue(1, 1.2, " Yes"), Cue(5, 5.4, " no")]) == [Cue(1, 2, "Yes"), Cue(5, 6, "no")]


def test_wide_letters_count_twice_and_join_without_a_space():
    (cue,) = texts("港" * 30, 5)
    assert cue == "港" * 15 + "\n" + "港" * 15 and unbroken(cue) == "港" * 30 and unbroken("a\nb") == "a b"


def test_somebodys_own_cue_is_changed_only_if_it_does_not_fit():
    assert fitted(short := Cue(1, 20, "- Yes?\n- No.")) == [short]
    parts = fitted(Cue(1, 9, long := " ".join(["One more line of words."] * 6)))
    assert (parts[0].start, parts[-1].end, " ".join(unbroken(part.caption) for part in parts)) == (1, 9, long)
    assert max(len(line) for part in parts for line in part.caption.split("\n")) <= 42


def test_languages_by_any_name():
    assert {language_code(name) for name in ("sv", "SWE", "sv-SE", "swedish")} == {"sv"}
    assert [language_code(name) for name in ("ger", "deu", "cmn", "nob", "und", "old", "")] == [
        "de",
        "de",
        "zh",
        "no",
        None,
        None,
        None,
    ]
    with pytest.raises(UsageError, match="'Klingonish' is not a language"):
        parse_language("Klingonish")
