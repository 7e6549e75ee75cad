"""Real processes that are killed, starved or run side by side."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import psutil
import pytest

import vidcap
from tests.pipeline.commands.test_extract import stored
from tests.support import BACKBONE, TINY, TINY_FLAGS, VIDCAP, needs_ffmpeg, noise_video, zoo
from vidcap.pipeline.checkpoint import read_checkpoint

EXTRACT = ["extract", "videos", "--backbone", BACKBONE]


@pytest.fixture
def start():
    started = []

    def run(*arguments, program=VIDCAP, **options):
        command = [*program, *map(str, arguments)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def finish(process, status=0):
    out, errors = process.communicate(timeout=300)
    assert process.returncode == status and "Traceback" not in errors, errors
    return out + errors


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.003)
    return found


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def videos(number, seconds=2):
    return [noise_video(Path(f"videos/{n}.mp4"), n, seconds) for n in range(number)]


def test_a_killed_extract_leaves_no_process_and_a_rerun_ends_the_same(start, work):
    videos(6)
    vidcap.extract("videos", backbone=BACKBONE, workdir="undisturbed")
    process = start(*EXTRACT)
    wait_for(lambda: list(work.glob("features/*/*.h5")) and list(work.glob("features/*/.*.part")))
    workers = psutil.Process(process.pid).children()
    assert workers and not any("libtorch" in line for w in workers for line in mapped_files(w))
    process.kill()
    wait_for(lambda: all(map(is_gone, workers)))
    report = vidcap.extract("videos", backbone=BACKBONE)
    assert report.cached and report.done
    np.testing.assert_equal(stored(work), stored(Path("undisturbed")))


def mapped_files(process):
    return [region.path for region in process.memory_maps()] if sys.platform == "linux" else []


@pytest.mark.slow
def test_training_ends_the_same_after_ctrl_c_and_a_kill_during_a_save(start, tmp_path, work):
    expected = vidcap.train(zoo(tmp_path), settings=TINY, epochs=5, name="undisturbed").checkpoint.parent
    run, command = work / "runs/sibnet", ["train", *TINY_FLAGS, "--epochs", 5]
    process = start(*command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for((run / "log.jsonl").exists)
    process.send_signal(signal.SIGINT)
    assert "run the same command again" in finish(process, 1)

    saved = (run / "last.safetensors").stat().st_mtime_ns
    process = start(*command)
    wait_for(lambda: (run / "last.safetensors").stat().st_mtime_ns != saved)
    wait_for(lambda: list(run.glob(".*.part")))
    process.kill()
    process.wait()

    assert not vidcap.train(settings=TINY, epochs=5).up_to_date
    for name in ("best.safetensors", "last.safetensors"):  # the last holds the optimiser too
        ours, theirs = (read_checkpoint(folder / name).tensors for folder in (run, expected))
        assert ours.keys() == theirs.keys() and all(ours[key].equal(theirs[key]) for key in ours)
    ours, theirs = (
        [json.loads(line)["loss"] for line in (f / "log.jsonl").read_text().splitlines()] for f in (run, expected)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    ("fault", "cause"), [(signal.SIGSTOP, "the decoder hung"), (signal.SIGKILL, "the decoder crashed")]
)
def test_a_decoder_that_hangs_or_crashes_costs_one_file(fault, cause, start, work, monkeypatch):
    noise_video(Path("videos/a-long.mp4"), 9, seconds=2000)
    noise_video(Path("videos/b.mp4"))
    monkeypatch.setenv("VIDCAP_STALL_SECONDS", "3")
    process = start("decode", "videos", "--workers", 1, "--decoder", "pyav")
    wait_for(lambda: any(path.stat().st_size > 200_000 for path in work.glob("frames/*/.*.part")))
    (worker,) = psutil.Process(process.pid).children()
    worker.send_signal(fault)
    said = finish(process, 1)
    assert f"a-long.mp4: {cause}" in said and "1 done, 0 cached, 1 failed" in said
    assert is_gone(worker)


@needs_ffmpeg
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_render_that_is_told_to_stop_leaves_no_part_of_the_film(stop, start):
    noise_video(Path("a.mp4"), seconds=600)
    Path("a.vtt").write_text("WEBVTT\n\n00:00.000 --> 00:01.000\nA door opens.\n")
    as_usual = partial(signal.signal, stop, signal.SIG_DFL)  # even if the tests run under nohup
    process = start("render", "a.mp4", "--script", "a.vtt", "--burn", "-o", "out/a.mp4", preexec_fn=as_usual)
    wait_for(lambda: list(Path("out").glob(".*.part")))
    process.send_signal(stop)
    assert "Interrupted" in finish(process, 1) and not list(Path("out").iterdir())


def test_commands_at_once(start, tmp_path, work):
    videos(4)
    vidcap.extract("videos/0.mp4", backbone=BACKBONE)
    Path("videos/0.txt").write_text("a dog")
    train = start("train", *TINY_FLAGS, "--epochs", 99999)
    wait_for((work / "runs/sibnet/log.jsonl").exists)
    train.send_signal(signal.SIGSTOP)  # it keeps its lock, and leaves the cores to the others
    extracts = [start(*EXTRACT), start(*EXTRACT)]
    with pytest.raises(vidcap.VidcapError, match="another `vidcap train` is using this run"):
        vidcap.train(settings=TINY, epochs=99999)
    assert all("0 failed" in finish(process) for process in extracts)
    assert len(vidcap.extract("videos", backbone=BACKBONE).cached) == 4
    logged = (work / "runs/sibnet/log.jsonl").read_text().count("\n")
    train.send_signal(signal.SIGCONT)
    wait_for(lambda: (work / "runs/sibnet/log.jsonl").read_text().count("\n") > logged + 1)


def test_a_full_disk_gives_one_message_and_keeps_earlier_work(start, work):
    """A limit on file size makes writes fail partway, as a full disk does, and needs no mount."""
    noise_video(Path("videos/a.mp4"))
    noise_video(Path("videos/b.mp4"), 1, seconds=12)
    Path("videos/a.txt").write_text("a dog")

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    for command in (
        [*EXTRACT, "--workers", 1],
        ["train", *TINY_FLAGS],
        ["decode", "videos", "--fps", 30, "--workers", 1],
    ):
        said = finish(start(*command, preexec_fn=little_room), 1)
        assert said.count("Error: ") == 1 and "cannot write" in said and "earlier work is kept" in said
        assert not list(work.rglob(".*.part"))
    assert vidcap.extract("videos", backbone=BACKBONE).cached == ["a"]


def test_a_read_only_folder_gives_one_message(start, work):
    videos(1)
    vidcap.decode("videos")
    before = {path: path.read_bytes() for path in work.rglob("*") if path.is_file()}
    program = VIDCAP
    if os.geteuid() == 0:  # root writes anywhere, unless it gives that right up
        if not shutil.which("setpriv"):
            pytest.skip("as root, this needs setpriv")
        program = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", *VIDCAP]
    subprocess.run(["chmod", "-R", "a-w", work], check=True)
    said = finish(start("decode", "videos", "--fps", 1, program=program), 1)
    subprocess.run(["chmod", "-R", "u+w", work], check=True)
    assert said.count("Error: ") == 1 and "cannot write: Permission denied" in said
    assert {path: path.read_bytes() for path in work.rglob("*") if path.is_file()} == before


class CutOffHub(BaseHTTPRequestHandler):
    requests = 0

    def do_HEAD(self):
        CutOffHub.requests += 1
        self.send_response(200)
        for name, value in {"X-Repo-Commit": "0" * 40, "ETag": '"abc"', "Content-Length": "1000"}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ten bytes.")

    def log_message(self, *_):
        pass


def test_a_cut_off_download_says_how_to_go_on_and_cached_weights_need_no_network(start, monkeypatch, tmp_path):
    videos(1)
    vidcap.extract("videos", backbone=BACKBONE, workdir="warm-up")
    with ThreadingHTTPServer(("127.0.0.1", 0), CutOffHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert "1 done" in finish(start(*EXTRACT)) and CutOffHub.requests == 0
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
        assert "`--weights FILE`" in finish(start(*EXTRACT, "--fps", 1), 1) and CutOffHub.requests
        server.shutdown()
