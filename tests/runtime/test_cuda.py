"""On a real GPU. These need no network, no pretrained weights and none of the extras."""

from pathlib import Path

import numpy as np
import pytest
import torch

import vidcap
from tests.support import TINY, TINY_BACKBONE, needs_cuda, noise_video, zoo
from tests.support.backbones import fitted, least_cosine, load
from tests.support.presets import train_preset
from tests.support.tiny_vlm import save_tiny_vlm
from tests.support.training import log_of, loss_with_and_without_compiling
from vidcap.data.store import FeatureStore
from vidcap.extractors import embed_frames
from vidcap.models.sibnet import SibNet
from vidcap.models.temporal import Recurrent
from vidcap.pretrained.vlm.chat import Question, View
from vidcap.pretrained.vlm.eager import EagerChat
from vidcap.runtime.devices import choose_device


def frames(count):
    return np.random.default_rng(0).integers(0, 256, (count, 8, 8, 3), np.uint8).repeat(20, 1).repeat(20, 2)


@needs_cuda
def test_auto_takes_the_gpu():
    assert choose_device("auto").type == "cuda"


@needs_cuda
def test_features_agree_with_the_cpus(tiny_weights):
    cpu, cuda = (load(TINY_BACKBONE, tiny_weights, device) for device in ("cpu", "cuda"))
    pixels = list(fitted(frames(3), cpu)) * 100  # enough to fill every stream
    assert least_cosine(embed_frames(pixels, cpu.runtime), embed_frames(pixels, cuda.runtime)) > 0.999
    assert not cpu.recipe.differences(cuda.recipe)


@needs_cuda
def test_a_backbone_that_runs_out_of_memory_goes_on_in_smaller_batches(tiny_weights):
    backbone = load(TINY_BACKBONE, tiny_weights, "cuda:0")
    pixels = fitted(frames(64), backbone)
    expected = backbone.runtime(pixels)
    share = torch.cuda.get_device_properties(0).total_memory // 32  # so that a full batch needs twice the card

    def hungry(module, inputs):
        if len(inputs[0]) > 4:
            torch.empty(len(inputs[0]) * share, dtype=torch.uint8, device="cuda:0")

    with torch.nn.modules.module.register_module_forward_pre_hook(hungry):
        assert least_cosine(backbone.runtime(pixels), expected) > 0.999
    torch.cuda.empty_cache()
    assert 4 <= backbone.runtime.batch_size < 32


@needs_cuda
def test_training_that_runs_out_of_memory_says_what_to_lower(tmp_path, monkeypatch):
    monkeypatch.setattr(SibNet, "losses", lambda self, batch: batch.features.new_empty(2**40))
    with pytest.raises(vidcap.VidcapError, match=r"Lower train\.batch_clips") as caught:
        vidcap.train(zoo(tmp_path, 4), settings=TINY, device="cuda")
    assert isinstance(caught.value.__cause__, torch.OutOfMemoryError)


@needs_cuda
@pytest.mark.parametrize("kind", ["gru", "bilstm"])
def test_an_rnn_keeps_gradients_that_float16_would_lose(kind):
    layer, inputs = Recurrent(kind, 8, 8).cuda(), torch.randn(2, 5, 8, device="cuda", dtype=torch.bfloat16)
    with torch.autocast("cuda", torch.bfloat16):
        states = layer(inputs, torch.ones(2, 5, dtype=torch.bool, device="cuda"))
    (1e-12 * states.float().sum()).backward()
    assert states.dtype == torch.float32 and all(parameter.grad.any() for parameter in layer.parameters())


@needs_cuda
def test_a_compiled_step_learns_the_same(tmp_path):
    compiled, plain = loss_with_and_without_compiling(tmp_path, "cuda")
    assert compiled == pytest.approx(plain, rel=0.02)


@needs_cuda
def test_a_model_trained_on_cuda_captions_alike_on_the_cpu(tmp_path):
    vidcap.train(zoo(tmp_path), settings=TINY | {"train.min_epoch_steps": 70}, device="cuda")
    assert vidcap.load(device="cuda").caption_all("zoo.npz") == vidcap.load(device="cpu").caption_all("zoo.npz")


@needs_cuda
@pytest.mark.parametrize("decoder", ["lstm", "transformer"])
def test_mtle_learns_with_every_optional_part(decoder, tmp_path):
    extras = {"neighbours": 2, "jury": 2, "critical_from": 3, "average": 0.9, "complement": "random", "kind": decoder}
    settings = TINY | extras | {"min_epoch_steps": 20}
    run = vidcap.train(zoo(tmp_path), config="mtle", settings=settings, epochs=3, device="cuda")
    first, second, third = log_of(run)
    assert second["loss"] < first["loss"] and third["reward"] > 0
    assert len(vidcap.load(device="cuda").caption_all("zoo.npz").captions) == 48


@needs_cuda
@pytest.mark.parametrize("preset", ["sibnet", "mtle", "best", "vlm"])
def test_a_preset_extracts_and_trains_on_it_and_then_captions_anywhere(preset, tiny_downloaded, work):
    run = train_preset(preset, "auto")
    assert {store.recipe.precision for store in FeatureStore.under(work / "features")} == {"float16"}
    new = noise_video(Path("new.mp4"), 9)
    assert all(vidcap.load(run.checkpoint, device=each, workdir=each[:3]).caption(new) for each in ("cuda:0", "cpu"))


@needs_cuda
def test_a_pretrained_model_answers_by_each_kind_of_search(tmp_path):
    chat, view = EagerChat(save_tiny_vlm(tmp_path, width=64), choose_device("cuda")), list(frames(2))
    question = Question("What?", 6, 9, begun=" A")
    with chat.about(View(view, [0, 1], 2)) as conversation:
        answers = conversation.answers([question, question._replace(sampled=True)])
        assert [text[0] for text, _ in (*answers, conversation.best_answer(question, 3))] == ["A"] * 3
