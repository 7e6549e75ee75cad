import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import vidcap
from tests.support import TINY, TINY_BACKBONE, TINY_FLAGS, noise_video, zoo
from tests.support.training import SMALL_MTLE, SMALL_SIBNET, log_of, loss_with_and_without_compiling, skip_curves
from vidcap.configs.loading import load_config, preset_names
from vidcap.configs.pretrained import DEFAULT_VLM
from vidcap.data.examples import Example
from vidcap.pipeline.checkpoint import read_checkpoint
from vidcap.pipeline.figures import draw_curves
from vidcap.pipeline.training.complements import farthest_captions
from vidcap.pipeline.training.trainer import Trainer, rate_factor
from vidcap.workspace import Workdir
from vidcap.workspace.runs import Run


@pytest.fixture(autouse=True)
def _without_curves(monkeypatch):
    skip_curves(monkeypatch)


@pytest.mark.parametrize("preset", [name for name in preset_names() if load_config(name).model != "vlm"])
def test_every_preset_trains_an_epoch_and_captions(preset, tmp_path):
    # At its own sizes, but for the 200 million parameters of the authors' MTLE.
    settings = {"train.min_epoch_steps": 0, "data.max_words": 6} | ({"hidden": 64} if preset == "mtle-paper" else {})
    run = vidcap.train(zoo(tmp_path, 4), config=preset, settings=settings, epochs=1)
    said = vidcap.load().caption_all("zoo.npz").captions
    assert (run.name, run.epoch, len(said)) == (preset, 1, 4)
    assert all(
        row.caption and set(row.caption.split()) <= set(Path("captions.csv").read_text().replace(",", " ").split())
        for row in said
    )


@pytest.mark.parametrize(("preset", "sizes"), [("sibnet", SMALL_SIBNET), ("mtle", SMALL_MTLE)])
def test_a_model_learns_clips_and_fails_once_their_features_are_shuffled(preset, sizes, tmp_path):
    settings = TINY | {"train.min_epoch_steps": 70, "train.batch_clips": 12, "feature_dropout": 0, "decoder_rate": 0.01}
    vidcap.train(zoo(tmp_path), config=preset, settings=settings | sizes)
    truth = [line.split(",") for line in Path("captions.csv").read_text().splitlines()[1::3]]
    arrays = np.load("zoo.npz")
    np.savez("shuffled.npz", **{f"clip{n}": arrays[f"clip{(n + 5) % 48}"] for n in range(48)})

    def unseen_clips_right(path):
        said = {row.id: row.caption.split() for row in vidcap.load().caption_all(path).captions}
        return sum(set(text.split()[1:]) <= set(said[name]) for name, text, split, _ in truth if split == "test")

    assert unseen_clips_right("zoo.npz") >= 11
    assert unseen_clips_right("shuffled.npz") == 0


def test_a_run_logs_draws_and_records_itself(tmp_path, monkeypatch):
    monkeypatch.setattr("vidcap.pipeline.training.draw_curves", draw_curves)
    run = vidcap.train(zoo(tmp_path), settings=TINY | {"tensorboard": True}, epochs=3)
    log, folder = log_of(run), run.checkpoint.parent
    assert {"decoder_loss", "content_loss", "semantic_loss", "val_decoder_loss", "val_bleu4"} <= log[0].keys()
    assert run.cider == max(epoch["val_cider"] for epoch in log) == log[run.epoch - 1]["val_cider"]
    assert Image.open(folder / "curves.png").width > 500
    record = json.loads((folder / "run.json").read_text())
    assert torch.__version__.startswith(record["versions"]["torch"])
    assert record["config"] == asdict(load_config("sibnet", TINY | {"tensorboard": True, "epochs": 3}))  # defaults too
    assert record["data"]
    logged = EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in logged] == pytest.approx([epoch["loss"] for epoch in log])


def test_the_same_seed_gives_the_same_model(tmp_path):
    captions = zoo(tmp_path, 12)
    a, b, c = (
        vidcap.train(captions, settings=TINY, name=name, seed=seed) for name, seed in zip("abc", (1, 1, 2), strict=True)
    )
    assert read_checkpoint(a.checkpoint).digest == read_checkpoint(b.checkpoint).digest
    assert log_of(a)[0]["loss"] != log_of(c)[0]["loss"]


def test_reruns_never_overwrite_a_run(tmp_path, cli, work):
    captions = zoo(tmp_path, 12)
    assert "'sibnet' is trained" in cli("train", *TINY_FLAGS).stdout
    first = (work / "runs/sibnet/last.safetensors").read_bytes()
    assert "'sibnet' is up to date" in cli("train", *TINY_FLAGS).stdout
    assert "differs in train.seed" in cli("train", *TINY_FLAGS, "--seed", 1, "--name", "sibnet", status=1).stderr
    original = captions.read_text()
    captions.write_text(original.replace("dog", "puppy"))
    assert "its captions were edited" in cli("status").stdout
    assert "'sibnet-2' is trained" in cli("train", *TINY_FLAGS).stdout
    assert (work / "runs/sibnet/last.safetensors").read_bytes() == first
    captions.write_text(original)
    assert "Resuming 'sibnet' after epoch 2" in cli("train", *TINY_FLAGS, "--epochs", 3).stderr
    assert "sibnet (latest): 3 of 3 epochs" in cli("status").stdout


def test_a_run_is_repeated_from_its_name_or_its_record(tmp_path, cli, work):
    captions = zoo(tmp_path, 12)
    first = vidcap.train(config="baseline", settings=TINY, name="first", seed=3).checkpoint
    shutil.copy(first.with_name("run.json"), "paper.json")
    assert "'paper-repeat' is trained" in cli("train", "--config", "paper.json").stdout
    captions.write_text(captions.read_text().replace("dog", "puppy"))
    cli("features", "import", "zoo.npz", "--name", "later")
    assert "Repeating 'first'" in cli("train", "--config", "first").stderr
    for name in ("paper-repeat", "first-repeat"):
        assert read_checkpoint(work / "runs" / name / "best.safetensors").digest == read_checkpoint(first).digest
    warning = "no exact repeat of 'paper', which differs in its features' backbone, its clips, captions or splits"
    assert warning in cli("train", "--config", "paper.json").stderr
    other = vidcap.train(config=first.with_name("run.json"), seed=4)
    assert other.name == "first-repeat-2" and log_of(other)[0]["loss"] != Run(first.parent).history()[0]["loss"]
    assert "cannot be read" in cli("train", "--config", first.with_name("data.json"), status=1).stderr


def test_train_extracts_what_its_config_names_from_the_videos_given(cli, tiny_downloaded, work):
    for number, name in enumerate(["videos/a", "videos/b", "others/c"]):
        noise_video(Path(f"{name}.mp4"), number, seconds=2).with_suffix(".txt").write_text(f"noise of kind {name[-1]}")
    Path("videos/bad.mp4").write_text("no video")
    Path("mine.toml").write_text(f'base = "best"\n[features]\nbackbone = "{TINY_BACKBONE}"\nfps = 1')
    vidcap.extract("others", backbone=TINY_BACKBONE, fps=1)
    result = cli("train", "videos", "--config", "mine.toml", *TINY_FLAGS, status=1)  # for bad.mp4
    assert "Only 2 captioned clips: too few" in result.stderr and "`vidcap train videos --config vlm`" in result.stderr
    run = Run(work / "runs/mine")
    assert [example.id for example in run.examples()] == ["a", "b"] and run.record().recipe.sampling.fps == 1
    vidcap.extract("others", backbone=TINY_BACKBONE, fps=2)
    tuned = Run(vidcap.train(paths="others", start_from="mine").checkpoint.parent)
    assert tuned.record().recipe == run.record().recipe
    assert "Captions go after `--captions`" in cli("train", "videos/a.txt", "--config", "mine.toml", status=1).stderr
    Path("mine.toml").write_text("features.fsp = 1")
    assert "mine.toml: its features cannot be read" in cli("train", "videos", "--config", "mine.toml", status=2).stderr


def test_small_data_holds_out_a_tenth_and_no_epoch_is_called_best(tmp_path, cli, work):
    zoo(tmp_path, 40, splits=False)
    messages = cli("train", *TINY_FLAGS).stderr
    assert "36 train, 0 val, 4 test" in messages and "best" not in messages
    assert [(epoch["best"], epoch["kept"]) for epoch in Run(work / "runs/sibnet").history()] == [(0, 1), (0, 1)]


def with_a_leak(folder, cli):
    """Forty-eight clips with splits, and one more in training that is a copy of a test clip."""
    with zoo(folder).open("a") as captions, np.load("zoo.npz") as arrays:
        captions.write("copy,a dog runs,train,dog\n")
        np.savez("more.npz", **arrays, copy=arrays["clip40"])
    cli("features", "import", "more.npz")


def test_a_copy_of_a_test_clip_is_left_out_of_training(tmp_path, cli, work):
    with_a_leak(tmp_path, cli)
    messages = cli("train", *TINY_FLAGS).stderr
    assert "Left 1 clip out of training" in messages and "copy (train) = clip40 (test)" in messages
    assert {example.id for example in Run(work / "runs/sibnet").examples()} == {f"clip{n}" for n in range(48)}
    assert "is up to date" in cli("train", *TINY_FLAGS).stdout
    Path("captions.csv").write_text("video,caption,split\ncopy,a dog runs,train\nclip40,a dog runs,test")
    assert "Every training video is identical" in cli("train", *TINY_FLAGS, status=1).stderr


def test_a_run_that_began_with_such_a_copy_resumes_with_it(tmp_path, cli, monkeypatch):
    with_a_leak(tmp_path, cli)
    with monkeypatch.context() as earlier:
        earlier.setattr("vidcap.pipeline.training.without_leaks", list)
        cli("train", *TINY_FLAGS)
    messages = cli("train", *TINY_FLAGS, "--epochs", 3).stderr
    assert "Resuming 'sibnet'" in messages and "25 train" in messages and "flatters this run's scores" in messages
    assert "24 train" in cli("train", *TINY_FLAGS, "--name", "anew").stderr


@pytest.mark.slow
@pytest.mark.parametrize(("clips", "splits", "few"), [(48, True, True), (120, True, False), (120, False, True)])
def test_caption_repeats_the_warning_that_train_gave(clips, splits, few, tmp_path, cli):
    zoo(tmp_path, clips, splits)
    assert ("too few to learn" in cli("train", *TINY_FLAGS, "--epochs", 1).stderr) == few
    assert (f"only {clips} captioned clips, too few" in cli("caption", "zoo.npz").stderr) == few


def test_caption_then_names_the_better_commands(project, cli, work):
    messages = cli("caption", "videos/clip0.mp4").stderr
    assert f"`--model {DEFAULT_VLM}`" in messages and "`vidcap train VIDEOS --config vlm`" in messages
    (work / "runs/sibnet/data.json").write_text("{")
    assert cli("caption", "videos/clip0.mp4").stdout == project["clip0"] + "\n"


def test_a_run_from_before_that_rule_resumes_with_its_splits(tmp_path, cli, work):
    zoo(tmp_path, 40, splits=False)
    cli("train", *TINY_FLAGS, "--set", "validate_from=0")
    record = json.loads((path := work / "runs/sibnet/run.json").read_text())
    del record["code"], record["plugin"], record["config"]["plugin"], record["config"]["data"]["validate_from"]
    path.write_text(json.dumps(record))
    for epochs in (3, 4):
        messages = cli("train", *TINY_FLAGS, "--epochs", epochs).stderr
        assert "32 train, 4 val, 4 test" in messages and f"Resuming 'sibnet' after epoch {epochs - 1}" in messages


def test_a_nan_loss_stops_the_run_and_the_best_checkpoint_survives(tmp_path, work, monkeypatch):
    train_epoch = Trainer.train_epoch

    def poisoned(trainer, epoch, batches):
        if epoch == 2:
            trainer.model.autoencoder.third.bias.data.fill_(np.nan)
        return train_epoch(trainer, epoch, batches)

    monkeypatch.setattr(Trainer, "train_epoch", poisoned)
    with pytest.raises(vidcap.VidcapError, match="epoch 2: the content loss is nan"):
        vidcap.train(zoo(tmp_path, 12), settings=TINY)
    assert all(
        tensor.isfinite().all() for tensor in read_checkpoint(work / "runs/sibnet/best.safetensors").tensors.values()
    )


def test_the_papers_schedule_cuts_to_a_fifth_after_epoch_10():
    config = load_config("sibnet-msrvtt").train
    assert [rate_factor(config, step, 100) for step in (0, 999, 1000, 1999)] == [1, 1, 0.2, 0.2]


def test_mtle_exports_one_decoder(tmp_path):
    best = vidcap.train(
        zoo(tmp_path, 4), config="mtle", settings=TINY | SMALL_MTLE | {"complement": "random"}
    ).checkpoint
    has_second = [
        any("second_decoder" in key for key in read_checkpoint(p).tensors)
        for p in (best, best.with_name("last.safetensors"))
    ]
    assert has_second == [False, True]


def test_the_complement_is_the_farthest_in_meaning_and_is_cached(monkeypatch):
    clips = [
        Example("a", "", "", ("a dog runs", "a puppy is sprinting", "a chef chops onions")),
        Example("b", "", "", ("x",)),
    ]
    arguments = clips, load_config("mtle").mtle.sentence_encoder, Workdir.at(None), torch.device("cpu")
    found = farthest_captions(*arguments)
    assert (found[0][:2], found[1]) == ([2, 2], [0])
    monkeypatch.setattr("vidcap.pretrained.minilm.eager.SentenceEncoder", None)
    assert farthest_captions(*arguments) == found


@pytest.mark.slow
def test_a_compiled_step_learns_the_same(tmp_path):
    graphs = []
    with torch.compiler.set_stance(force_backend=lambda graph, inputs: graphs.append(graph) or graph):  # no C++
        compiled, plain = loss_with_and_without_compiling(tmp_path, "cpu")
    assert 1 <= len(graphs) <= 4 and compiled == pytest.approx(plain, rel=1e-5)


@pytest.mark.slow
def test_a_compiler_that_fails_is_explained(tmp_path):
    def broken(graph, inputs):
        raise RuntimeError("no compiler")

    with torch.compiler.set_stance(force_backend=broken), pytest.raises(vidcap.VidcapError, match="compile failed"):
        vidcap.train(zoo(tmp_path, 12), settings=TINY | {"compile": True}, device="cpu")
