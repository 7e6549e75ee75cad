import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from packaging.version import Version
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import AutoImageProcessor, AutoModel

from tests.support import AWKWARD, BACKBONE, TINY_BACKBONE
from tests.support.backbones import fitted, least_cosine, load, save_tiny_model
from vidcap.configs.recipe import Preprocessing, Recipe, Sampling
from vidcap.errors import UsageError, VidcapError
from vidcap.extractors.eager import Eager
from vidcap.extractors.exported import Exported, Identity
from vidcap.extractors.network import Network, load_network
from vidcap.extractors.timm import full_name
from vidcap.media.images import fit
from vidcap.media.video import sample_video
from vidcap.pipeline.features.backbones import load_backbone
from vidcap.workspace import Workdir

CPU = torch.device("cpu")
sides = st.integers(20, 90)


@pytest.fixture(scope="module")
def frames():
    return [frame.rgb for frame in sample_video(AWKWARD / "h264.avi", Sampling(1), "pyav")[1]]


@given(
    sides,
    sides,
    st.sampled_from([(32, 32), (24, 40)]),
    st.sampled_from([0.875, 0.95, 1.0, 1.15]),
    st.sampled_from(["center", "squash", "border"]),
    st.sampled_from(["bilinear", "bicubic"]),
)
def test_fit_equals_timms_transform(height, width, size, crop_pct, crop_mode, interpolation):
    if Version(timm.__version__) < Version("1.0.31"):  # which ignored the interpolation for an oblong centre crop
        assume(size[0] == size[1] or crop_mode != "center" or interpolation == "bilinear")
    rgb = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    how = {
        "crop_pct": crop_pct,
        "crop_mode": crop_mode,
        "interpolation": interpolation,
        "mean": (0.4, 0.5, 0.6),
        "std": (1, 1, 1),
    }
    theirs = timm.data.create_transform((3, *size), normalize=False, **how)(Image.fromarray(rgb))
    assert np.array_equal(fit(rgb, Preprocessing(size, **how)), theirs.permute(1, 2, 0).numpy())


def test_both_runtimes_equal_plain_timm(frames):
    model = timm.create_model(BACKBONE, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        theirs = model(torch.stack([transform(Image.fromarray(rgb)) for rgb in frames])).numpy()
    backbone = load("resnet18")
    assert backbone.recipe.backbone == BACKBONE and isinstance(backbone.runtime, Exported)
    for runtime in (backbone.runtime, Eager(load_network(BACKBONE), [CPU])):
        np.testing.assert_allclose(runtime(fitted(frames, backbone)), theirs, atol=1e-4)


def test_an_export_is_found_again_by_its_weights_in_any_working_folder(tiny_weights, exports, monkeypatch):
    recipe = load(TINY_BACKBONE, tiny_weights).recipe
    state = load_file(tiny_weights)
    save_file(state | {"bn1.bias": state["bn1.bias"] + 1}, "other.safetensors")
    monkeypatch.setattr("vidcap.extractors.network.load_network", Mock(side_effect=ZeroDivisionError))
    assert load(TINY_BACKBONE, shutil.copy(tiny_weights, Path("moved.safetensors"))).recipe == recipe
    assert load_backbone(recipe, None, "cpu", Workdir.at("other")).recipe == recipe
    with pytest.raises(ZeroDivisionError):
        load(TINY_BACKBONE, Path("other.safetensors"))
    with pytest.raises(ZeroDivisionError):
        load_backbone(
            replace(recipe, preprocessing=replace(recipe.preprocessing, crop_pct=0.5)), None, "cpu", Workdir.at(None)
        )


def test_an_export_that_disagrees_is_not_used(tiny_weights, exports, monkeypatch, caplog):
    forward = Network.forward
    monkeypatch.setattr(Network, "forward", lambda self, x: forward(self, x) * (1 + torch.compiler.is_exporting()))
    assert isinstance(load(TINY_BACKBONE, tiny_weights).runtime, Eager)
    assert "runs on PyTorch" in caplog.text and "features are off by 100.0%" in caplog.text


class Flattening(torch.nn.Conv2d):
    def forward(self, images):
        return super().forward(images).view(len(images), -1)


@pytest.mark.parametrize(
    ("make", "layout"),
    [
        (partial(timm.create_model, "lambda_resnet26t", num_classes=0), torch.channels_last),  # has a Conv3d
        (partial(Flattening, 3, 2, 16, 16), torch.contiguous_format),
    ],
)
def test_models_that_resist_channels_last_still_run(make, layout):
    network = Network(make(), Identity("", (), Preprocessing((32, 32), 1, "center", "bilinear", (0,) * 3, (1,) * 3)))
    pixels = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
    expected = network(torch.from_numpy(pixels)).detach()
    np.testing.assert_allclose(Eager(network, [CPU])(pixels), expected, atol=1e-4)
    assert network.layout == layout


@pytest.mark.slow
def test_a_transformers_backbone_equals_its_own_pipeline_and_int8_stays_close(frames):
    name = "facebook/dinov2-small"
    inputs = AutoImageProcessor.from_pretrained(name)([Image.fromarray(rgb) for rgb in frames], return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(name)(**inputs).last_hidden_state
    theirs = torch.cat([states[:, 0], states[:, 1:].mean(1)], -1)
    exact, coarse = load(name), load(name, precision="int8")
    assert least_cosine(exact.runtime(fitted(frames, exact)), theirs) > 0.995  # the crops round differently
    assert least_cosine(coarse.runtime(fitted(frames, exact)), theirs) > 0.98
    assert exact.recipe.differences(coarse.recipe) == ["precision"]


@pytest.mark.parametrize(
    ("kind", "embedding", "has_head"),
    [
        ("CLIPModel", lambda model, pixels: model.visual_projection(model.vision_model(pixels).pooler_output), True),
        ("CLIPVisionModelWithProjection", lambda model, pixels: model(pixels).image_embeds, True),
        ("CLIPVisionModel", lambda model, pixels: model(pixels).pooler_output, True),
        ("SiglipVisionModel", lambda model, pixels: model(pixels).pooler_output, True),
        ("SiglipModel", lambda model, pixels: model.vision_model(pixels).pooler_output, False),
    ],
)
def test_a_language_aligned_model_gives_its_image_embedding(kind, embedding, has_head, frames, tmp_path):
    model, processor = save_tiny_model(kind, tmp_path / "model")
    backbone = load(str(tmp_path / "model"))
    theirs = embedding(model, processor([Image.fromarray(rgb) for rgb in frames], return_tensors="pt").pixel_values)
    assert least_cosine(backbone.runtime(fitted(frames, backbone)), theirs.detach()) > 0.995
    assert backbone.recipe.embedding_head == has_head


@pytest.mark.parametrize("kind", ["CLIPModel", "CLIPVisionModelWithProjection", "SiglipVisionModel"])
def test_an_older_recipe_goes_on_without_the_embedding_head(kind, frames, tmp_path, work):
    save_tiny_model(kind, tmp_path / "model")
    new = load(str(tmp_path / "model"))
    old = load_backbone(replace(new.recipe, weights="", embedding_head=False), None, "cpu", Workdir(work))
    pixels, model = fitted(frames, old), AutoModel.from_pretrained(tmp_path / "model")
    mean, std = (torch.tensor(each) for each in (old.recipe.preprocessing.mean, old.recipe.preprocessing.std))
    output = getattr(model, "vision_model", model)(((torch.from_numpy(pixels) / 255 - mean) / std).permute(0, 3, 1, 2))
    summary = torch.cat([output.last_hidden_state[:, 0], output.last_hidden_state[:, 1:].mean(1)], -1)
    expected = output.pooler_output if hasattr(model, "vision_model") else summary
    np.testing.assert_allclose(old.runtime(pixels), expected.detach(), atol=1e-4)
    assert "embedding_head" in old.recipe.differences(new.recipe)


def test_weights_that_lack_a_tensor_are_refused(tmp_path):
    save_tiny_model("CLIPModel", tmp_path / "model")
    state = load_file(tmp_path / "model/model.safetensors")
    del state["vision_model.post_layernorm.weight"]
    save_file(state, tmp_path / "model/model.safetensors")
    with pytest.raises(VidcapError, match=r"lack vision_model\.post_layernorm"):
        load(str(tmp_path / "model"))


@pytest.mark.parametrize("name", ["vit_base_patch32_clip_quickgelu_224.openai", "vit_base_patch16_siglip_224.webli"])
def test_clip_and_siglip_through_timm_export_faithfully(name, frames, tmp_path, monkeypatch):
    """With random weights, and one layer of the twelve."""
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, depth=1))
    model = timm.create_model(name, num_classes=0).eval()
    save_file(model.state_dict(), tmp_path / "w.safetensors")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    backbone = load(name, tmp_path / "w.safetensors")
    theirs = model(transform(Image.fromarray(frames[0]))[None]).detach()
    assert isinstance(backbone.runtime, Exported)
    assert least_cosine(backbone.runtime(fitted(frames[:1], backbone)), theirs) > 0.9999


def test_models_that_do_not_suit_are_refused(tiny_weights):
    with pytest.raises(UsageError, match="no transformer layers"):
        load(TINY_BACKBONE, tiny_weights, precision="int8")
    with pytest.raises(UsageError, match="does not take images"):
        load("sentence-transformers/all-MiniLM-L6-v2")


def test_running_out_of_memory_halves_the_batch(tiny_weights):
    network = load_network(TINY_BACKBONE, tiny_weights)
    runtime, pixels = Eager(network, [CPU]), np.random.default_rng(0).integers(0, 256, (4, 64, 64, 3), np.uint8)
    expected, room = runtime(pixels), 1

    def small_device(module, inputs):
        if len(inputs[0]) > room:
            torch.empty(2**60, dtype=torch.uint8)

    network.register_forward_pre_hook(small_device)
    np.testing.assert_allclose(runtime(pixels), expected, atol=1e-4)
    assert runtime.batch_size == 1
    room = 0
    with pytest.raises(VidcapError, match="does not fit"):
        runtime(pixels)


@pytest.mark.parametrize("weights", ["openai", "metaclip_400m", "dfn2b"])
def test_weights_trained_with_quickgelu_get_it_except_under_an_older_recipe(weights, tmp_path, monkeypatch):
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, depth=1, embed_dim=16))
    name, file = f"vit_large_patch14_clip_224.{weights}", tmp_path / "w.safetensors"
    save_file(timm.create_model(name).state_dict(), file)
    new = load_network(name, file)
    old = load_network(name, file, Recipe(Sampling(), name, "", new.identity.preprocessing, "float32"))
    assert (new.identity.name, old.identity.name) == (f"vit_large_patch14_clip_quickgelu_224.{weights}", name)
    assert [type(each.body.blocks[0].mlp.act).__name__ for each in (new, old)] == ["QuickGELU", "GELU"]


def test_names():
    assert full_name("vit_base_patch16_clip_224.laion2b") == "vit_base_patch16_clip_224.laion2b"
    with pytest.raises(UsageError, match=r"Did you mean 'resnet50\.a1_in1k'"):
        full_name("resnet50.a1_inlk")


@pytest.mark.parametrize("name", ["weights.pth", "weights.safetensors"])
def test_pickled_weights_are_not_opened(name, tmp_path):
    torch.save({}, tmp_path / name)
    with pytest.raises(VidcapError, match="not a safetensors file"):
        load(BACKBONE, tmp_path / name)
