"""What a released vidcap stored must open for ever. Add a fixture for each new format, and change no old one.

format-1 is a working folder for two generated clips and two toy models, made in a folder that it calls /fixture.
"""

import shutil
from pathlib import Path

import pytest

import vidcap
from tests.support import BACKBONE, FIXTURES, relocate

pytestmark = pytest.mark.parametrize("version", sorted(path.name for path in FIXTURES.glob("format-*")))
TRUTH = {"a": "a dog runs", "b": "two cats sleep"}


@pytest.fixture(autouse=True)
def _stored(version, tmp_path):
    shutil.copytree(FIXTURES / version, tmp_path, dirs_exist_ok=True)
    relocate(tmp_path / "work", "/fixture", tmp_path)


def test_frames_and_features_are_still_hits(cli):
    assert "2 known, 2 ready" in cli("status").stdout
    assert vidcap.decode("videos", png="png").cached == ["a", "b"]
    assert vidcap.extract("videos", backbone=BACKBONE, device="cpu").cached == ["a", "b"]


@pytest.mark.parametrize("run", ["sibnet", "mtle"])
def test_a_checkpoint_says_what_it_said(run, work, without_java):
    assert vidcap.evaluate(run).captions == TRUTH
    shutil.rmtree(work / "captions")
    shutil.rmtree(work / "features")
    assert vidcap.load(run).caption("videos/b.mp4") == TRUTH["b"]


@pytest.mark.parametrize("run", ["sibnet", "mtle"])
def test_a_run_goes_on(run):
    assert vidcap.train(config=Path(f"{run}.toml"), name=run).up_to_date
    assert vidcap.train(config=Path(f"{run}.toml"), name=run, epochs=2).epoch == 2
