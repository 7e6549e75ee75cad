"""The exported SmolVLM says what transformers says. A tiny one that is not rounded must do so exactly."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from transformers.video_utils import VideoMetadata

from tests.support.tiny_vlm import SIDE, save_tiny_vlm
from vidcap.configs.loading import load_config
from vidcap.configs.pretrained import FAST_VLM
from vidcap.configs.recipe import Recipe, Sampling
from vidcap.pipeline.captioning.predictor import Predictor
from vidcap.pipeline.captioning.tuned import TunedPredictor, load_tuned
from vidcap.pipeline.checkpoint import Description, read_checkpoint, save_checkpoint
from vidcap.pretrained.vlm import llama
from vidcap.pretrained.vlm.base import chat_inputs, load_base, load_processor, vision_network
from vidcap.pretrained.vlm.chat import Question, View
from vidcap.pretrained.vlm.eager import EagerChat
from vidcap.pretrained.vlm.exported import ExportedChat, load_smol_vlm
from vidcap.workspace import Workdir

QUESTIONS = [Question("What?", 4, 9), Question("What is this?", 9, 9), Question("What?", 6, 9, begun=" Ab")]


@pytest.fixture(scope="module")
def name(tmp_path_factory):
    return save_tiny_vlm(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def model(name):
    return load_smol_vlm(name, None, Workdir.at(None).exports)


def views(*shape):
    return [list(view) for view in np.random.default_rng(0).integers(0, 256, (*shape, SIDE, SIDE, 3), np.uint8)]


@pytest.fixture
def chats(name, model):
    return ExportedChat(name, model, merged=False), EagerChat(name, torch.device("cpu"))


@pytest.mark.parametrize(("frames", "at_once"), [(1, 512), (4, 512), (4, 7)])
def test_its_answers_about_frames_in_one_prompt_are_transformers(frames, at_once, chats, monkeypatch):
    monkeypatch.setattr(llama, "_AT_ONCE", at_once)
    said = []
    for own in views(2, frames):
        view = View(own, [0.5, 7, 61, 3600][:frames], 3700)
        with chats[0].about(view) as ours, chats[1].about(view) as theirs:
            assert ours.log_odds("Is it?") == theirs.log_odds("Is it?") == 0  # "Yes" is no token of its
            said.append([theirs.best_answer(question, 1) for question in QUESTIONS])
            assert ours.answers(QUESTIONS * 2) == said[-1] * 2
    assert said[0] != said[1] and said[0][2].text.startswith("Ab")


def test_its_beam_search_is_transformers(chats):
    view = View(views(1, 2)[0], [0, 1], 2)
    with chats[0].about(view) as ours, chats[1].about(view) as theirs:
        expected = [theirs.best_answer(question, 3) for question in QUESTIONS]
        assert [ours.best_answer(question, 3) for question in QUESTIONS] == expected != ours.answers(QUESTIONS)


def test_frames_are_laid_out_as_the_real_models_processor_lays_out_a_video():
    processor, frames = load_processor(FAST_VLM, None), np.zeros((3, 64, 64, 3), np.uint8)
    view = View(list(frames), [1, 30, 65], 70)
    ours = processor.decode(chat_inputs(processor, view.frames, view.asking("Who?"), view.labels)["input_ids"][0])
    timing = VideoMetadata(total_num_frames=70, fps=1, duration=70, frames_indices=[1, 30, 65])
    video = {"videos": [[frames]], "video_metadata": [[timing]], "do_sample_frames": False}
    theirs = processor(text="<|im_start|>User: <video>Who?<end_of_utterance>\nAssistant:", **video)
    assert ours == processor.decode(theirs["input_ids"][0])


def test_a_prompt_that_spells_a_control_token_stays_text(model):
    assert model.tokenizer.decode(model.encode("<image><end_of_utterance>")) == "<image><end_of_utterance>"


@torch.inference_mode()
def test_merged_patches_are_the_most_alike_and_each_draws_the_attention_of_all_its_own(name, model):
    """The reference keeps every patch, and only makes those that are merged equal."""
    network, (frame,) = vision_network(name, *load_base(name, None)), views(1, 1)[0]
    tower = network.body.tower
    pixels = (torch.tensor(frame).permute(2, 0, 1)[None] - network.mean) / network.std
    patches, owners = tower.embeddings(pixels, torch.ones(1, 8, 8, dtype=torch.bool))[0], torch.arange(64)
    for layer, share in zip(tower.encoder.layers, (0.3, 0.12), strict=True):
        tokens = owners.unique().tolist()
        keys = F.normalize(layer.self_attn.k_proj(layer.layer_norm1(patches[tokens])))
        likeness, partners = (keys[::2] @ keys[1::2].T).max(1)
        for even in likeness.topk(int(len(tokens) * share)).indices.tolist():
            owners[owners == tokens[2 * even]] = tokens[2 * partners[even] + 1]
        patches = layer(torch.stack([patches[owners == owner].mean(0) for owner in owners])[None], None)[0]
    expected = network.body.connector(tower.post_layernorm(patches)[None])[0]
    np.testing.assert_allclose(model.see(frame, merged=True), expected, atol=1e-3)
    assert not np.allclose(model.see(frame, merged=False), expected, atol=0.1)


@pytest.mark.parametrize("search", [{"samples": 8}, {"samples": 0, "beam": 3}, {"samples": 4, "no_repeat": 2}])
@pytest.mark.parametrize(("preset", "span", "lengths"), [("vlm-still", 1, (3, 3, 3, 3)), ("vlm", 4, (1, 3, 4, 9))])
def test_a_tuned_adapter_says_what_it_says_in_torch(preset, span, lengths, search, name, model):
    settings = {"data.max_words": 12, "search.views": 3}
    config = load_config(preset, settings | {f"search.{key}": value for key, value in search.items()})
    recipe = model.facts.vision.recipe(Recipe(Sampling(), name, "", None, "int8"), "int8")
    shown = [view[:length] for view, length in zip(views(4, max(lengths)), lengths, strict=True)]
    clips = [np.stack([model.see(frame, True).ravel() for frame in view]) for view in shown]
    description = Description(config, recipe, (), (1.0,) * 260, clips[0].shape[1], span, config.search.no_repeat)
    tuned = description.build().eval()
    untuned = list(Predictor(tuned, description, description.search()).captions(clips))
    for weight in tuned.parameters():
        torch.nn.init.normal_(weight, std=0.15, generator=torch.manual_seed(weight.numel()))
    save_checkpoint(Path("tuned.safetensors"), description, model=tuned.state_dict())

    theirs = Predictor(tuned, description, description.search())
    ours = load_tuned(read_checkpoint(Path("tuned.safetensors")), "cpu", Workdir.at(None))
    ours = TunedPredictor(ours, description, theirs.search)
    assert list(ours.captions(clips)) == list(theirs.captions(clips)) != untuned
    np.testing.assert_allclose(ours.embeddings(clips), theirs.embeddings(clips), atol=1e-3)
