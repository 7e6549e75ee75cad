import csv
import json
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import vidcap
from tests.support import AWKWARD, TINY_BACKBONE, TINY_FLAGS, noise_video
from vidcap.configs.pretrained import DEFAULT_VLM, FAST_VLM, SIGLIP
from vidcap.configs.recipe import Sampling
from vidcap.media.pyav import write_video
from vidcap.media.video import sample_video
from vidcap.pipeline.captioning.local import LocalDescriber
from vidcap.pretrained.vlm.exported import SmolVlm
from vidcap.runtime.downloads import _reporting_to
from vidcap.text.english import BLANK, dangles
from vidcap.text.tokens import words


@pytest.fixture
def videos():
    return [noise_video(Path(f"videos/{name}.mp4"), seed, 2) for seed, name in enumerate(["a", "b", "sub/=c"])]


def disc(colour):
    y, x = np.mgrid[:240, :320]
    return np.where((np.hypot(x - 160, y - 120) < 70)[..., None], colour, [255, 255, 255]).astype(np.uint8)


def test_with_no_run_the_real_model_says_what_it_sees_and_passes_over_black(cli, work):
    black = np.zeros((240, 320, 3), np.uint8)
    write_video(Path("clips/ball.mp4"), [disc([230, 20, 20]), *[black] * 4], 3)
    write_video(Path("clips/black.mp4"), [black] * 3, 3)
    result = cli("caption", "clips")
    ball, blank = (line.split("\t")[1] for line in result.stdout.splitlines())
    assert re.fullmatch(r"(An?|There is) [^.]*\bred\b[^.]*\.", ball) and not dangles(ball) and blank == BLANK
    assert not {"person", "man", "video"} & set(words(ball))
    assert DEFAULT_VLM in result.stderr and "2.0 GB" in result.stderr and SIGLIP in result.stderr
    cli("clean", "--yes")
    assert len(list(work.glob("captions/*/*/*.json"))) == 2


@pytest.mark.slow
def test_the_real_model_tells_what_happens_in_order_without_siglip_if_fast(cli):
    square = np.pad(
        np.full((120, 120, 3), [20, 20, 230], np.uint8), ((60, 60), (100, 100), (0, 0)), constant_values=255
    )
    write_video(Path("a.mp4"), [disc([230, 20, 20])] * 3 + [square] * 3, 3)
    result = cli("caption", "a.mp4", "--style", "detailed", "--fast", "--frames", 2)
    assert re.search(r"\bred\b.*\. Then .*\bblue\b", result.stdout)
    assert FAST_VLM in result.stderr and SIGLIP not in result.stderr


def test_each_caption_comes_out_before_the_last_is_made(babbler, videos, monkeypatch):
    real, first_is_out = LocalDescriber._captions, threading.Event()
    last = next(sample_video(videos[2], Sampling()).frames).rgb

    def slow(self, footage, *rest):
        assert not np.array_equal(footage.frames[0][0], last) or first_is_out.wait(30)
        return real(self, footage, *rest)

    monkeypatch.setattr(LocalDescriber, "_captions", slow)
    rows = vidcap.load(babbler).stream("videos", {})
    assert next(rows).id == "a"
    first_is_out.set()
    assert [row.id for row in rows] == ["b", "sub/=c"]


def test_evaluate_needs_nothing_extracted(babbler, videos, cli, work, without_java):
    Path("captions.csv").write_text("video,caption,split\na,a dog,test\nb,a cat,test\nsub/=c,a cow,train\n")
    shutil.copy(AWKWARD / "text.mp4", "videos")  # which the captions do not name
    result = vidcap.evaluate(babbler, references="captions.csv", fast=True)
    assert result.captions == {
        f"videos/{name}": vidcap.load(babbler, fast=True).caption(f"videos/{name}.mp4") for name in "ab"
    }
    assert "1 clip, split train" in cli("evaluate", "videos", "--model", babbler, "--split", "train").stdout
    Path("other").mkdir()
    shutil.copy("captions.csv", "other")
    assert (
        "Name the videos" in cli("evaluate", "--model", babbler, "--references", "other/captions.csv", status=1).stderr
    )
    assert not (work / "features").exists()


def test_a_download_that_is_counted_twice_is_shown_once():
    steps = []
    counter = _reporting_to(steps.append)
    received, written = counter(total=5 * 10**6), counter(total=5 * 10**6)
    for bar, megabytes in [(received, 1.5), (received, 1.5), (written, 4), (received, 2), (written, 1)]:
        bar.update(megabytes * 10**6)
    assert steps == [1, 2, 1, 1]


def test_batches_caching_and_steering(babbler, videos, monkeypatch):
    shutil.copy(AWKWARD / "text.mp4", "videos")
    result = vidcap.load(babbler).caption_all("videos")
    said = [row.caption for row in result.captions]
    assert len(said) == 3 and len(set(said)) > 1 and list(result.failed) == [Path("videos/text.mp4")]
    assert vidcap.load(babbler, workdir="other").caption(videos[1]) == said[1]  # alone, as in a batch
    asked = {"prompt": "What is it?"}
    steerings = asked, asked | {"frames": 2}, {"style": "detailed"}
    assert len({said[0], *(vidcap.load(babbler, **each).caption(videos[0]) for each in steerings)}) == 4
    assert vidcap.load(babbler).caption(videos[0], beam=2).endswith(".")
    monkeypatch.setattr(SmolVlm, "__init__", None)
    assert vidcap.load(babbler).caption(videos[0]) == said[0]


def test_remote_code_and_pickles_are_refused(babbler, videos, cli):
    config = json.loads((babbler / "config.json").read_text())
    for name in ("coded", "pickled"):
        shutil.copytree(babbler, name)
    custom = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModelForImageTextToText": "own.M"}}
    Path("coded/config.json").write_text(json.dumps(config | custom))
    Path("coded/own.py").write_text("open('ran', 'w')")
    Path("pickled/model.safetensors").unlink()
    torch.save({}, "pickled/pytorch_model.bin")
    for name in ("coded", "pickled"):
        assert "could not be loaded" in cli("caption", videos[0], "--model", name, status=1).stderr
    assert not Path("ran").exists()


def test_sidecars_overwrite_nothing_unasked_and_train_knows_who_wrote_them(babbler, videos, cli, tiny_weights):
    shutil.copy(videos[0], "videos/b.mov")
    Path("videos/a.txt").write_text("my own words")
    command = ["caption", "videos", "--model", babbler, "--sidecar"]
    assert "Kept 1 existing file (a.txt)" in cli(*command).stderr
    assert Path("videos/a.txt").read_text() == "my own words"
    assert Path("videos/b.mp4.txt").read_text() == vidcap.load(babbler).caption(videos[1]) + "\n"
    cli(*command, "--overwrite")
    assert Path("videos/a.txt").read_text() == Path("videos/b.mov.txt").read_text()
    cli("extract", "videos", "--backbone", TINY_BACKBONE, "--weights", tiny_weights)
    assert "model-labelled" in cli("train", *TINY_FLAGS).stderr


def test_labels_are_marked_can_be_corrected_and_train_a_model(babbler, videos, cli, tiny_weights, without_java):
    file = vidcap.label("videos", model=babbler, per_clip=3).file
    rows = sorted(csv.DictReader(file.read_text().splitlines()), key=lambda row: row["video"])  # clips race
    assert [row["video"] for row in rows] == [name for name in ("a.mp4", "b.mp4", "sub/=c.mp4") for _ in range(3)]
    assert {row["model_labelled_by"] for row in rows} == {str(babbler)}
    assert rows[3]["caption"].lstrip("'") == vidcap.load(babbler).caption(videos[1])  # the first is the likeliest

    corrected = file.read_text() + "a.mp4,a zebra grazes,"  # with no line break at the end
    file.write_text(corrected)
    noise_video(Path("videos/d.mp4"), 9)
    assert "1 done, 3 cached" in cli("label", "videos", "--model", babbler).stdout
    assert file.read_text().startswith(f"{corrected}\nd.mp4,")

    cli("extract", "videos", "--backbone", TINY_BACKBONE, "--weights", tiny_weights)
    assert "Matched 4 clips with 15 captions" in cli("train", *TINY_FLAGS).stderr
    assert f"model-labelled by {babbler}" in cli("status").stdout
    assert "Trained on model-labelled captions: sibnet" in cli("compare", "sibnet").stdout
    assert "steer a pretrained model" in cli("caption", videos[0], "--style", "short", status=2).stderr
    assert vidcap.evaluate(babbler, references=file).clips == 4

    file.write_text(saved := corrected.replace(",", ";"))
    assert "rows cannot be added" in cli("label", "videos", "--model", babbler, status=1).stderr
    assert file.read_text() == saved
