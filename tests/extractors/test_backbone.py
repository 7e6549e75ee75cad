from functools import partial

import numpy as np
import pytest
import timm
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import AutoImageProcessor, AutoModel

from tests.support import AWKWARD, BACKBONE, TINY_BACKBONE, needs_cuda
from vidcap.configs.recipe import Preprocessing, Recipe, Sampling
from vidcap.errors import UsageError, VidcapError
from vidcap.extractors.batching import embed_frames
from vidcap.extractors.eager import Eager
from vidcap.extractors.exported import Exported
from vidcap.extractors.network import Network, load_network
from vidcap.extractors.timm import _full_name
from vidcap.media.images import fit
from vidcap.media.video import sample_video
from vidcap.pipeline.features.backbones import load_backbone, reopen
from vidcap.workspace.workdir import Workdir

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


def fitted(frames, backbone):
    return np.stack([fit(rgb, backbone.recipe.preprocessing) for rgb in frames])


def load(name, weights=None, device="cpu", precision="float32"):
    return load_backbone(Recipe(Sampling(), name, "", None, precision), weights, device, Workdir.at(None))


def least_cosine(ours, theirs):
    return torch.cosine_similarity(torch.as_tensor(ours), torch.as_tensor(theirs)).min()


def test_both_runtimes_equal_plain_timm(frames):
    model = timm.create_model(BACKBONE, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        theirs = model(torch.stack([transform(Image.fromarray(rgb)) for rgb in frames])).numpy()
    backbone = load("resnet18")
    assert backbone.recipe.backbone == BACKBONE and isinstance(backbone.runtime, Exported)
    for runtime in (backbone.runtime, Eager(load_network(BACKBONE), [CPU])):
        np.testing.assert_allclose(runtime(fitted(frames, backbone)), theirs, atol=1e-4)


def test_an_export_is_reused_unless_it_is_damaged(tiny_weights, work):
    recipe = load(TINY_BACKBONE, tiny_weights).recipe
    assert reopen(recipe, "cpu", Workdir(work)).recipe == recipe
    (file,) = work.glob("backbones/*.onnx")
    whole = file.read_bytes()
    file.write_bytes(whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:])
    assert reopen(recipe, "cpu", Workdir(work)) is None
    load(TINY_BACKBONE, tiny_weights)
    assert file.read_bytes() == whole


def test_an_export_that_disagrees_is_tried_once_and_pytorch_takes_over(tiny_weights, monkeypatch, caplog):
    forward = Network.forward
    monkeypatch.setattr(Network, "forward", lambda self, pixels: forward(self, pixels) * (1 + torch.jit.is_tracing()))
    assert isinstance(load(TINY_BACKBONE, tiny_weights).runtime, Eager)
    monkeypatch.setattr(torch.onnx, "export", None)
    assert isinstance(load(TINY_BACKBONE, tiny_weights).runtime, Eager)
    assert caplog.text.count("features are off by 100.0%") == 2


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


@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_a_language_aligned_model_gives_its_image_towers_summary(family, frames, tmp_path):
    """With random weights."""
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = getattr(transformers, f"{family}Config")(text_config=tower, vision_config=tower)
    model = getattr(transformers, f"{family}Model")(config).eval()
    processor = getattr(transformers, f"{family}ImageProcessor")()
    for part in (model, processor):
        part.save_pretrained(tmp_path / "model")
    backbone = load(str(tmp_path / "model"))
    theirs = model.vision_model(**processor([Image.fromarray(rgb) for rgb in frames], return_tensors="pt"))
    assert least_cosine(backbone.runtime(fitted(frames, backbone)), theirs.pooler_output.detach()) > 0.995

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
            raise torch.OutOfMemoryError

    network.register_forward_pre_hook(small_device)
    np.testing.assert_allclose(runtime(pixels), expected, atol=1e-4)
    assert runtime.batch_size == 1
    room = 0
    with pytest.raises(VidcapError, match="does not fit"):
        runtime(pixels)


def test_names():
    assert _full_name("vit_base_patch32_clip_224.openai") == "vit_base_patch32_clip_quickgelu_224.openai"
    with pytest.raises(UsageError, match=r"Did you mean 'resnet50\.a1_in1k'"):
        _full_name("resnet50.a1_inlk")


@pytest.mark.parametrize("name", ["weights.pth", "weights.safetensors"])
def test_pickled_weights_are_not_opened(name, tmp_path):
    torch.save({}, tmp_path / name)
    with pytest.raises(VidcapError, match="not a safetensors file"):
        load(BACKBONE, tmp_path / name)


@needs_cuda
def test_cuda_agrees_with_the_cpu(frames, tmp_path):
    save_file(timm.create_model(BACKBONE).state_dict(), tmp_path / "w.safetensors")
    cpu, cuda = (load(BACKBONE, tmp_path / "w.safetensors", device) for device in ("cpu", "cuda"))
    pixels = list(fitted(frames, cpu)) * 100  # enough to fill every stream
    assert least_cosine(embed_frames(pixels, cpu.runtime), embed_frames(pixels, cuda.runtime)) > 0.999
    assert not cpu.recipe.differences(cuda.recipe)
