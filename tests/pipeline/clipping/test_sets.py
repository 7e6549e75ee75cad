import csv
import json
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vidcap
from tests.support import AWKWARD, FIXTURES, TINY_BACKBONE, VIDCAP, stored
from tests.support.chat_server import refusal
from tests.support.films import blurred, dissolved, film, frames_in, plain, shot
from vidcap.data.annotations.rows import ReadOptions
from vidcap.pipeline.clipping import file_stem
from vidcap.pipeline.corpus import gather
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue

SHAPE = {"length": 17, "fps": 16}
FLAGS = "--length", 17, "--fps", 16


def cut(paths="footage", **options):
    return vidcap.clips(paths, "set", **{"captions": False} | SHAPE | options)


def rows():
    return [json.loads(line) for line in Path("set/metadata.jsonl").read_text().splitlines()]


def sidecars():
    return [Path("set", row["file_name"]).with_suffix(".txt") for row in rows()]


@pytest.fixture
def footage():
    return film("footage/a.mp4", shot(0, 31), shot(1, 60))


@pytest.fixture
def served(chat_server):
    return {"captions": True, "server": chat_server.url, "model": "any"}


def test_one_command_makes_a_set_whose_captions_are_of_the_clips_own_frames(chat_server, cli):
    source = film("footage/a.mp4", shot(0, 7), shot(1, 250))
    model = "--server", chat_server.url, "--model", "any"
    said = cli("clips", "footage", "-o", "set", "--for", "wan", "--prefix", "ohwx,", *model).stdout
    assert said == "2 clips added, 0 there already, 0 failed: set\nLeft out: 1 short\n"
    assert [(row["source"], round(24 * row["start"], 3), row["end"] - row["start"]) for row in rows()] == [
        (str(source.absolute()), start, pytest.approx(81 / 16)) for start in (7, 129)
    ]
    for row, sidecar in zip(rows(), sidecars(), strict=True):
        frames, rate = frames_in(Path("set", row["media_path"]))
        assert (frames.shape, rate) == ((81, 64, 128, 3), 16)
        shutil.copy(Path("set", row["file_name"]), "alone.mp4")
        alone = cli("--workdir", "other", "caption", "alone.mp4", "--style", "detailed", *model).stdout.strip()
        assert sidecar.read_text() == row["caption"] == f"ohwx, {alone}" and alone.endswith("The camera pans right.")
    assert Image.open("set/review/contact-sheet-1-of-1.jpg").width > 800
    assert len(Catalogue(Workdir.at(None)).library()) == 2  # which is what `serve` shows


def test_what_is_unfit_is_listed_with_its_reason_and_can_be_kept(cli):
    dimmer = [(0.85 * frame).astype(np.uint8) for frame in shot(0, 36)[2:]]
    paused = shot(5, 60)[:30] + shot(5, 60)[29:30] * 30 + shot(5, 60)[30:]
    parts = shot(0, 36), plain(0, 36), blurred(shot(1, 36)), dimmer, paused, dissolved(shot(2), shot(3), 12)
    film("footage/a.mp4", *parts)
    shutil.copy("footage/a.mp4", "footage/b.mp4")
    said = cli("clips", "footage", "-o", "set", *FLAGS, "--no-captions").stdout
    assert said.startswith("5 clips added") and "1 blank, 1 freeze, 1 transition, 1 blur, 2 duplicate\n" in said
    listed = list(csv.DictReader(Path("set/review/rejected.csv").read_text().splitlines()))
    assert [(row["reason"], round(24 * float(row["start"]))) for row in listed] == [
        *[("blank", 36), ("blur", 72), ("duplicate", 108), ("freeze", pytest.approx(171, abs=3))],
        *[("transition", pytest.approx(266, abs=4)), ("duplicate", 0)],
    ]
    assert listed[2]["detail"] == f"like {rows()[0]['file_name']}" and listed[-1]["source"].endswith("b.mp4")
    added = cut(keep=["blur", "duplicate"]).added
    assert [round(24 * row["start"]) for row in rows() if Path("set", row["file_name"]) in added] == [72, 108]


@pytest.mark.parametrize("bars", [((20, 20), (0, 0), (0, 0)), ((10, 40), (0, 0), (0, 0)), ((0, 0), (64, 64), (0, 0))])
def test_bars_are_cropped_and_nothing_is_stretched(bars):
    frames = shot(0, 30)
    film("footage/a.mp4", [np.pad(frame, bars) for frame in frames])
    (clip,) = cut(size="64x64").clips
    first = frames_in(clip)[0][0]
    middles = (frames[0][(72 - side) // 2 :, (128 - side) // 2 :][:side, :side] for side in (66, 68, 70, 72))
    assert min(np.abs(np.asarray(Image.fromarray(each).resize((64, 64)), int) - first).mean() for each in middles) < 6


def test_without_options_a_clip_is_a_whole_shot_as_it_is(footage):
    made = vidcap.clips(footage, "set", captions=False)
    assert [(len(frames), frames.shape[1:3], rate) for frames, rate in map(frames_in, made.clips)] == [
        (length, (72, 128), 24) for length in (31, 60)
    ]


def test_a_second_run_adds_only_what_is_new_and_keeps_what_the_user_did(footage, served, chat_server, caplog):
    cut(**served)
    before = stored(Path("set"))
    assert not cut(**served).added and len(chat_server.requests) == 3
    assert {
        path: state for path, state in stored(Path("set")).items() if path.suffix != ".listed"
    }.items() <= before.items()

    first, second, third = sidecars()
    first.write_text("Mine.\n")
    edited = [row | {"caption": "Also mine.", "weight": 2} if number == 1 else row for number, row in enumerate(rows())]
    Path("set/metadata.jsonl").write_text("\n".join(map(json.dumps, edited)))
    third.with_suffix(".mp4").unlink()
    film("footage/b.mp4", shot(2, 30), shot(0, 31))
    made = cut(**served, again=True, prefix="ohwx")
    assert len(made.added) == 1 and len(chat_server.requests) == 4 and "1 clip that you deleted" in caplog.text
    assert [row["caption"][:10] for row in rows()] == ["Mine.", "Also mine.", "ohwx Pictu"] and rows()[1]["weight"] == 2
    assert (first.read_text(), second.read_text()) == ("Mine.\n", "Also mine.")
    cut(**served, prefix="zwx")
    assert rows()[2]["caption"].startswith("zwx Picture") and len(chat_server.requests) == 4


def test_the_next_run_completes_a_set_whose_captioning_failed(footage, served, chat_server):
    cut(prefix="ohwx")
    assert [path.read_text() for path in sidecars()] == ["ohwx"] * 3
    chat_server.answer = lambda _, asked: (
        refusal(400, "no") if asked["caption"] == chat_server.requests[0]["caption"] else None
    )
    failed, asked = cut(**served, prefix="ohwx").failed, len(chat_server.requests)
    chat_server.answer = lambda *_: None
    assert len(failed) == 1 and not cut(**served, prefix="ohwx").failed and len(chat_server.requests) == asked + 1
    assert all(row["caption"].startswith("ohwx Picture") for row in rows())


def test_a_kill_leaves_only_whole_clips_and_the_next_run_makes_the_rest():
    film("footage/a.mp4", shot(0, 320))
    command = [*VIDCAP, "clips", "footage", "-o", "set", *map(str, FLAGS), "--size", "640x360", "--no-captions"]
    with subprocess.Popen(command) as run:
        while not list(Path("set").glob("*.mp4")):
            assert run.poll() is None
            time.sleep(0.005)
        run.kill()
    assert {len(frames_in(path)[0]) for path in Path("set").glob("[!.]*.*")} == {17}
    assert cut(size="640x360").added and len(rows()) == len(list(Path("set").glob("*.mp4"))) == 12
    assert not list(Path("set").rglob("*.part"))


def test_shards_add_up_and_share_no_footage():
    for number in range(4):
        film(f"footage/{number + 3}.mp4", shot(number, 30), shot(9, 30))
    parts = [cut(shard=f"{number}/2").added for number in range(2)]
    assert all(parts) and len(parts[0] + parts[1]) == len(rows()) == 5


def test_train_takes_whole_clips_and_the_edited_captions(footage, served, tiny_weights):
    cut(**served)
    sidecars()[2].write_text("a dog runs")
    vidcap.extract("set", backbone=TINY_BACKBONE, weights=tiny_weights)
    for captions in ([], [Path("set")], [Path("set/metadata.jsonl")]):
        corpus = gather(captions, ReadOptions(), Workdir.at(None))
        assert [each.start for each in corpus.examples] == [None] * 3 and corpus.labelled_by
        assert (corpus.examples[2].captions == ("a dog runs",)) != any(path.is_file() for path in captions)


def test_a_set_among_its_footage_is_not_cut_again_and_a_bad_file_stops_no_other(footage, cli):
    shutil.copy(AWKWARD / "truncated.mkv", "footage")
    for said in ("3 clips added, 0 there", "0 clips added, 3 there"):
        result = cli("clips", "footage", "-o", "footage/set", *FLAGS, "--no-captions", status=1)
        assert result.stdout.startswith(said) and "nothing" in result.stdout and "truncated.mkv: not a" in result.stderr


def test_a_set_keeps_one_shape_until_it_is_emptied(footage, cli):
    made = cut()
    assert "its clips have 17 frames, 16 fps" in cli("clips", footage, "-o", "set", "--length", 9, status=2).stderr
    for path in made.clips:
        path.unlink()
    assert len(cut(length=33).added) == len(rows()) == 1


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--size 833x480", 2, "multiples of 2"),
        ("--size big", 2, "as in 832x480"),
        ("--for ltx --size 848x480", 2, "multiples of 32"),
        ("--for wan --length 80", 2, "Try 77 or 81"),
        ("--length 0", 2, "from 1 to"),
        ("--fps nan", 2, "from 1 to 240"),
        ("--for wan --length 801", 1, "the longest of these videos lasts 3.8 s"),
        ("--server nowhere", 2, "base address"),
        ("-o footage", 2, "files that `clips` did not make (a.mp4)"),
        ("-o footage/a.mp4", 2, "not a folder"),
    ],
)
def test_what_cannot_be_made_is_refused_before_any_work(options, status, message, footage, cli, work):
    assert message in cli("clips", "footage", "-o", "set", *options.split(), status=status).stderr
    assert not Path("set").exists() and not (work / "shots").exists() and list(Path("footage").iterdir()) == [footage]


def test_footage_with_no_usable_shot_is_refused_before_a_model_is_loaded(cli):
    film("footage/a.mp4", shot(0), plain(0))
    said = cli("clips", "footage", "-o", "set", "--for", "wan", "--model", "nobody/nothing", status=1).stderr
    assert "No shot is usable. Left out: 1 blank, 1 short" in said and "the longest shot has 2.00 s" in said
    assert len(cut().added) == 1


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("day 1/train_station", "day_1_Train_station"),
        ("-test2.v", "Test2_v"),
        ("latest 日本", "latest_日本"),
        ("?", "video"),
    ],
)
def test_names_are_safe_and_name_no_split(name, stem):
    assert file_stem(name) == stem


def test_a_set_in_the_first_format_is_taken_up_where_it_was(served, chat_server):
    shutil.copytree(FIXTURES / "set-1", ".", dirs_exist_ok=True)
    made = vidcap.clips("a.mp4", "set", length=9, size="32x18", prefix="ohwx", **served)
    assert (len(made.clips), made.added, chat_server.requests) == (2, [], [])
    assert [row["caption"][:12] for row in rows()] == ["ohwx Picture", "Mine."]
