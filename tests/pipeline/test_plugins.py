"""A model of one's own, as its author would use it and get it wrong."""

import shutil
import sys
from pathlib import Path

import pytest
import torch

import vidcap
from tests.support import TINY, TINY_FLAGS, noise_video, zoo
from tests.support.training import EXAMPLE, log_of, skip_curves
from vidcap.pipeline.checkpoint import read_checkpoint

pytestmark = pytest.mark.usefixtures("without_java")
OWN = ("--plugin", "mine.py")
TRAIN = ("train", "--set", "model=example", *TINY_FLAGS)
ENCODED = "return Memory(code, code, mask)"


@pytest.fixture(autouse=True)
def _own_copy(work, monkeypatch):
    skip_curves(monkeypatch)
    shutil.copy(EXAMPLE, "mine.py")


def edit(old, new, path="mine.py"):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def test_the_example_is_short_and_learns(tmp_path):
    assert len(EXAMPLE.read_text().splitlines()) < 60
    assert EXAMPLE.read_text() in (EXAMPLE.parents[1] / "docs/plugins.md").read_text(encoding="utf-8")
    quick = {"min_epoch_steps": 50, "batch_clips": 12, "feature_dropout": 0, "decoder_rate": 0.01, "word_weight": 0.5}
    run = vidcap.train(zoo(tmp_path), config="example", settings=TINY | quick, plugin="mine.py")
    first, last = log_of(run)
    assert last["loss"] == pytest.approx(last["decoder_loss"] + 0.5 * last["words_loss"])
    assert last["words_loss"] < first["words_loss"]
    result = vidcap.evaluate("example", plugin="mine.py")
    assert sum(result.categories[clip] in said for clip, said in result.captions.items()) == 12


def test_it_works_in_every_command_that_loads_a_model(project, cli):
    cli("sweep", "baseline", "example", *OWN, *TINY_FLAGS, "--epochs", 1)
    cli("sweep", "--set", "model=example", "--grid", "word_weight=0,2", *OWN, *TINY_FLAGS, "--epochs", 1)
    assert "\nexample_word_weight=2 " in cli("compare", "baseline", "example_*", *OWN).stdout
    said = cli("caption", "videos/clip0.mp4", *OWN).stdout
    assert vidcap.load(plugin=["mine.py"]).caption("videos/clip0.mp4") + "\n" == said
    for picture in (["sweep", "example", "baseline"], ["attention", "videos/clip0.mp4"]):
        assert Path(cli("plot", *picture, *OWN).stdout.strip()).exists()
    assert "'tuned' is trained" in cli("train", "--from", "example_seed0", *OWN).stdout
    assert "has no effect" in cli("train", "--set", "word_weight=2", *OWN, status=2).stderr
    assert "Expected `float`" in cli(*TRAIN, "--set", "word_weight=much", *OWN, status=2).stderr
    assert "add `--set model=example`" in cli("train", *OWN).stderr


def test_a_checkpoint_never_imports_its_plugin(cli, tmp_path, monkeypatch):
    zoo(tmp_path, 12)
    monkeypatch.syspath_prepend(tmp_path)
    edit("WIDTH = 256", "WIDTH = 8\nopen('imported', 'w').close()")
    cli(*TRAIN, *OWN)
    shutil.copy("work/runs/example/best.safetensors", "alone.safetensors")
    Path("imported").unlink()
    for command in (
        ["caption", "zoo.npz", "--model", "alone.safetensors"],
        ["evaluate"],
        ["compare", "example"],
        ["train", "--from", "example"],
        ["train", "--config", "work/runs/example"],
    ):
        assert "'example', comes from the plug-in mine.py" in cli(*command, status=1).stderr
    assert "example (latest)" in cli("status").stdout and not Path("imported").exists()
    assert "needs `--plugin FILE`" in cli(*TRAIN, status=2).stderr


def test_edited_code_is_another_experiment(cli, tmp_path):
    zoo(tmp_path)
    cli(*TRAIN, *OWN, "--name", "before")
    true = vidcap.evaluate("before", plugin="mine.py").captions
    edit(ENCODED, "return Memory(code, code * -9, mask)")
    assert "differs in the code of mine.py" in cli(*TRAIN, *OWN, "--name", "before", status=1).stderr
    assert vidcap.evaluate("before", plugin="mine.py").captions != true  # and so not from the cache
    cli(*TRAIN, *OWN, "--name", "after", "--seed", 1)
    assert "plug-in that has changed since training: before." in cli("compare", "before", "after", *OWN).stdout
    rows = vidcap.compare(["before", "after"], plugin=["mine.py", "work/runs/before/plugin.py"])
    assert [row["Runs"] for row in rows] == [1, 1]
    assert rows[0]["CIDEr"] == vidcap.evaluate("before", plugin="work/runs/before/plugin.py").cider
    again = vidcap.train(config="before", plugin="work/runs/before/plugin.py").checkpoint
    first = read_checkpoint(Path("work/runs/before/best.safetensors"))
    torch.testing.assert_close(read_checkpoint(again).tensors, first.tensors, rtol=0, atol=0)
    edit("code * -9", "code[:, 0]")
    assert "the values from `encode` must have" in cli("caption", "zoo.npz", *OWN, status=1).stderr


@pytest.mark.parametrize("target", ["installed_{}", "installed_{}:Example"])
def test_an_installed_plugin_needs_no_flag_and_a_broken_one_stops_nothing(target, cli, tmp_path, monkeypatch):
    name = len(target)  # modules stay imported
    shutil.copy("mine.py", f"installed_{name}.py")
    (info := Path("mine-1.0.dist-info")).mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[vidcap.models]\nexample = {target.format(name)}\nbad = absent_{name}\n")
    monkeypatch.syspath_prepend(tmp_path)
    zoo(tmp_path, 12)
    assert "Not using the installed plug-in 'bad'" in cli(*TRAIN).stderr
    assert len(cli("caption", "zoo.npz").stdout.splitlines()) == 12
    assert "'example' is taken by" in cli(*TRAIN, *OWN, status=1).stderr
    cli("check", "--plugin", f"installed_{name}")
    del sys.modules[f"installed_{name}"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "from torch import",
            "import absent\nfrom torch import",
            "line 9: ModuleNotFoundError: No module named 'absent'",
        ),
        ("WIDTH = 256", "WIDTH = ", "SyntaxError"),
        ("WIDTH = 256", "raise SystemExit(3)", "SystemExit"),
        ("MODELS =", "models =", "must list its models"),
        (": Example}", ": Encoder}", "must be a subclass"),
        ("def losses", "def loss", "lacks the method `losses`"),
        ('{"example"', '{"sibnet"', "'sibnet' is already taken"),
        ('{"example"', '{"baseline"', "'baseline' is already taken"),
        ("word_weight: float = 1.0", "word_weight = 1.0", "word_weight needs a type"),
        ("word_weight: float = 1.0", "word_weight: float", "word_weight needs a default"),
        ("self.add_decoder(", "print(", "must call `self.add_decoder`"),
        (ENCODED, "return code", "must return a Memory"),
        (ENCODED, "return Memory(code, code.mean(1), mask)", "values from `encode` must have the shape (3, 5, 256)"),
        ("PAD).mean()", "PAD)", "'words' from `losses` must have the shape ()"),
        ('"words": words}', '"other": words}', "'other', which has no weight"),
        ("TemporalConv(WIDTH, WIDTH)", "TemporalConv(WIDTH, 7)", "line 24: RuntimeError"),
    ],
)
def test_a_faulty_plugin_is_named_with_the_cause_before_any_work(old, new, cause, cli, work):
    edit(old, new)
    noise_video(Path("a.mp4"))
    for command in ([*TRAIN, "a.mp4"], ["sweep", "baseline", "example"]):
        message = cli(*command, *OWN, status=1).stderr
        assert f"{Path('mine.py').resolve()}: " in message and cause in message
    assert not work.exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "        self.words =",
            "        self.idle = nn.Linear(1, 1)\n        self.words =",
            "gradient to idle.weight",
        ),
        ("return code + self", "return code.mean(1, keepdim=True) + self", "depends on its padding"),
        ("masked_mean(memory.values, batch.mask)", "memory.values.mean(1)", "'words' depends on the padding"),
        ('"words": words}', '"words": words + memory.values[:, 0].sum()}', "Average over captions"),
        ("return code +", "return vars(self).setdefault('x', code.new_empty(WIDTH).normal_()) +", "saved and loaded"),
    ],
)
def test_the_suite_finds_what_would_train_without_an_error(old, new, cause, cli):
    edit(old, new)
    assert cause in cli("check", *OWN, "--set", "hidden=16", status=1).stdout


def test_sibnet_takes_one_more_loss_and_layers_that_ours_lack(tmp_path, cli):
    Path("more.py").write_text("""
from __future__ import annotations
from torch import nn
from vidcap.models import SibNet

class More(SibNet):
    def __init__(self, config, feature_width, vocabulary_size):
        super().__init__(config, feature_width, vocabulary_size)
        self.norm = nn.BatchNorm1d(self.widths[1])
        self.twin = self.norm
        self.loss_weights["small"] = 0.1

    def losses(self, batch):
        values = self.encode(batch.features, batch.mask).values[batch.owners, 0]
        return super().losses(batch) | {"small": self.norm(values).abs().mean()}

MODELS = {"more": More}
""")
    settings = TINY | {"content_depth": 1, "average": 0.5, "ensemble": 2, "neighbours": 2}
    run = vidcap.train(zoo(tmp_path, 12), config="more", settings=settings, plugin="more.py")
    tensors = read_checkpoint(run.checkpoint).part("model")
    assert tensors["ensemble.0.norm.weight"].min() > 0.9 and tensors["ensemble.0.norm.running_mean"].any()
    assert vidcap.load(plugin="more.py")._describer.joint_space
