"""A working folder of pretrained models opens whole, and its library shows what it did. Change no old fixture.

pretrained-1 is what commit 069bf8c stored for generated clips: the default models' captions, cues and indexes, an
upload, two corrections, and a run that tuned the SmolVLM in hub/, whose weights are random. Its answers.json has what
that commit then answered, and what the run said of the clips in new/, which the folder has not met.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import ANY

import pytest
from huggingface_hub import constants

from tests.support import FIXTURES, relocate, stored
from tests.support.server import as_released, serving
from vidcap.runtime.downloads import download

VLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
MODELS = VLM, "google/siglip2-base-patch16-224", "sentence-transformers/all-MiniLM-L6-v2"
ANSWERS = json.loads((FIXTURES / "pretrained-1/answers.json").read_text())


@pytest.fixture(autouse=True)
def _stored(work, tmp_path, monkeypatch):
    """Commands run as subprocesses, as the hub's folder is read at import."""
    shutil.copytree(FIXTURES / "pretrained-1", tmp_path, dirs_exist_ok=True)
    relocate(work, "/fixture", tmp_path)
    for name in MODELS:
        download(name, None, weights=True)
        folder = f"models--{name.replace('/', '--')}"
        Path("hub", folder).symlink_to(Path(constants.HF_HUB_CACHE, folder))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def run(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "vidcap", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done


def rows(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def captions(done):
    return {row["id"]: row["caption"] for row in rows(done)}


def near(hit):
    """The query's vector is now made in 8 bits."""
    return hit | {"path": ANY, "score": pytest.approx(hit["score"], abs=0.03)}


def test_the_server_answers_as_it_did_and_only_copies_its_index_of_captions(work):
    before = stored(work)
    with serving(work, "--model", VLM) as client:
        for path, released in ANSWERS["served"].items():
            answer = as_released(client.get(path).json(), released)
            assert answer == (list(map(near, released)) if "search" in path else released), path
        (upload,) = work.glob("uploads/*/*")
        assert client.get(f"api/videos/{upload.parent.name}/file").content == upload.read_bytes()
        assert client.get(f"api/videos/{upload.parent.name}/still").status_code == 200
    after = stored(work)
    assert before.items() <= after.items() and all("index" in path.parts for path in after.keys() - before.keys())


def test_commands_find_their_work_done(work):
    before = stored(work)
    assert "0 done, 6 cached, 0 failed" in run("index", "videos", "more", "--only", "sight").stdout
    assert captions(run("caption", "videos", "--format", "jsonl")) == ANSWERS["tuned"]
    assert "2 corrections" in run("status").stdout
    assert stored(work) == before
    assert "is up to date" in run("train", "videos", "--config", "tuned.toml", "--name", "tuned").stdout
    touched = {path.name for path, state in stored(work).items() if state != before.get(path)}
    assert touched <= {"run.json", "data.json", "log.jsonl", "curves.png"}, "only where its videos are, and its curves"
    features = stored(work / "features")
    assert "6 done, 0 cached, 0 failed" in run("index", "videos", "more").stdout, "it lacked speech and text"
    assert stored(work / "features") == features


def test_search_finds_the_stored_caption_until_caption_makes_a_new_one():
    def found():
        return rows(run("search", "a red circle", "--model", VLM, "--top", "1", "--format", "jsonl"))[0]["caption"]

    old = "A red circle is the only object in the image."
    assert found() == old
    assert old != run("caption", "videos/a.mp4", "--model", VLM).stdout.strip() == found()


def test_the_adapter_says_what_it_said_and_once_prepared_needs_no_torch():
    assert run("caption", "new/red.mp4").stdout.strip() == ANSWERS["new"]["red"]
    again = run("caption", "new/blue.mp4")
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert again.stdout.strip() == ANSWERS["new"]["blue"]
    assert "onnxruntime" in imported and not {"torch", "transformers"} & imported
