import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

import vidcap
from tests.support import BACKBONE, TINY, TINY_BACKBONE, VIDCAP, noise_video, zoo
from tests.support.films import film, frames_in, shot
from tests.support.words import TRAIN, recording, sound_of
from vidcap.workspace.runs import Run

LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_worker_niceness": "0"}


def stored(folder):
    found = {}
    for path in Path(folder).glob("features/*/*.h5"):
        with h5py.File(path) as file:
            found[path.parent.name, path.stem] = file["features"][()]
    return found


def test_shards_share_out_the_videos_and_add_up(tiny_weights, cli):
    names = [noise_video(Path(f"videos/{n}.mp4"), n, 0.3).stem for n in range(8)]
    parts = [
        vidcap.extract("videos", backbone=TINY_BACKBONE, weights=tiny_weights, shard=f"{n}/2").done for n in range(2)
    ]
    assert all(parts) and sorted(parts[0] + parts[1]) == names
    assert "8 known, 8 ready" in cli("status").stdout


@pytest.fixture
def cluster(monkeypatch):
    for name, value in LOOPBACK.items():
        monkeypatch.setenv(name, value)
    script = Path(__file__).parents[1] / "support" / "ray_head.py"
    with (
        tempfile.TemporaryDirectory() as folder,  # pytest's paths are too long for a socket
        psutil.Popen([sys.executable, "-P", script, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as head,
    ):
        address = head.stdout.readline().decode().strip()
        assert address.startswith("127.0.0.1:")
        yield address, head


@pytest.mark.slow
def test_ray_gives_what_one_process_gives_though_a_worker_is_killed(project, colour_sight, cluster, work):
    address, head = cluster
    Path("videos/bad.mp4").write_text("no video")
    command = [*VIDCAP, "--workdir", "spread", "extract", "videos", "--backbone", BACKBONE, "--ray", address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as driver:
        victim = None
        while victim is None:
            assert driver.poll() is None, driver.stderr.read()
            time.sleep(0.02)
            if list(Path("spread").glob("features/*/*.h5")):
                victim = next((each for each in head.children(True) if _is_extracting(each)), None)
        victim.kill()
        output, errors = driver.communicate()
    assert output == "6 done, 0 cached, 1 failed\n" and "bad.mp4: not a video" in errors
    np.testing.assert_equal(stored("spread"), stored(work))

    model = work / "runs/sibnet/best.safetensors"
    command = [*VIDCAP, "--workdir", "spread", "caption", "videos", "--model", model, "--ray", address]
    said = subprocess.run(command, capture_output=True, text=True)
    assert (said.returncode, dict(line.split("\t") for line in said.stdout.splitlines())) == (1, project)

    film("footage/a.mp4", shot(0), shot(1))
    command = [*VIDCAP, "--workdir", "spread", "clips", "footage", "-o", "set", "--model", model, "--ray", address]
    assert subprocess.run(command, capture_output=True, text=True).stdout.startswith("2 clips added")
    assert [len(frames_in(path.with_suffix(".mp4"))[0]) for path in Path("set").glob("*.txt")] == [48, 48]

    recording("talk.mp4", sound_of(5, {1: TRAIN}))
    command = [*VIDCAP, "--workdir", "spread", "index", "talk.mp4", "--ray", address]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "1 done, 0 cached, 0 failed\n"
    assert vidcap.index("talk.mp4", workdir="spread").cached == ["talk"]
    assert [row.caption for row in vidcap.transcribe("talk.mp4", workdir="spread").captions] == [TRAIN]


def _is_extracting(process):
    try:
        return "_extract" in " ".join(process.cmdline()) and bool(process.children())
    except psutil.Error:
        return False


@pytest.mark.slow
def test_two_ranks_match_one_at_the_same_global_batch(tmp_path, work):
    """Each rank draws its own dropout and samples, so the comparison is without those."""
    no_dropout = dict.fromkeys(["feature_dropout", "sibnet.dropout", "decoder.dropout"], 0)
    settings = TINY | no_dropout | {"batch_clips": 7, "frame_dropout": 0.2, "critical_from": 3, "train.epochs": 3}
    alone = Run(vidcap.train(zoo(tmp_path), settings=settings, name="one").checkpoint.parent).history()
    # What torchrun does, but meeting through a file: its own store listens on every interface.
    script = (
        "import sys, torch.distributed as d, vidcap.cli\n"
        f"d.init_process_group('gloo', {(tmp_path / 'meet').as_uri()!r}, rank=int(sys.argv.pop(1)), world_size=2)\n"
        "vidcap.cli.main()"
    )
    flags = ["train", "--name=two", "--device=cpu", *(f"--set={key}={value}" for key, value in settings.items())]
    shared = os.environ | {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}

    def rank(number):
        command, own = [sys.executable, "-c", script, number, *flags], {"RANK": number, "LOCAL_RANK": number}
        return subprocess.run(command, env=shared | own, capture_output=True, text=True, timeout=240)

    with ThreadPoolExecutor(2) as threads:
        done = [(each.returncode, each.stdout + each.stderr) for each in threads.map(rank, "01")]
    assert [(status, errors.count("Epoch 2/3: loss")) for status, errors in done] == [(0, 1), (0, 0)], done
    assert [(said.count("is trained"), said.count("Warning")) for _, said in done] == [(1, 0), (0, 0)], done
    together = Run(work / "runs/two").history()
    for name in ("loss", "decoder_loss", "content_loss", "semantic_loss", "val_decoder_loss"):
        assert [epoch[name] for epoch in together[:2]] == pytest.approx([epoch[name] for epoch in alone[:2]], rel=1e-3)
    assert together[2]["reward"] > 0
    assert json.loads((work / "runs/two/run.json").read_text())["versions"]["device"].startswith("2 ranks")
