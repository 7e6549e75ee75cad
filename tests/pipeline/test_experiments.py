import csv
import statistics
from pathlib import Path

import pytest
from PIL import Image

import vidcap
from tests.support import TINY_FLAGS, zoo

FLAGS = [*TINY_FLAGS, "--set", "min_epoch_steps=8", "--set", "decoder_rate=0.05"]


pytestmark = pytest.mark.usefixtures("without_java")


def table(cli, *runs):
    return list(csv.DictReader(cli("compare", *runs, "--format", "csv").stdout.splitlines()))


def test_a_grid_over_seeds_resumes_and_is_compared(cli, tmp_path, work):
    zoo(tmp_path)
    sweep = ["sweep", "sibnet", "--grid", "content_depth=1,3", "--name", "depth", *FLAGS]
    assert cli(*sweep).stdout.count("is trained") == 2
    again = cli(*sweep, "--seeds", 2).stdout
    assert (again.count("is up to date"), again.count("is trained")) == (2, 2)

    first, second = table(cli, "depth")
    scores = [[vidcap.evaluate(f"depth_sibnet_content_depth={d}_seed{s}").cider for s in (0, 1)] for d in (1, 3)]
    assert (second["Run"], second["Runs"], second["content"]) == ("sibnet_content_depth=3", "2", "309150")
    assert float(second["CIDEr"]) == pytest.approx(statistics.mean(scores[1]), abs=1e-3)
    assert float(second["CIDEr sd"]) == pytest.approx(statistics.stdev(scores[1]), abs=1e-3)
    low, difference, high = (float(second[f"CIDEr vs first{end}"]) for end in (" low", "", " high"))
    assert low < difference < high and first["CIDEr vs first"] == ""
    assert difference == pytest.approx(statistics.mean(scores[1]) - statistics.mean(scores[0]), abs=1e-3)
    assert cli("compare", "*seed0", "--format", "latex").stdout.startswith("\\begin{tabular}")
    assert Image.open(cli("plot", "sweep", "depth").stdout.strip()).width == 1430  # with Fig. 7's panel


def test_folds_pool_every_clip(cli, tmp_path):
    zoo(tmp_path)
    cli("sweep", "baseline", "--folds", 3, *TINY_FLAGS, "--epochs", 1)
    result = cli("compare", "baseline", "--per-clip", "each.csv")
    assert "Split test, 48 clips" in result.stdout
    assert len({row["id"] for row in csv.DictReader(Path("each.csv").read_text().splitlines())}) == 48


def test_runs_on_other_references_get_no_interval(cli, tmp_path):
    captions = zoo(tmp_path)
    cli("train", "--name", "a", *TINY_FLAGS)
    captions.write_text(captions.read_text().replace("dog", "puppy"))
    cli("train", "--name", "b", *TINY_FLAGS)
    assert [row["CIDEr vs first"] for row in table(cli, "a", "b")] == ["", ""]


def test_a_mistake_stops_a_sweep_before_it_trains(cli, tmp_path, work):
    zoo(tmp_path)
    assert "Did you mean 'gru'" in cli("sweep", "--grid", "block=lstm,gur", status=2).stderr
    assert not (work / "runs").exists()


@pytest.mark.parametrize("arguments", [["videos"], ["captions"], ["attention", "videos/$x^$.mp4"]])
def test_pictures(arguments, project, cli):
    Path("videos/$x^$.mp4").write_bytes(Path("videos/clip0.mp4").read_bytes())  # broken, if taken for a formula
    cli("plot", *arguments, "-o", "picture.png")
    assert len(Image.open("picture.png").convert("RGB").getcolors(1 << 24)) > 100
