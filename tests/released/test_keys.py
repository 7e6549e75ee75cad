"""The keys that commits 5f45d5f and 069bf8c gave. One that changes orphans what users stored, or deals splits anew.

The fixtures pin the defaults' keys from outside. These are the others, most of which only inner modules can tell.
"""

from dataclasses import replace
from pathlib import Path

import pytest

import vidcap
from tests.support import noise_video
from vidcap.configs import DataConfig
from vidcap.configs.options import Prompting
from vidcap.configs.recipe import Preprocessing, Recipe, Sampling
from vidcap.data.examples import Example
from vidcap.data.splits import assign_splits
from vidcap.data.store import FeatureStore
from vidcap.files import key_of
from vidcap.pipeline.captioning import local
from vidcap.workspace.runs import fingerprint

FORM = Preprocessing((224, 224), 0.95, "center", "bicubic", (0.5,) * 3, (0.25,) * 3)
RECIPE = Recipe(Sampling(), "resnet50.a1_in1k", "0" * 32, FORM, "float32")
STORES = {
    "0c8cc7cad66c584c": RECIPE,
    "baa6ffb197d545f6": replace(RECIPE, reuse=20.0),
    "36dc33a7f93ff14f": replace(RECIPE, precision="int8"),
    "fb02f9d5c10b4221": replace(RECIPE, precision="float16"),
    "79c1376ed36e2255": replace(RECIPE, sampling=Sampling(2, 8)),
    "c0a4a35a002d0119": Recipe.unknown("c3d", 4096),
}


@pytest.mark.parametrize("key", STORES)
def test_features(key):
    assert FeatureStore(Path(), STORES[key]).key == key


@pytest.mark.parametrize(
    ("key", "options"), [("1d2c199db88598f4", {}), ("b1229fbddedd13f6", {"fps": 2, "max_frames": 8})]
)
def test_frames(key, options, work):
    vidcap.decode(noise_video(Path("a.mp4")), **options)
    assert [folder.name for folder in work.glob("frames/*")] == [key]


@pytest.mark.parametrize(
    ("key", "options", "beam"),
    [
        ("25dd1489f41b4396", {}, None),
        ("aa66d161d0249a0b", {"fast": True}, None),
        ("f5f1d5389fef5615", {"frames": 1}, None),
        ("4fd40a764d19c33f", {"style": "detailed"}, None),
        ("cc28527ca9ef02bb", {"style": "detailed", "prompt": "Who?", "frames": 4}, 2),
    ],
)
def test_a_vlms_captions(key, options, beam):
    """Those of 069bf8c, which a library still shows, and which `caption` makes again."""
    describer = local.LocalDescriber("a/b", Prompting(**options), "cpu", None)
    assert describer.earlier_settings(beam) == key != describer.settings(beam)


def test_a_vlm_that_no_siglip_checks(monkeypatch):
    monkeypatch.setattr(local, "weight_files", lambda name: [Path("c" * 40, "model.safetensors")])
    steered = local.LocalDescriber("a/b", Prompting(prompt="Who?"), "cpu", None)
    assert steered.weights == "pretrained-ab2b66440eed598b"


def test_splits_shards_and_a_runs_data():
    dealt = assign_splits([Example(str(n), "", str(n), ("a",)) for n in range(30)], DataConfig())
    held_out = {example.id: example.split for example in dealt if example.split != "train"}
    assert held_out == {"1": "val", "3": "val", "6": "val", "13": "test", "25": "test", "28": "test"}
    assert fingerprint(dealt) == "481878e7c78a2c2f"
    assert [int(key_of(str(n)), 16) % 4 for n in range(8)] == [3, 1, 1, 1, 3, 2, 2, 3]
