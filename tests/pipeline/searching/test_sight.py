"""Search by sight, with a tiny SigLIP that knows colours."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file

import vidcap
from tests.support.colours import colour_video, plain
from vidcap.files import file_digest
from vidcap.pipeline.searching import Searcher
from vidcap.pretrained.siglip.eager import TextEncoder
from vidcap.pretrained.siglip.exported import TextTower, load_text_tower
from vidcap.workspace import Workdir, feedback
from vidcap.workspace.catalogue import Catalogue

pytestmark = pytest.mark.usefixtures("colour_sight")
FILM = ("red", 70), ("green", 5), ("blue", 50), ("green", 3.5)


@pytest.fixture
def library():
    colour_video(Path("videos/film.mp4"), *FILM)
    colour_video(Path("videos/Zoë's_birthdayParty2019.mp4"), ("white", 3))
    colour_video(Path("videos/night.mp4"), ("black", 3))
    assert len(vidcap.index("videos").done) == 3


def places(hits):
    return [(hit.id, hit.start, hit.end) for hit in hits if hit.good]


def correct(path, caption, start=None, end=None):
    feedback.record(feedback.Correction("", path, file_digest(Path(path)), start, end, caption), Workdir.at(None))


def test_a_hit_is_a_moment_and_a_shot_is_one_hit(library, cli, work):
    assert sorted(places(vidcap.search("green"))) == [("film", 70, 75), ("film", 125, 128.5)]
    assert places(vidcap.search("A RED wall.")) == [("film", 0, 70)]

    result = cli("search", "blue", "--format", "jsonl", "--top", 2)
    first, second = map(json.loads, result.stdout.splitlines())
    assert list(first) == ["id", "path", "start", "end", "caption", "score", "good", "matched", "quote"]
    assert (first["start"], first["end"], first["caption"], first["good"]) == (75, 125, "", True)
    assert first["score"] > second["score"] and not second["good"] and "no good match" not in result.stderr

    absent = cli("search", "yellow", "--top", 3)
    assert "no good match" in absent.stderr and absent.stdout.count("\tweak\n") == 3
    assert not work.joinpath("captions").exists()

    command = [sys.executable, "-X", "importtime", "-m", "vidcap", "search", "black"]
    again = subprocess.run(command, capture_output=True, text=True)
    assert "night.mp4" in again.stdout.splitlines()[0] and " torch" not in again.stderr


def test_a_picture_finds_its_moment(library, cli):
    Image.fromarray(plain("blue")).save("blue.jpg")
    assert places(vidcap.search(image="blue.jpg")) == [("film", 75, 125)]
    Image.fromarray(plain("yellow")).convert("P").save("yellow.png")
    assert "no good match" in cli("search", "--image", "yellow.png").stderr

    Path("cut.jpg").write_bytes(Path("blue.jpg").read_bytes()[:100])
    assert "cut.jpg is not a readable image" in cli("search", "--image", "cut.jpg", status=1).stderr
    assert "absent.png: there is no such" in cli("search", "--image", "absent.png", status=1).stderr
    for arguments in [], [" \u200b"], ["red", "--image", "blue.jpg"]:
        assert "or else a picture" in cli("search", *arguments, status=2).stderr


def test_names_and_corrections_count_and_a_persons_words_count_most(library):
    for text in "zoe", "Birthday", "party 2019", "ZOE\u0308's birthdays":
        assert places(vidcap.search(text)) == [("Zoë's_birthdayParty2019", 0, 3)]
    assert len(places(vidcap.search("film"))) == 1
    assert places(vidcap.search("a party on a boat")) == []

    correct("videos/film.mp4", "Biscuit waits by the door", 10, 20)
    correct("videos/night.mp4", "The blue hour, as night falls")
    (dog, *_), blue = vidcap.search("biscuit"), vidcap.search("blue")
    assert (dog.start, dog.end, dog.caption, dog.good) == (10, 20, "Biscuit waits by the door", True)
    assert 10 <= dog.time < 20
    assert places(blue) == [("night", 0, 3), ("film", 75, 125)]
    assert vidcap.search("dusk")[0].id == "night"  # by meaning


def test_the_index_follows_the_files(library, cli, work):
    Path("videos/night.mp4").rename("videos/moved.mp4")
    Path("videos/bad.mp4").write_text("no video")
    result = cli("index", "videos", status=1)
    assert "0 done, 3 cached, 1 failed" in result.stdout and "bad.mp4" in result.stderr
    assert places(vidcap.search("black")) == [("moved", 0, 3)]

    colour_video(Path("videos/moved.mp4"), ("yellow", 2))
    assert (places(vidcap.search("black")), places(vidcap.search("yellow"))) == ([], [("moved", 0, 2)])
    cli("clean", "--yes")
    assert vidcap.index("videos/film.mp4").cached == ["film"]
    assert "3 indexed for search" in cli("status").stdout
    assert Catalogue(Workdir(work)).in_use() == []  # `train` has nothing to do with these features


def test_a_damaged_index_is_built_again_from_the_features(library, work, caplog):
    expected, features = vidcap.search("green"), {path: path.stat().st_mtime_ns for path in work.glob("features/*/*")}
    for damage in (lambda b: b[:100], lambda b: b.replace(b"128.5", b"128.6"), lambda b: b[:-400] + bytes(400)):
        (file,) = work.glob("index/*/*/*")
        file.write_bytes(damage(file.read_bytes()))
        assert vidcap.search("green") == expected and f"{file} is damaged" in caplog.text

    searcher = Searcher(Workdir(work))
    searcher.refresh(Catalogue(Workdir(work)).library())
    shutil.rmtree(work / "index")
    assert searcher.query("green", 10) == expected
    assert features == {path: path.stat().st_mtime_ns for path in work.glob("features/*/*")}


def test_one_search_mends_any_number_of_files_whose_frames_are_damaged(work):
    for colour in "red", "green", "blue":
        vidcap.index(colour_video(Path(f"{colour[0]}.mp4"), (colour, 2)))
    expected = vidcap.search("green")
    for file in work.glob("index/*/*/*"):
        frames = load_file(file)["frames"].tobytes()
        before, _, after = file.read_bytes().partition(frames)
        file.write_bytes(before + bytes(len(frames)) + after)
    assert vidcap.search("green") == expected


def test_extracts_features_are_shared_and_only_the_hits_are_described(colour_sight, chat_server):
    for colour in "red", "green", "blue":
        colour_video(Path(f"videos/{colour[0]}.mp4"), (colour, 3))
    colour_video(Path("videos/long.mp4"), ("white", 60), ("yellow", 4))
    vidcap.extract("videos", backbone=str(colour_sight))
    model = {"server": chat_server.url, "model": "some:model"}

    (hit,) = vidcap.search("green", top=1, **model)
    assert (hit.id, hit.start, hit.end, [hit.caption]) == (
        "g",
        0,
        3,
        [each["caption"] for each in chat_server.requests],
    )
    (late,) = vidcap.search("yellow", top=1, **model)
    assert (late.id, late.start, late.caption) == ("long", 60, chat_server.requests[1]["caption"])
    assert [*vidcap.search("green", top=1, **model), *vidcap.search("yellow", top=1, **model)] == [hit, late]
    assert len(chat_server.requests) == 2
    assert len(vidcap.index("videos", only="sight").cached) == 4

    found = vidcap.search(hit.caption, top=1, **model)  # the frames know nothing of these words
    assert places(found) == [("g", 0, 3)]


def test_the_exported_text_tower_agrees_with_transformers(colour_sight, work, tmp_path, caplog):
    texts = ["RED", "the green wall, and a man", "blue " * 100, "", "\u72ac"]
    theirs = TextEncoder(str(colour_sight), torch.device("cpu"))(texts)
    for _ in ("exported", "reopened"):
        tower = load_text_tower(str(colour_sight), "cpu", Workdir(work).exports)
        assert isinstance(tower, TextTower)
        np.testing.assert_allclose(tower(texts), theirs, atol=0.01)

    other = shutil.copytree(colour_sight, tmp_path / "other")  # its two tokenizers' files disagree
    settings = json.loads((other / "tokenizer_config.json").read_text())
    (other / "tokenizer_config.json").write_text(json.dumps(settings | {"pad_token": "<new>"}))
    assert (
        isinstance(load_text_tower(str(other), "cpu", Workdir(work).exports), TextEncoder)
        and "on PyTorch" in caplog.text
    )


def test_a_model_that_reads_no_text_is_refused(monkeypatch, cli):
    monkeypatch.setenv("VIDCAP_SEARCH_MODEL", "facebook/dinov2-small")
    assert "not a SigLIP model" in cli("index", colour_video(Path("a.mp4"), ("red", 1)), status=2).stderr


def test_threads_may_prepare_the_model_at_the_same_time(colour_sight, exports):
    """As in a server, where one indexes an upload while another answers the first search."""
    film = colour_video(Path("film.mp4"), ("red", 2))
    with ThreadPoolExecutor(6) as threads:
        indexed = [threads.submit(vidcap.index, film, workdir=f"frames{number}") for number in range(3)]
        towers = [
            threads.submit(load_text_tower, str(colour_sight), "cpu", Workdir.at(f"text{n}").exports) for n in range(3)
        ]
    assert [len(future.result().done) for future in indexed] == [1, 1, 1]
    assert [type(future.result()) for future in towers] == [TextTower] * 3
