import shutil
from itertools import pairwise
from pathlib import Path

import av
import pytest

import vidcap
from tests.support import joined, needs_ffmpeg, noise_video
from vidcap.data.examples import Example
from vidcap.files import file_digest
from vidcap.pipeline.corpus.corrections import usable_corrections, with_corrections
from vidcap.text.cues import Cue
from vidcap.workspace import Workdir, feedback
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.scripts.editor import Editor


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
    correct("first", 0, 1)
    with workdir.corrections.open("a") as file:
        file.write('{"format": 3, "id')
    correct("second", 1, 2)
    workdir.corrections.touch()
    assert [each.caption for each in feedback.corrections(workdir).values()] == ["first", "second"]
    assert "line 2 cannot be read" in caplog.text


def test_a_correction_replaces_a_models_segment_that_it_mostly_covers():
    def segment(start, end, *captions):
        return Example(f"a@{start}", "a", "a", captions, "train", start, end)

    examples = [segment(0, 2, "guess"), segment(2, 4, "guess"), segment(4, 6, "guess", "mine")]
    found = with_corrections(examples, [segment(1.5, 5.5, "new")], set(), {e.id: ("guess",) for e in examples})
    assert found == [segment(0, 2, "guess"), segment(4, 6, "mine"), segment(1.5, 5.5, "new")]


def correct(caption, start=None, end=None, video=None):
    path, digest = Path(video or "a"), file_digest(Path(video)) if video else "a"
    with feedback.editing(path.stem, path, digest, Workdir.at(None)) as script:
        Editor(script, script.version).correct(None if start is None else (start, end), caption)


def lines(*ends):
    """Of a video whose cues end at these times, and say "0", "1" and so on."""
    cues = [Cue(start, end, str(number)) for number, (start, end) in enumerate(pairwise([0, *ends]))]
    found = feedback.script_of("a", Workdir.at(None)).lines(cues)
    return [(line.start, line.end, line.caption) for line in found]


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ((2, 6, 8), [(0, 2, "0"), (2, 6, "mine"), (6, 8, "2")]),
        ((8,), [(0, 2, "0"), (2, 6, "mine"), (6, 8, "0")]),
        ((3, 5, 8), [(0, 2, "0"), (2, 6, "mine"), (6, 8, "2")]),
        ((1.667, 6.333, 8), [(0, 1.667, "0"), (2, 6, "mine"), (6.333, 8, "2")]),
    ],
)
def test_a_correction_stands_wherever_a_new_model_puts_its_cues(ends, expected):
    correct("mine", 2, 6)
    assert lines(*ends) == expected


def test_a_removed_upload_is_not_trained_on(work):
    upload = noise_video(Path("a.mp4"))
    (folder := work / "uploads" / file_digest(upload)).mkdir(parents=True)
    correct("mine", video=upload.rename(folder / "a.mp4"))
    assert len(usable_corrections([], Workdir(work))) == 1
    shutil.rmtree(folder)
    assert not usable_corrections([], Workdir(work))


def test_caption_gives_the_correction_and_evaluate_the_models_words(project, cli, work, without_java):
    correct("a zebra grazes", video="videos/clip1.mp4")
    assert vidcap.load().caption("videos/clip1.mp4") == "a zebra grazes"
    assert "00:00:02.000\na zebra grazes" in cli("caption", "videos/clip1.mp4", "--format", "vtt").stdout
    assert cli("caption", "videos/clip1.mp4", "--segments", 8).stdout.endswith("\ta zebra grazes\n")
    assert vidcap.evaluate(split="train").captions["clip1"] == project["clip1"]
    cli("caption", "videos/clip1.mp4", "videos/clip2.mp4", "--sidecar")
    sidecars = [file_digest(Path(f"videos/clip{number}.txt")) for number in (1, 2)]
    assert Catalogue(Workdir(work)).written_by(sidecars) == dict(zip(sidecars, ["", "sibnet"], strict=True))


@needs_ffmpeg
def test_a_corrected_cue_is_rendered_however_the_video_is_cut(project, cli):
    film = joined(Path("film.mp4"), [f"videos/clip{n}.mp4" for n in (0, 1, 2)])
    correct("a zebra grazes", 2, 4, video=film)
    rows = vidcap.load().caption_all(film, segments=3).captions
    assert [(row.start, row.end, row.corrected) for row in rows] == [(0, 2, False), (2, 4, True), (4, 6, False)]
    cli("render", film, "-o", "out.mkv", "--segments", 2)
    with av.open("out.mkv") as container:
        cues = [bytes(packet).decode() for packet in container.demux(subtitles=0) if packet.size]
    assert cues == [project["clip0"], "a zebra grazes", project["clip2"]]
