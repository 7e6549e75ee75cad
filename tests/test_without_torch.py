"""Once the default models are prepared, the commands that use them on a CPU import neither torch nor transformers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import vidcap
from tests.support import VIDCAP, noise_video
from tests.support.colours import colour_video
from tests.support.server import serving
from tests.support.tiny_vlm import save_tiny_vlm
from tests.support.training import skip_curves

pytestmark = pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="a GPU may be used")


@pytest.fixture
def without_torch(tmp_path, monkeypatch):
    """Runs a command in a new process. In any process that starts from now on, importing either library fails."""
    for library in ("torch", "transformers"):
        (tmp_path / "blocked" / library).mkdir(parents=True)
        (tmp_path / "blocked" / library / "__init__.py").write_text(f"raise SystemExit('{library} was imported')")

    def run(*arguments):
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path / "blocked"), *filter(None, sys.path)]))
        done = subprocess.run([*VIDCAP, "--workdir", "new", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.slow
def test_caption_index_search_and_serve(cli, without_torch):
    colour_video(Path("videos/film.mp4"), ("red", 2), ("green", 2))
    noise_video(Path("clip.mp4"))
    commands = [
        ["caption", "clip.mp4"],
        ["caption", "videos", "--segments", "shots"],
        ["index", "videos"],
        ["search", "a plain green screen", "--format", "jsonl"],
    ]
    prepared = [cli(*command).stdout for command in commands]
    assert [without_torch(*command) for command in commands] == prepared
    best = json.loads(prepared[-1].splitlines()[0])
    assert (best["id"], best["start"], best["good"]) == ("film", 2, True)
    for unseeable in ("asdfghjkl", "Marcus Webb", "green screen take 9"):
        assert not any(hit.good for hit in vidcap.search(unseeable)), unseeable
    with serving("new") as client:
        assert client.get("api/search", params={"q": "a plain green screen"}).json()[0]["start"] == 2


def test_a_tuned_adapter(cli, without_torch, tmp_path, work, monkeypatch):
    skip_curves(monkeypatch)
    for number in range(2):
        noise_video(Path(f"videos/{number}.mp4"), number).with_suffix(".txt").write_text(f"Take {number}!")
    base = save_tiny_vlm(tmp_path / "base", width=32)
    cli("train", "videos", "--from", base, "--epochs", 1, "--set", "min_epoch_steps=0", "--set", "max_words=9")
    command = ["caption", "videos", "--model", str(work / "runs/vlm/best.safetensors")]
    assert without_torch(*command) == cli(*command).stdout
