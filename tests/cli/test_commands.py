import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

import vidcap
from tests.support import noise_video
from vidcap.cli import main

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["status"], ["presets", "mtle"]])
def test_quick_commands_import_no_torch(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "vidcap", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0 and "click" in done.stderr and "torch" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train", 1, "Run `vidcap extract VIDEOS` first"),
        ("evaluate", 1, "Run `vidcap train`"),
        ("caption a.mp4 --model mine", 1, "Run `vidcap train`"),
        ("caption a.mp4 --segments 0", 2, "a number of seconds"),
        ("caption a.mp4 --overwrite", 2, "goes with it"),
        ("caption a.mp4 --weights w.safetensors", 2, "a trained model's backbone"),
        ("label a.mp4 --model mine", 2, "neither a hub id"),
        ("render a.mp4 -o ./a.mp4 --overwrite", 2, "never overwritten"),
        ("render a.mp4 -o b.gif", 2, "ends in .mp4"),
        ("search dog", 1, "knows no videos"),
        ("serve --host 0.0.0.0", 2, "Set VIDCAP_TOKEN"),
        ("extract a.mp4 --shard 2/2", 2, "not a shard"),
        ("extract a.mp4 --ray local", 2, "a running cluster"),
        ("extract empty", 1, "empty: this folder holds no videos"),
        ("extract a.mp4 --fps 0", 2, "fps must be between"),
        ("extract a.mp4 --device gpu", 2, "not a device"),
        ("extract a.mp4 --device cuda:99", 1, "no device 'cuda:99'"),
        ("extract a.mp4 --backbone resnet18.safetensors", 2, "`--weights FILE.safetensors`"),
        ("extract a.mp4 --backbone resnet5O", 2, "Did you mean 'resnet50'"),
        ("train --config sibnte", 2, "Did you mean 'sibnet'"),
        ("train --set epochs", 2, "key=value"),
        ("presets nothing", 2, "neither a preset nor a file"),
        ("data show absent.csv", 1, "absent.csv: No such file"),
        ("data show a.mp4", 1, "a.mp4: it"),
        ("compare nothing", 1, "has no run 'nothing'"),
        ("--workdir a.mp4 decode a.mp4", 1, "cannot write"),
    ],
)
def test_a_mistake_gets_one_message(arguments, status, message, cli):
    Path("empty").mkdir()
    noise_video(Path("a.mp4"))
    assert message in cli(*arguments.split(), status=status).stderr


def test_a_runs_name_cannot_leave_the_working_folder(project, cli):
    assert "cannot name a run" in cli("train", "--name", "../../x", status=2).stderr


def test_the_working_folder_is_the_flag_then_the_variable_then_the_default(cli, monkeypatch, work, exports):
    assert f"{Path.cwd()}/mine\n" in cli("--workdir", "mine", "status").stdout
    assert f"{work}\n" in cli("status").stdout
    monkeypatch.delenv("VIDCAP_WORKDIR")
    assert f"{Path.cwd()}/vidcap-work\n" in cli("status").stdout


def test_data_show(cli):
    noise_video(Path("a.mp4"))
    Path("c.csv").write_text("video,caption,split\na,un café,train\nb,two dogs run,val\nb,dogs,test", encoding="utf-8")
    rows = [json.loads(line) for line in cli("data", "show", "c.csv", "--jsonl").stdout.splitlines()]
    assert rows[0] == {"id": "a", "captions": ["un café"], "split": "train", "start": None, "end": None}
    shown = cli("data", "show", "c.csv").stdout
    for fact in (
        "c.csv: CSV",
        "1 of 2 have a video nearby; not b",
        "1 to 3, median 2",
        "Vocabulary  5,",
        "two splits: b",
    ):
        assert fact in shown


@pytest.mark.slow
def test_the_demo_learns_the_order_of_events_in_unseen_clips(cli, work):
    shown = cli("demo").stdout
    assert "generated" in shown and not (work / "runs").exists()
    assert int(re.search(r"(\d+) of 30 captions are right", shown)[1]) >= 20  # blind to order, one in six would be


def test_the_public_names():
    assert [name for name in vidcap.__all__ if not callable(getattr(vidcap, name))] == []
    assert not hasattr(vidcap, "other")


def test_every_command_in_the_docs_parses():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    text = "".join(page.read_text(encoding="utf-8") for page in pages).replace("\\\n", " ")
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    lines = re.findall(r"^vidcap (?:--workdir \S+ )?(.*)$", blocks, re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        words, command = shlex.split(line, comments=True), main
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        command.make_context("vidcap", words)


def test_the_readmes_python_example(project, capsys):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    Path("clip.mp4").write_bytes(Path("videos/clip2.mp4").read_bytes())
    exec(code)
    assert capsys.readouterr().out == project["clip2"] + "\n"
