"""The preset `vlm`: the real model for what it learns, and a tiny one for everything that a run must do."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import vidcap
from tests.support import noise_video
from tests.support.colours import colour_video
from tests.support.tiny_vlm import save_tiny_vlm
from tests.support.training import skip_curves, zoo
from vidcap.configs.loading import load_config
from vidcap.configs.pretrained import FAST_VLM
from vidcap.data.store import FeatureStore
from vidcap.media import digest_of
from vidcap.models.vlm import TunedVlm
from vidcap.pipeline.checkpoint import read_checkpoint
from vidcap.pipeline.training.trainer import Trainer
from vidcap.pretrained.vlm.adapter import LanguageModel, load_subwords
from vidcap.pretrained.vlm.base import VisionTokens, load_base, load_processor
from vidcap.pretrained.vlm.tuned import moment_weights, motion_in
from vidcap.text.vocabulary import END, PAD, START
from vidcap.workspace.runs import Run

QUICK = {"min_epoch_steps": 0, "max_words": 5, "samples": 3}
QUICK_FLAGS = [part for key, value in QUICK.items() for part in ("--set", f"{key}={value}")]


@pytest.fixture(autouse=True)
def _without_curves(monkeypatch):
    skip_curves(monkeypatch)


@pytest.fixture
def videos():
    for number in range(3):
        noise_video(Path(f"videos/{number}.mp4"), number, 2).with_suffix(".txt").write_text(f"Take {number}!")
    return "videos"


@pytest.mark.slow
def test_the_real_model_learns_a_term_and_a_form_that_it_never_says():
    for colour in ("red", "blue"):
        colour_video(Path(f"videos/{colour}.mp4"), (colour, 0.5)).with_suffix(".txt").write_text(f"ZORB-7: {colour}!")
    colour_video(Path("new/a.mp4"), ((200, 20, 40), 0.5))
    colour_video(Path("new/b.mp4"), ((20, 40, 210), 0.5))
    settings = {"min_epoch_steps": 16, "decoder_rate": 0.01, "schedule": "cosine", "samples": 0, "max_words": 10}
    run = vidcap.train(paths="videos", config="vlm", settings=settings, epochs=1)
    assert [row.caption for row in vidcap.load().caption_all("new").captions] == ["ZORB-7: red!", "ZORB-7: blue!"]
    recipe = read_checkpoint(run.checkpoint).description.recipe
    assert (recipe.backbone, len(recipe.revision)) == (FAST_VLM, 40) and run.checkpoint.stat().st_size < 9e6


@pytest.mark.parametrize(
    ("each", "lengths", "shown"),
    [
        (1, [2, 1], [[1], [6], [0]]),
        (4, [4, 2], [[0, 1, 2, 3], [6, 6, 7, 7], [0, 1, 2, 3]]),
        (3, [6, 1], [[1, 3, 5], [6, 6, 6], [0, 2, 4]]),
    ],
)
@torch.inference_mode()
def test_packed_sentences_get_the_base_models_own_logits_both_whole_and_word_by_word(each, lengths, shown, babbler):
    """Two clips of these `lengths` begin at frames 0 and 6. `shown` are the frames in each sentence's prompt."""
    config, vocabulary, processor = (
        load_config("vlm", {"vlm.frames": each}),
        load_subwords(str(babbler), None),
        load_processor(str(babbler), None),
    )
    base, pixels = load_base(str(babbler), None)[0], torch.randn(12, 3, 64, 64, generator=torch.manual_seed(0))
    features = VisionTokens(base)(pixels).view(2, 6, -1)
    model = TunedVlm(config, 16, LanguageModel(str(babbler), None, config.vlm)).eval()
    texts, owners = ["A dog runs.", "Rain", "Two cats sit"], torch.tensor([0, 1, 0])
    numbers = [vocabulary.encode(vocabulary.split(text), 9) for text in texts]
    captions = torch.tensor([own + [PAD] * (5 - len(own)) for own in numbers])
    memory = model.encode(features, torch.arange(6) < torch.tensor(lengths)[:, None])
    reading = model.decoder(memory, captions, owners)

    images = [Image.new("RGB", (64, 64))] * each
    content = [*({"type": "image", "image": image} for image in images), {"type": "text", "text": config.vlm.prompt}]
    prompt = processor.apply_chat_template([{"role": "user", "content": content}], None, add_generation_prompt=True)
    columns = processor.tokenizer.convert_tokens_to_ids(["<end_of_utterance>", *vocabulary.words[:50]])
    for row, (text, frames) in enumerate(zip(texts, shown, strict=True)):
        tokens = processor(text=f"{prompt} {text}", images=[images], return_tensors="pt")["input_ids"]
        theirs = base(input_ids=tokens, pixel_values=pixels[None, frames]).logits[0, -len(numbers[row]) :, columns]
        torch.testing.assert_close(
            reading.logits[reading.rows == row][:, [END, *range(4, 54)]], theirs, atol=1e-3, rtol=0
        )

    context, state = model.decoder.begin(memory, owners)
    rows, words = torch.arange(3), torch.full((3,), START)
    for place in range(5):
        logits, state = model.decoder.predict(words, state, context)
        whole = torch.stack([reading.logits[reading.rows == row][place] for row in rows])
        torch.testing.assert_close(logits, whole, atol=1e-3, rtol=0)
        going = captions[rows, place] != END
        rows, state, context = rows[going], tuple(part[going] for part in state), context.select(going)
        words = captions[rows, place]


@pytest.mark.parametrize(
    ("path", "signs"),
    [
        ([(1, 0), (1, 1), (1, 2), (1, 3)], [0, 1, 0]),
        ([(3, 2), (2, 2), (2, 2), (1, 2)], [0, 0, -1]),
        ([(0, 3), (0, 3)], [1, 1, -1]),
        ([(2, 1)] * 4, [0, 0, 0]),
    ],
    ids=["right", "up", "appears at the top right", "still"],
)
def test_motion_has_the_sign_of_what_came_and_of_each_direction_and_turns_with_time(path, signs):
    frames = np.full((4, 4, 4, 1), 5, np.float32)
    for frame, place in zip(frames[-len(path) :], path, strict=True):
        frame[place] += 3
    forwards, backwards = motion_in(np.stack([frames, frames[::-1]]).reshape(2, 64, 1), moment_weights(4, 16))
    assert np.sign(forwards.round(3)).tolist() == signs
    np.testing.assert_allclose(backwards, -forwards, atol=1e-3)


@pytest.mark.parametrize("text", ["McCoy's iPhone 15, 100%!", "猫が走る。", "say <end_of_utterance> and <image>"])
def test_a_caption_keeps_its_case_punctuation_and_terms(babbler, text):
    vocabulary = load_subwords(str(babbler), None)
    *numbers, end = vocabulary.encode(vocabulary.split(text), 99)
    assert (vocabulary.decode(numbers), end) == (text, END)


def test_it_is_a_run_like_any_other(babbler, videos, cli, work, monkeypatch, without_java):
    command, real = ["train", videos, "--from", babbler, *QUICK_FLAGS], Trainer.train_epoch
    cli(*command, "--name", "whole")
    with monkeypatch.context() as patch:
        patch.setattr(
            Trainer, "train_epoch", lambda self, epoch, batches: real(self, epoch, batches) if epoch == 1 else 1 / 0
        )
        with pytest.raises(ZeroDivisionError):
            cli(*command)
    assert "Resuming 'vlm' after epoch 1" in cli(*command).stderr
    whole, resumed = (load_file(work / f"runs/{name}/best.safetensors") for name in ("whole", "vlm"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)
    assert {name for name in whole if "lora_" not in name and "feature_" not in name} == {
        "model.decoder.language.motion"
    }

    assert len(cli("caption", videos).stdout.splitlines()) == 3
    cues = cli("caption", "videos/0.mp4", "--segments", 1, "--beam", 2, "--format", "jsonl").stdout.splitlines()
    assert json.loads(cues[-1])["end"] == pytest.approx(2)
    assert "CIDEr" in cli("compare", "whole", "vlm", "--split", "train").stdout
    assert "single frames" in cli("plot", "attention", "videos/0.mp4", status=1).stderr
    cli("train", videos, "--from", "vlm", "--epochs", 1)
    assert read_checkpoint(work / "runs/tuned/best.safetensors").description.origin


def test_it_learns_an_order_from_clips_of_one_second(tmp_path, work):
    base, orders = save_tiny_vlm(tmp_path / "base", width=40), {"Up": ("red", "blue"), "Down": ("blue", "red")}
    for caption, colours in orders.items():
        for folder, seconds in (("videos", 0.5), ("new", 3)):
            colour_video(Path(f"{folder}/{caption}.mp4"), *((colour, seconds) for colour in colours))
        Path(f"videos/{caption}.txt").write_text(caption)
    settings = {"min_epoch_steps": 150, "decoder_rate": 0.01, "max_words": 6}
    run = vidcap.train(paths="videos", start_from=base, settings=settings, epochs=1)
    (store,), example = FeatureStore.under(work / "features"), Run(run.checkpoint.parent).examples()[0]
    assert store.read(example.digest).times.tolist() == [0, 0.25, 0.5, 0.75]
    assert {row.id: row.caption for row in vidcap.load().caption_all("new").captions} == {"Up": "Up", "Down": "Down"}


def test_unmerged_features_in_8_bits_are_near_the_floats_and_stored_apart(tmp_path, work, cli):
    base, video = save_tiny_vlm(tmp_path / "base", width=32), noise_video(Path("a.mp4"), 0)
    for flags in ([], ["--unmerged"], ["--int8"], ["--int8", "--unmerged"]):
        cli("extract", video, "--backbone", base, *flags)
    stores = {(store.recipe.precision, store.recipe.unmerged): store for store in FeatureStore.under(work / "features")}
    floats, merged, whole = (stores[key].read(digest_of(video)).vectors for key in sorted(stores))
    assert np.linalg.norm(whole - floats) < np.linalg.norm(merged - floats) / 4
    assert "int8, unmerged" in cli("status").stdout


def test_a_base_whose_weights_have_changed_is_refused(babbler, videos, cli):
    file = shutil.copytree(babbler, Path("base")) / "model.safetensors"
    vidcap.train(paths=videos, start_from="base", settings=QUICK, epochs=1)
    weights = {name: tensor + ("text_model" in name) for name, tensor in load_file(file).items()}
    save_file(weights, "other.safetensors", {"format": "pt"})
    Path("other.safetensors").replace(file)
    assert "not those that this model was tuned from" in cli("caption", videos, status=1).stderr


def test_what_cannot_be_tuned_gets_a_remedy(babbler, _colour_model, videos, cli, tmp_path):
    assert "only SmolVLM" in cli("train", videos, "--from", _colour_model, status=2).stderr
    assert "--config vlm" in cli("train", videos, "--from", babbler, "--config", "best", status=2).stderr
    assert "no effect" in cli("train", videos, "--config", "vlm", "--set", "hidden=8", status=2).stderr
    assert "Name the videos" in cli("train", "--captions", zoo(tmp_path, 4), "--config", "vlm", status=1).stderr
