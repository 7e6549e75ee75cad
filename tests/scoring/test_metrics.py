import os

import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from tests.support import needs_java
from vidcap.scoring import score
from vidcap.scoring.java import JavaUnavailable, meteor
from vidcap.scoring.tables import Scored, paired_interval

SAID = {"a": "A dog\rruns in the park.", "b": "a cat\u2028sleeps on\fa sofa", "c": "Two men ||| are talking"}
TRUTH = {
    "a": ["A dog runs in a park.", "the dog\vis running"],
    "b": ["a cat sleeps on a bed"],
    "c": ["two men are talking loudly", "people ||| chat"],
}
TOKENIZED_SAID = {"a": ["a dog runs in the park"], "b": ["a cat sleeps on a sofa"], "c": ["two men | | | are talking"]}
TOKENIZED_TRUTH = {
    "a": ["a dog runs in a park", "the dog is running"],
    "b": ["a cat sleeps on a bed"],
    "c": ["two men are talking loudly", "people | | | chat"],
}


def by_pycocoevalcap():
    bleu = Bleu().compute_score(TOKENIZED_TRUTH, TOKENIZED_SAID, verbose=0)[0]
    others = {
        name: kind().compute_score(TOKENIZED_TRUTH, TOKENIZED_SAID)[0]
        for name, kind in (("rouge_l", Rouge), ("cider", Cider))
    }
    return {name: 100 * value for name, value in ({f"bleu{n + 1}": bleu[n] for n in range(4)} | others).items()}


@pytest.mark.slow
@needs_java
def test_scores_equal_pycocoevalcaps_even_under_a_decimal_comma_locale(monkeypatch):
    expected = by_pycocoevalcap() | {"meteor": 100 * Meteor().compute_score(TOKENIZED_TRUTH, TOKENIZED_SAID)[0]}
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    scores = score(SAID, TRUTH)
    assert scores.overall == pytest.approx(expected)
    # What the bootstrap resamples must add up to the same scores. This rival scores 0.
    rival = Scored(
        {clip: dict.fromkeys(each, 0) for clip, each in scores.per_clip.items()},
        {clip: {name: [0] * len(row) for name, row in each.items()} for clip, each in scores.counts.items()},
    )
    found = {name: paired_interval(name, [Scored(scores.per_clip, scores.counts)], [rival]).value for name in expected}
    assert found == pytest.approx(expected)


def test_without_java_only_meteor_is_missing(without_java):
    scores = score(SAID, TRUTH)
    assert scores.overall == pytest.approx(by_pycocoevalcap() | {"meteor": None})
    assert "Java is not installed" in scores.notes[0]


@pytest.mark.parametrize("status", [0, 1])
def test_a_jvms_error_text_is_not_taken_for_captions(status, monkeypatch, tmp_path):
    (tmp_path / "java").write_text(f"#!/bin/sh\necho Could not reserve enough space\nexit {status}\n")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    scores = score(SAID, TRUTH)
    assert scores.overall == pytest.approx(by_pycocoevalcap() | {"meteor": None})
    assert "Could not reserve" in scores.notes[0]
    with pytest.raises(JavaUnavailable):
        meteor(["a dog"], [["a dog"]])


def test_one_clip_gets_a_note_on_cider():
    scores = score({"a": "a dog"}, {"a": ["a dog"]}, java=False)
    assert scores.overall["cider"] == 0
    assert "one clip" in scores.notes[0]


def test_the_bootstrap_interval_is_about_two_standard_errors():
    def run(values):
        return [Scored({n: {"cider": value} for n, value in enumerate(values)}, {n: {} for n in range(400)})]

    zeros = run([0] * 400)
    assert paired_interval("cider", run([-7, 13] * 200), zeros) == pytest.approx((3, 3 - 0.98, 3 + 0.98), abs=0.06)
    assert paired_interval("cider", zeros, zeros) == (0, 0, 0)
