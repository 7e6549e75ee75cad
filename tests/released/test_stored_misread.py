"""What the first release misread is made again, and nothing else is. Change no old fixture.

misread-1 is what commit 5f45d5f stored for six generated clips: frames, features, a toy run, captions, cues, stills
and an index. One clip is cropped, one starts late, and two are transparent. Another has alpha, and is opaque.
"""

import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import vidcap
from tests.support import BACKBONE, FIXTURES, relocate, stored
from tests.support.server import serving

WRONG, RIGHT = ["clear", "cropped", "late", "layers"], ["opaque", "plain"]
CUT = ["videos/late.mkv", "videos/plain.mp4"]


@pytest.fixture(autouse=True)
def _stored(work, tmp_path):
    shutil.copytree(FIXTURES / "misread-1", tmp_path, dirs_exist_ok=True)
    relocate(work, "/fixture", tmp_path)


@contextmanager
def away(path):
    aside = Path(path).rename("aside")
    yield
    aside.rename(path)


def extract(**options):
    report = vidcap.extract("videos", backbone=BACKBONE, device="cpu", **options)
    return sorted(report.done), sorted(report.cached)


def changed(work, before, folder):
    now = stored(work)
    entries = (path for path in before if path.is_relative_to(work / folder) and path.name != "recipe.json")
    return [path for path in entries if now.get(path) != before[path]]


def pngs(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*.png")}


def test_frames_and_features_become_those_of_a_new_folder(work):
    before = stored(work)
    assert extract() == (WRONG, RIGHT)
    assert len(changed(work, before, "features")) == len(changed(work, before, "frames")) == len(WRONG)
    extract(workdir="new")
    for video in filter(lambda path: path.suffix != ".csv", Path("videos").iterdir()):
        ours, new = vidcap.features(video), vidcap.features(video, workdir="new")
        assert ours.times.tolist() == new.times.tolist() and np.allclose(ours.values, new.values, atol=1e-3)
    assert vidcap.decode("videos", png="ours").cached == ["opaque"]
    vidcap.decode("videos", png="theirs", workdir="new")
    assert pngs("ours") == pngs("theirs")
    assert extract() == ([], sorted(WRONG + RIGHT))


def test_captions_cues_and_hits_become_those_of_a_new_folder(work):
    before, options = stored(work), {"model": work / "runs/sibnet/best.safetensors", "top": 20}
    hits = vidcap.search("a dog", **options)
    assert len(changed(work, before, "captions")) == len(WRONG) + 1  # the cues of one of them
    new = vidcap.load(options["model"], workdir="new")
    assert vidcap.load().caption_all("videos") == new.caption_all("videos")
    cues = vidcap.load().caption_all(CUT, segments=1)
    assert cues == new.caption_all(CUT, segments=1) and max(cue.end for cue in cues.captions) > 1.5
    expected = {(hit.id, hit.start, hit.caption): hit.score for hit in vidcap.search("a dog", workdir="new", **options)}
    assert {(hit.id, hit.start, hit.caption): hit.score for hit in hits} == pytest.approx(expected, abs=5e-3)


def stills(work, model):
    with serving(work, "--model", model) as client:
        videos = {card["id"]: f"api/videos/{card['video']}/still" for card in client.get("api/videos").json()["videos"]}
        asked = videos | {"late at 1": f"{videos['late']}?at=1"}
        return {name: client.get(path).raise_for_status().content for name, path in asked.items()}


def test_stills_become_those_of_a_new_folder(work, tmp_path):
    before, model = stored(work), work / "runs/sibnet/best.safetensors"
    extract(workdir="new")
    assert stills(work, model) == stills(tmp_path / "new", model)
    assert len(changed(work, before, "stills")) == len(WRONG) + 1


def test_features_serve_while_their_video_is_out_of_reach(work, without_java):
    before = stored(work)
    with away("videos"):
        assert len(vidcap.evaluate("sibnet").captions) == 6
    assert not changed(work, before, "features") + changed(work, before, "captions")

    vidcap.decode("videos")  # which finds them wrong, and makes no features
    with away("videos"):
        assert len(vidcap.evaluate("sibnet").captions) == 6
    assert not changed(work, before, "features")

    meanwhile = stored(work)
    vidcap.evaluate("sibnet")
    assert len(changed(work, meanwhile, "features")) == len(changed(work, meanwhile, "captions")) == len(WRONG)


@pytest.mark.parametrize("command", ["train --config sibnet.toml --name next", "features export all.h5"])
def test_a_command_that_names_no_videos_gets_new_features(command, work, cli):
    before = stored(work)
    cli(*command.split())
    assert len(changed(work, before, "features")) == len(WRONG)


def test_what_a_later_release_stored_for_the_same_videos_stays(work):
    model = work / "runs/sibnet/best.safetensors"
    for folder in "frames", "features", "captions", "stills", "index":
        shutil.rmtree(work / folder)
    with away(work / "library.json"):
        vidcap.decode("videos", fps=2.5)
        extract()
        vidcap.load().caption_all("videos")
        vidcap.load().caption_all("videos", segments=2)
        vidcap.search("a dog")
        stills(work, model)
    before = stored(work)
    assert extract() == ([], sorted(WRONG + RIGHT))
    vidcap.search("a dog")
    assert stored(work) == before


def test_sight_that_came_from_misread_frames_is_indexed_again(work, colour_sight):
    def seen(colour):
        return sorted({hit.id for hit in vidcap.search(colour) if hit.good})

    with away(work / "library.json"):
        vidcap.extract("videos", backbone=str(colour_sight))
        assert vidcap.index("videos", only="sight").done == []
        assert {"clear", "layers"} <= set(seen("yellow"))
    assert sorted(vidcap.index("videos", only="sight").done) == WRONG
    assert not {"clear", "layers"} & set(seen("yellow")) and "plain" in seen("red")


def test_no_video_is_looked_at_twice(monkeypatch):
    extract()
    monkeypatch.setattr("vidcap.pipeline.misread.run_jobs", None)
    assert extract() == ([], sorted(WRONG + RIGHT))
