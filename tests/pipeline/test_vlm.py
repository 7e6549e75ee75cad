import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import vidcap
from tests.support import AWKWARD, TINY_FLAGS, noise_video
from vidcap.configs.prompting import DEFAULT_VLM
from vidcap.media.pyav.write import write_video
from vidcap.pretrained.vlm import Vlm
from vidcap.text.sentences import dangles


@pytest.fixture
def videos():
    return [noise_video(Path(f"videos/{name}.mp4"), seed, 2) for seed, name in enumerate(["a", "b", "sub/=c"])]


def test_with_no_run_the_real_model_says_what_it_sees(cli, work):
    y, x = np.mgrid[:240, :320]
    ball = np.where((np.hypot(x - 160, y - 120) < 70)[..., None], [230, 20, 20], [255, 255, 255]).astype(np.uint8)
    write_video(Path("ball.mp4"), [ball] * 6, 3)
    result = cli("caption", "ball.mp4")
    assert re.fullmatch(r"[^.\n]*\bred\b[^.\n]*\.\n", result.stdout) and not dangles(result.stdout)
    assert DEFAULT_VLM in result.stderr and "1.0 GB" in result.stderr
    cli("clean", "--yes")
    assert len(list(work.glob("captions/*/*/*.json"))) == 1


def test_batches_caching_and_steering(babbler, videos, monkeypatch):
    shutil.copy(AWKWARD / "text.mp4", "videos")
    result = vidcap.load(babbler).caption_all("videos")
    said = [row.caption for row in result.captions]
    assert len(said) == 3 and len(set(said)) > 1 and list(result.failed) == [Path("videos/text.mp4")]
    assert vidcap.load(babbler, workdir="other").caption(videos[1]) == said[1]  # alone, as in a batch
    for steering in ({"prompt": "What is it?"}, {"style": "detailed"}, {"frames": 2}):
        assert vidcap.load(babbler, **steering).caption(videos[0]) != said[0]
    monkeypatch.setattr(Vlm, "__init__", None)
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
    cli("extract", "videos", "--backbone", tiny_weights)
    assert "model-labelled" in cli("train", *TINY_FLAGS).stderr


def test_labels_are_marked_can_be_corrected_and_train_a_model(babbler, videos, cli, tiny_weights, without_java):
    file = vidcap.label("videos", model=babbler, per_clip=3).file
    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert [row["video"] for row in rows] == [name for name in ("a.mp4", "b.mp4", "sub/=c.mp4") for _ in range(3)]
    assert {row["model_labelled_by"] for row in rows} == {str(babbler)}
    assert rows[3]["caption"].lstrip("'") == vidcap.load(babbler).caption(videos[1])  # the first is the likeliest

    corrected = file.read_text() + "a.mp4,a zebra grazes,"  # with no line break at the end
    file.write_text(corrected)
    noise_video(Path("videos/d.mp4"), 9)
    assert "1 done, 3 cached" in cli("label", "videos", "--model", babbler).stdout
    assert file.read_text().startswith(f"{corrected}\nd.mp4,")

    cli("extract", "videos", "--backbone", tiny_weights)
    assert "Matched 4 clips with 15 captions" in cli("train", *TINY_FLAGS).stderr
    assert f"model-labelled by {babbler}" in cli("status").stdout
    assert "Trained on model-labelled captions: sibnet" in cli("compare", "sibnet").stdout
    assert "steer a pretrained model" in cli("caption", videos[0], "--style", "short", status=2).stderr
    assert vidcap.evaluate(babbler, references=file).clips == 4

    file.write_text(saved := corrected.replace(",", ";"))
    assert "rows cannot be added" in cli("label", "videos", "--model", babbler, status=1).stderr
    assert file.read_text() == saved
