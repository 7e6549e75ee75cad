"""A script's cues change only when they are named, and what earlier formats stored gives the cues that it gave."""

import shutil
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import FIXTURES
from vidcap.errors import UsageError, VidcapError
from vidcap.text.cues import Cue
from vidcap.workspace import Workdir, feedback
from vidcap.workspace.feedback import Correction
from vidcap.workspace.scripts import Script, uncovered
from vidcap.workspace.scripts.corrections import migrated
from vidcap.workspace.scripts.editor import Draft, Editor, Stale

ENDS = 2, 6, 10


def draft(ends=ENDS):
    """Its cues end at these times, and say "0", "1" and so on."""
    return [Cue(start, end, str(number)) for number, (start, end) in enumerate(pairwise([0, *ends]))]


def script(video="a"):
    return feedback.script_of(video, Workdir.at(None))


def shown(ends=ENDS, video="a"):
    return [(*line.span, line.caption) for line in script(video).lines(draft(ends))]


def ids():
    return [line.id for line in script().lines(draft())]


@contextmanager
def editing(ends=ENDS, unfinished=False, seen=None, video="a"):
    with feedback.editing("a", Path("a.mp4"), video, Workdir.at(None)) as own:
        yield Editor(own, own.version if seen is None else seen, lambda: Draft(draft(ends), unfinished))


def edit(action, *arguments, **options):
    with editing(**options) as editor:
        getattr(editor, action)(*arguments)
    return editor.script.steps[-1].change.key


def undo(**options):
    return edit("undo", script(options.get("video", "a")).last_step().change.key, **options)


def stored(start, end, caption, **more):
    feedback.record(Correction("a", "a.mp4", "a", start, end, caption, **more), Workdir.at(None))


def test_an_edit_leaves_the_cues_that_it_overlaps():
    edit("edit", ids()[1], (2, 6), "mine")
    edit("add", (3, 4), "inside")
    edit("edit", ids()[0], (0, 10), None)
    assert shown() == [(0, 10, "0"), (2, 6, "mine"), (3, 4, "inside"), (6, 10, "2")]


def test_a_correction_by_time_cuts_a_persons_cue_into_parts_that_are_edited_apart():
    edit("correct", (1, 9), "long")
    edit("correct", (4, 5), "short")
    edit("edit", ids()[1], None, "first part")
    assert shown() == [(0, 1, "0"), (1, 4, "first part"), (4, 5, "short"), (5, 9, "long"), (9, 10, "2")]
    edit("correct", (3.9, 10), "over")
    assert [words for *_, words in shown()] == ["0", "first part", "over", "short", "long"]


def test_an_edited_script_outlasts_its_model_until_all_is_undone_or_it_is_drafted_again():
    edit("edit", ids()[1], None, "mine")
    edit("delete", ids()[2])
    assert shown((5, 10)) == shown(()) == [(0, 2, "0"), (2, 6, "mine")]
    edit("redraft")
    assert shown((5, 10)) == [(0, 2, "0"), (2, 6, "mine"), (6, 10, "1")]
    for _ in range(3):
        undo()
    assert shown((5, 10)) == [(0, 5, "0"), (5, 10, "1")] and not script().last_step()


def test_cues_that_the_model_has_yet_to_describe_still_come():
    edit("delete", ids()[0], ends=(2, 6), unfinished=True)
    assert shown() == [(2, 6, "1"), (6, 10, "2")]


def test_the_words_for_the_whole_video_leave_its_cues():
    edit("edit_whole", "all of it")
    assert shown() == [(0, 2, "0"), (2, 6, "1"), (6, 10, "2")] and script().whole(10).caption == "all of it"
    with pytest.raises(Stale):
        edit("edit_whole", "from another tab", seen=0)


@pytest.mark.parametrize(
    ("words", "halves"),
    [
        ("A door opens. A tall man comes in and sits.", ["A door opens.", "A tall man comes in and sits."]),
        ("A dog runs away", ["A dog", "runs away"]),
        ("Rain.", ["Rain.", "Rain."]),
    ],
)
def test_splitting_and_merging_lose_no_word(words, halves):
    edit("edit", ids()[1], None, words)
    with pytest.raises(UsageError):
        edit("split", ids()[1], 6)
    edit("split", ids()[1], 3.7)
    assert shown()[1:3] == [(2, 3.7, halves[0]), (3.7, 6, halves[1])]
    edit("merge", *ids()[1:3])
    assert shown() == [(0, 2, "0"), (2, 6, words), (6, 10, "2")]


def test_only_a_persons_words_are_corrections():
    edit("split", ids()[1], 4)
    edit("add", (1, 2), "one")
    edit("add", (1, 2), "two")
    assert [(each.span, each.caption) for each in feedback.corrections(Workdir.at(None)).values()] == [
        ((1, 2), "one two")
    ]


def test_what_another_process_adds_is_seen_and_a_newer_format_is_refused(work):
    edit("add", (1, 2), "mine")
    before = (path := Workdir(work).corrections).read_text()
    undo()
    path.write_text(before)
    assert (1, 2, "mine") in shown()
    path.write_text(before.replace('"format": 3', '"format": 4'))
    with pytest.raises(VidcapError, match="Upgrade vidcap"):
        shown()


# Earlier formats


def as_format_2_showed(lines, cues):
    """The rule of that format: later corrections take the time of earlier ones, and all take it from the model."""
    done, edits = [], []

    def drop_latest(entries, span):
        for number in [number for number, each in enumerate(entries) if each.span == span][-1:]:
            del entries[number]

    for line in lines:
        drop_latest(done, line.span) if line.undoes else done.append(line)
    for line in done:
        if line.follows:
            drop_latest(edits, line.follows)
        edits.append(line)
    timed, whole = [each for each in edits if each.span], [each.caption for each in edits if not each.span]
    own = [(part, e) for n, e in enumerate(timed, 1) for part in uncovered(e.span, [later.span for later in timed[n:]])]
    covers = [span for part, each in own for span in (part, each.hides) if span]
    words = [*whole[-1:], *(cue.caption for cue in cues[bool(whole) :])]
    found = [(*part, text) for cue, text in zip(cues, words, strict=True) for part in uncovered(cue.span, covers)]
    return sorted(found + [(a, min(b, cues[-1].end), each.caption) for (a, b), each in own if a < cues[-1].end])


spans = st.tuples(st.integers(0, 40), st.integers(1, 24)).map(lambda pair: (pair[0] / 4, sum(pair) / 4))
earlier = st.integers(0, 9)


@given(st.lists(st.tuples(st.none() | spans, st.none() | spans, st.none() | earlier, st.integers(0, 5)), max_size=9))
@settings(max_examples=200)
def test_stored_corrections_give_the_cues_that_they_gave_and_each_can_be_undone(drawn):
    lines = []
    for number, (span, hides, other, kind) in enumerate(drawn):
        named = lines[other % len(lines)].span if lines and other is not None else None
        start, end = (span if kind else named) or (None, None)
        more = {"hides": span and hides, "follows": span and named} if kind else {"undoes": True}
        lines.append(Correction("a", "a.mp4", "a", start, end, f"edit {number}", **more))
    own, states = Script(), []
    for change in migrated(lines):
        states.append(list(own.lines(draft())))
        own.apply(change)
    for ends in (ENDS, (1.5, 3, 3.5, 12)):
        assert [(*line.span, line.caption) for line in own.lines(draft(ends))] == as_format_2_showed(lines, draft(ends))
    for state in reversed(states):
        Editor(own, own.version).undo(own.last_step().change.key)
        assert list(own.lines(draft())) == state


def test_a_stored_correction_is_undone_to_the_models_words_after_other_edits():
    stored(3, 4, "mine", hides=(2, 6))
    edit("delete", ids()[0])
    edit("undo", script().last_step_of(script().cues[ids()[0]]).change.key)
    assert shown(()) == [(2, 6, "1"), (6, 10, "2")]


def test_a_stored_whole_opens_the_cues_and_a_cue_that_lasts_throughout_describes_the_video():
    stored(6, 10, "a part")
    assert script().whole(10) is None
    stored(None, None, "all of it")
    assert shown() == [(0, 2, "all of it"), (2, 6, "1"), (6, 10, "a part")] and script().whole(10).id == "whole"
    stored(0, 9.5, "throughout")
    assert script().whole(10).caption == "throughout"


def test_corrections_of_format_2_open():
    found = feedback.corrections(Workdir(FIXTURES / "feedback-2")).values()
    assert [(each.span, each.hides, each.caption) for each in found] == [((3, 4), (2, 6), "a dog runs")]


def test_a_script_of_format_3_opens_with_its_history(work):
    """It goes on from the lines of format 2. Its ratings have one that was taken back."""
    shutil.copytree(FIXTURES / "feedback-3", work)
    video = "1" * 32
    assert shown((), video) == [(0, 2, "0"), (3, 4, "a dog sleeps"), (6, 8, "2"), (7, 9, "rain"), (8, 10, "2")]
    assert [(rating.model, rating.score) for rating in feedback.ratings(Workdir(work))] == [("toy", 4)]
    for _ in range(3):
        undo(video=video)
    assert shown(video=video) == [(0, 2, "0"), (3, 4, "a dog runs"), (6, 10, "2")]
