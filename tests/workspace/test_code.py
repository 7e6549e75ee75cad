"""The digest of the training code follows what a run's weights depend on, and nothing else."""

import shutil
from pathlib import Path

import pytest

import vidcap
from vidcap.workspace import code

PACKAGE = Path(vidcap.__file__).parent


def test_every_named_module_exists():
    assert [module for module in code.TRAINING if not (PACKAGE / f"{module}.py").is_file()] == []


def test_no_module_of_the_models_or_of_training_is_forgotten():
    found = {
        f"{folder}/{p.stem}" for folder in ("models", "pipeline/training") for p in (PACKAGE / folder).glob("*.py")
    }
    assert found - set(code.TRAINING) == {
        "models/contract",
        "pipeline/training/repeating",
        "pipeline/training/resuming",
    }


@pytest.mark.parametrize(
    ("module", "counts"),
    [
        ("pretrained/vlm/adapter", True),
        ("models/sibnet", True),
        ("pipeline/training/trainer", True),
        ("data/batches", True),
        ("pipeline/narration/placement", False),
        ("pipeline/searching/frame_index", False),
        ("text/formats", False),
        ("scoring/tables", False),
    ],
)
def test_an_edit_changes_the_digest_only_if_it_could_change_weights(module, counts, tmp_path, monkeypatch):
    copy = shutil.copytree(PACKAGE, tmp_path / "vidcap", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(code, "_PACKAGE", copy)
    digest, path = code.training_code.__wrapped__, copy / f"{module}.py"
    before = digest()
    path.write_bytes(path.read_bytes() + b"EDITED = True\n")
    assert (digest() != before) == counts
