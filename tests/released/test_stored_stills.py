"""An adapter whose prompts showed one frame each captions and trains as it did. Change no old fixture.

stills-1 is a run that commit 069bf8c began with COMMAND, on the tiny SmolVLM of pretrained-1, and that was stopped
after one of its two epochs. Its answers.json has what that commit then made of clips whose frames were those of a.mp4
and b.mp4 in a given order, and its losses once it had resumed.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants

from tests.support import FIXTURES, relocate, stored
from tests.support.colours import colour_video
from tests.support.training import skip_curves
from vidcap.data.store import FeatureStore
from vidcap.pipeline.captioning.predictor import Predictor
from vidcap.pipeline.captioning.tuned import TunedPredictor, load_tuned
from vidcap.pipeline.checkpoint import read_checkpoint
from vidcap.workspace import Workdir
from vidcap.workspace.runs import Run

SETTINGS = "data.max_frames=2", "max_words=30", "min_epoch_steps=150", "decoder_rate=0.02"
COMMAND = ["train", "videos", "--config", "vlm", "--from", "generated/tiny-smolvlm"]
COMMAND += [part for setting in SETTINGS for part in ("--set", setting)]
ANSWERS = json.loads((FIXTURES / "stills-1/answers.json").read_text())


@pytest.fixture(autouse=True)
def run(work, tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "stills-1", tmp_path, dirs_exist_ok=True)
    relocate(work, "/fixture", tmp_path)
    monkeypatch.setattr(
        constants, "HF_HUB_CACHE", str(shutil.copytree(FIXTURES / "pretrained-1/hub", tmp_path / "hub"))
    )
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    skip_curves(monkeypatch)
    return Run(work / "runs/vlm")


@pytest.mark.parametrize("exported", [False, True])
def test_each_frame_still_has_a_prompt_of_its_own(exported, run, work):
    checkpoint = read_checkpoint(run.best)
    description = checkpoint.description
    assert (description.span, description.config.search.views) == (2, 3)
    store = FeatureStore(work / "features", description.recipe)
    frames = {example.id: store.read(example.digest).vectors[0] for example in run.examples()}
    clips, answers = (
        [np.stack([frames[name] for name in order]) for order in ANSWERS["clips"]],
        ANSWERS["clips"].values(),
    )
    kind = TunedPredictor if exported else Predictor
    model = load_tuned(checkpoint, "cpu", Workdir.at(None)) if exported else checkpoint.captioner()
    for beam, key in ((None, "caption"), (1, "greedy")):
        predictor = kind(model, description, description.search(beam))
        assert list(predictor.captions(clips)) == [answer[key] for answer in answers]
    expected = [answer["embedding"] for answer in answers]
    np.testing.assert_allclose(predictor.embeddings(clips)[:, ::8], expected, atol=0.02 if exported else 1e-3)


def test_the_same_command_resumes_it_and_extracts_nothing(run, cli, work):
    before = stored(work / "features")
    assert "Resuming 'vlm' after epoch 1" in cli(*COMMAND).stderr
    assert [epoch["loss"] for epoch in run.history()] == pytest.approx(ANSWERS["losses"], rel=0.02)
    assert "'vlm' is up to date" in cli(*COMMAND).stdout
    assert stored(work / "features") == before


@pytest.mark.parametrize("change", ["caption", "videos"])
def test_other_data_gets_todays_preset_and_leaves_it_alone(change, run, cli, work, monkeypatch):
    monkeypatch.setattr("vidcap.pipeline.training.trainer.Trainer.train_epoch", lambda *_: {"loss": 0.0})
    Path("videos/a.txt").write_text("A red ball stops.")
    for name, colour in (("a", "green"), ("b", "white")) * (change == "videos"):
        colour_video(Path(f"videos/{name}.mp4"), (colour, 1))
    (features,) = (work / "features").iterdir()
    before = stored(run.folder) | stored(features)
    assert "'vlm-2' is trained" in cli(*COMMAND).stdout
    record = Run(work / "runs/vlm-2").record()
    assert (record.config.vlm.frames, record.recipe.sampling.max_frames, record.recipe.unmerged) == (4, 4, True)
    assert stored(run.folder) | stored(features) == before


def test_a_run_from_it_keeps_its_prompts_and_its_features_in_any_working_folder(run, cli, work):
    origin = read_checkpoint(Path(shutil.copy(run.best, "old.safetensors"))).description
    shutil.rmtree(work)
    cli("train", "videos", "--from", "old.safetensors", "--epochs", 1, "--set", "min_epoch_steps=2")
    tuned = read_checkpoint(work / "runs/tuned/best.safetensors").description
    assert (tuned.config.vlm, tuned.recipe) == (origin.config.vlm, origin.recipe) and tuned.config.vlm.frames == 1
    assert cli("caption", "videos/b.mp4").stdout == "The blue box slides away.\n"
