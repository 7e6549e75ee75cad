import os

if "PYTEST_XDIST_WORKER" in os.environ:  # each of pytest's processes has a core of its own
    os.environ["OMP_NUM_THREADS"] = "1"

import logging
from itertools import islice

import pytest
from click.testing import CliRunner
from hypothesis import settings

import vidcap
from tests.support import BACKBONE, TINY_BACKBONE, private_copy
from tests.support.chat_server import ChatServer
from vidcap.cli import main
from vidcap.configs.pretrained import FAST_VLM
from vidcap.files import locked
from vidcap.media.pyav import write_video
from vidcap.media.synthetic import FPS, scenes

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """Every test starts in an empty folder, and this is its working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VIDCAP_WORKDIR", str(tmp_path / "work"))
    logger = logging.getLogger("vidcap")
    logger.handlers, logger.propagate = [], True  # undo what an earlier command set up
    logger.setLevel(logging.INFO)
    return tmp_path / "work"


def _of_all_processes(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def _shared_exports(tmp_path_factory):
    """Each model is prepared once for the whole run, and never in the user's own cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VIDCAP_CACHE", str(_of_all_processes(tmp_path_factory) / "cache"))
        patch.setenv("VIDCAP_SPEECH_MODEL", "base")  # it is three times as fast, and hears a clear voice as well
        yield


@pytest.fixture
def exports(tmp_path, monkeypatch):
    """The folder of prepared models, for a test that must start with none."""
    monkeypatch.setenv("VIDCAP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/exports"


@pytest.fixture
def without_java(monkeypatch, tmp_path):
    """Also saves the time that METEOR takes to start."""
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture
def cli():
    """Run a command in this process, and check its exit status. An exception that escapes fails the test."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def _trained_once(tmp_path_factory):
    """By whichever of pytest's processes needs it first."""
    root = _of_all_processes(tmp_path_factory) / "project"
    clips = {f"clip{number}": scene for number, scene in enumerate(islice(scenes(), 6))}
    with locked(root):
        if not (root / "work/runs/sibnet/best.safetensors").exists():
            _train(root, clips)
    return root, {name: scene.caption for name, scene in clips.items()}


def _train(root, clips):
    for name, scene in clips.items():
        write_video(root / "videos" / f"{name}.mp4", scene.frames(), FPS)
    rows = [f"{name}.mp4,{scene.caption}" for name, scene in clips.items()]
    (root / "videos" / "captions.csv").write_text("\n".join(["video,caption", *rows]))
    vidcap.extract(root / "videos", backbone=BACKBONE, workdir=root / "work")
    vidcap.train(workdir=root / "work")


@pytest.fixture
def project(_trained_once, tmp_path):
    """A private copy of six real clips in videos/, extracted and trained on. Returns their captions."""
    root, truth = _trained_once
    private_copy(root, tmp_path)
    return truth


@pytest.fixture
def chat_server(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ChatServer() as server:
        yield server


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    """Random ones for TINY_BACKBONE, where only the plumbing is under test."""
    import timm  # not above: the tests that read video also run without torch
    import torch
    from safetensors.torch import save_file

    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    torch.manual_seed(0)
    save_file(timm.create_model(TINY_BACKBONE, zero_init_last=False).state_dict(), path)
    return path


@pytest.fixture
def tiny_downloaded(tiny_weights, monkeypatch):
    """TINY_BACKBONE goes by its name alone, for where `--weights` cannot be given."""
    from vidcap.extractors import timm

    found = timm._downloaded
    monkeypatch.setattr(timm, "_downloaded", lambda name: tiny_weights if name == TINY_BACKBONE else found(name))


@pytest.fixture(scope="session")
def _colour_model(tmp_path_factory):
    from tests.support.colours import save_colour_model

    return save_colour_model(tmp_path_factory.mktemp("colours"))


@pytest.fixture
def colour_sight(_colour_model, monkeypatch):
    """Search by sight with a tiny SigLIP that knows the colours of tests/support/colours.py."""
    monkeypatch.setenv("VIDCAP_SEARCH_MODEL", str(_colour_model))
    return _colour_model


@pytest.fixture(scope="session")
def babbler(tmp_path_factory):
    """The default model's architecture, tiny and with random weights. What it says depends on what it sees."""
    import torch
    from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

    folder, config = tmp_path_factory.mktemp("babbler"), AutoConfig.from_pretrained(FAST_VLM)
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config.text_config.update(small | {"num_key_value_heads": 1, "head_dim": 16, "initializer_range": 0.5})
    config.vision_config.update(small | {"patch_size": 16, "image_size": 64, "initializer_range": 0.5})
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    for weight in model.model.connector.parameters():
        torch.nn.init.normal_(weight)
    model.save_pretrained(folder)
    processor = AutoProcessor.from_pretrained(FAST_VLM, image_seq_len=1, max_image_size={"longest_edge": 64})
    processor.image_processor.size = {"longest_edge": 64}
    processor.save_pretrained(folder)
    return folder
