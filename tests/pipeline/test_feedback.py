from vidcap.data.examples import Example
from vidcap.pipeline.corpus.corrections import with_corrections
from vidcap.workspace import feedback
from vidcap.workspace.workdir import Workdir


def clip(name, split, *captions):
    return Example(name, name, name, captions, split)


def test_a_correction_trains_unless_that_would_change_a_given_test_set(caplog):
    examples = [clip("a", "train", "old"), clip("b", "val", "old"), clip("c", "test", "old")]
    corrected = [clip(name, "train", "new") for name in "abcd"]
    assert with_corrections(examples, corrected, {"a", "c"}, {}) == [
        clip("a", "train", "new", "old"),
        clip("b", "train", "new", "old"),
        clip("c", "test", "old"),
        clip("d", "train", "new"),
    ]
    assert "Left out 1 correction of validation or test clips: c" in caplog.text


def test_a_correction_replaces_only_what_a_model_wrote():
    examples = [clip("a", "train", "mine", "guess", "same", "same"), clip("b", "train", "guess")]
    corrected = [clip(name, "train", "new") for name in "ab"]
    found = with_corrections(examples, corrected, set(), {"a": ("guess", "same")})
    assert [example.captions for example in found] == [("new", "mine", "same"), ("new", "guess")]


def test_a_line_that_a_crash_cut_short_costs_no_other(work, caplog):
    workdir = Workdir(work)
    first, second = (feedback.Correction("a", "a.mp4", name, None, None, "two\nlines\u2028") for name in "ab")
    feedback.record(first, workdir)
    with workdir.corrections.open("a") as file:
        file.write('{"format": 1, "id')
    feedback.record(second, workdir)
    assert list(feedback.corrections(workdir).values()) == [first, second]
    assert "line 2 cannot be read" in caplog.text
