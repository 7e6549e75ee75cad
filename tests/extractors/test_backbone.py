import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support import AWKWARD, BACKBONE, needs_cuda
from vidcap.configs.recipe import Preprocessing, Sampling
from vidcap.errors import UsageError, VidcapError
from vidcap.extractors.backbone import Backbone, _full_name
from vidcap.extractors.images import fit
from vidcap.extractors.video import sample_video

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


def test_features_equal_plain_timm(frames):
    model = timm.create_model(BACKBONE, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        theirs = model(torch.stack([transform(Image.fromarray(rgb)) for rgb in frames])).numpy()
    backbone = Backbone("resnet18", None, CPU)
    assert backbone.name == BACKBONE
    np.testing.assert_allclose(
        backbone(np.stack([fit(rgb, backbone.preprocessing) for rgb in frames])), theirs, atol=1e-4
    )


def test_running_out_of_memory_halves_the_batch(frames):
    backbone = Backbone(BACKBONE, None, CPU)
    pixels = np.stack([fit(rgb, backbone.preprocessing) for rgb in frames])
    expected, room = backbone(pixels), 1

    def small_device(module, inputs):
        if len(inputs[0]) > room:
            raise torch.OutOfMemoryError

    backbone._model.register_forward_pre_hook(small_device)
    np.testing.assert_allclose(backbone(pixels), expected, atol=1e-4)
    assert backbone.batch_size == 1
    room = 0
    with pytest.raises(VidcapError, match="does not fit"):
        backbone(pixels)


def test_names():
    assert _full_name("vit_base_patch32_clip_224.openai") == "vit_base_patch32_clip_quickgelu_224.openai"
    with pytest.raises(UsageError, match=r"Did you mean 'resnet50\.a1_in1k'"):
        _full_name("resnet50.a1_inlk")


@pytest.mark.parametrize("name", ["weights.pth", "weights.safetensors"])
def test_pickled_weights_are_not_opened(name, tmp_path):
    torch.save({}, tmp_path / name)
    with pytest.raises(VidcapError, match="not a safetensors file"):
        Backbone(BACKBONE, tmp_path / name, CPU)


@needs_cuda
def test_cuda_agrees_with_the_cpu(frames, tmp_path):
    from safetensors.torch import save_file

    save_file(timm.create_model(BACKBONE).state_dict(), tmp_path / "w.safetensors")
    cpu, cuda = (Backbone(BACKBONE, tmp_path / "w.safetensors", torch.device(name)) for name in ("cpu", "cuda"))
    pixels = np.stack([fit(rgb, cpu.preprocessing) for rgb in frames])
    assert torch.cosine_similarity(torch.from_numpy(cpu(pixels)), torch.from_numpy(cuda(pixels))).min() > 0.999
    assert not cpu.recipe(Sampling()).differences(cuda.recipe(Sampling()))
