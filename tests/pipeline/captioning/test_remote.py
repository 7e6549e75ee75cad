"""`--server`: against a real server, and against a mock for what real ones do wrong."""

import gzip
import itertools
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import pytest
from huggingface_hub import snapshot_download

import vidcap
from tests.support import TINY_BACKBONE, VIDCAP, noise_video
from tests.support.chat_server import completion, refusal
from tests.support.server import serving
from vidcap.configs.pretrained import FAST_VLM
from vidcap.media.pyav import write_video
from vidcap.text.english import BLANK

KEY = "sk-generated-for-this-test"


@pytest.fixture
def flags(chat_server):
    return ["--server", chat_server.url, "--model", "some:model"]


def videos(number, seconds=1):
    return [noise_video(Path(f"videos/{n}.mp4"), n, seconds) for n in range(number)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
def test_a_real_server_says_what_it_sees(cli, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    y, x = np.mgrid[:240, :320]
    ball = np.where((np.hypot(x - 160, y - 120) < 70)[..., None], [230, 20, 20], [255, 255, 255]).astype(np.uint8)
    write_video(Path("ball.mp4"), [ball] * 3, 3)
    # Its files, but with a frame as one tile and not thirteen.
    folder = shutil.copytree(snapshot_download(FAST_VLM, ignore_patterns="onnx/*"), "model", copy_function=os.symlink)
    settings = Path(folder, "preprocessor_config.json")
    text = settings.read_text().replace('"do_image_splitting": true', '"do_image_splitting": false')
    settings.unlink()
    settings.write_text(text)
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--host=127.0.0.1", f"--port={port}"]

    def is_up():
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen([*command, "--device=cpu"], env=os.environ | {"HF_HUB_OFFLINE": "1"}) as server:
        try:
            wait_for(is_up, server)
            said = cli("caption", "ball.mp4", "--server", f"http://127.0.0.1:{port}/v1", "--model", folder).stdout
        finally:
            server.kill()
    assert re.fullmatch(r"[^.\n]*\bred\b[^.\n]*\.\n", said)


def test_requests_suit_every_server_and_nothing_is_asked_twice(chat_server, flags, cli, work, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    shutil.copy(videos(4)[0], "videos/copy.mp4")
    together = threading.Barrier(4)  # broken unless four are in flight
    chat_server.answer = lambda *_: together.wait(60) and None
    said = dict(line.split("\t") for line in cli("caption", "videos", *flags, "--frames", 2).stdout.splitlines())
    assert said["copy"] == said["0"] and set(said.values()) == {each["caption"] for each in chat_server.requests}
    again = cli("caption", "videos/1.mp4", *flags, "--frames", 2, "--prefix", "TOK,")
    assert again.stdout == f"TOK, {said['1']}\n" and len(chat_server.requests) == 4
    request = chat_server.requests[0]
    assert request.keys() == {"model", "messages", "max_tokens", "temperature", "response_format", "key", "caption"}
    assert [part["type"] for part in request["messages"][0]["content"]] == ["text", "image_url"] * 2 + ["text"]
    assert (request["model"], request["key"]) == ("some:model", f"Bearer {KEY}")
    assert not [path for path in work.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_server_is_told_what_was_measured_and_its_own_word_on_the_camera_is_dropped(chat_server):
    wall = np.random.default_rng(0).integers(0, 60, (30, 70, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    write_video(Path("pan.mp4"), [wall[:, left : left + 320] for left in range(0, 240, 20)], 3)
    chat_server.answer = lambda *_: completion("A man looks at the camera. The camera slowly zooms in. It is a wall.")
    said = vidcap.load("m", server=chat_server.url, style="detailed").caption("pan.mp4")
    assert said == "A man looks at the camera. It is a wall. The camera pans right."
    *shown, asked = chat_server.requests[0]["messages"][0]["content"]
    assert "The light is dim. The camera pans right." in asked["text"]
    assert len(shown) == 12 and "six frames from a 0:00:04" in shown[0]["text"] and "00:03" in shown[-2]["text"]


def test_a_server_is_told_the_line_before(chat_server, flags, cli):
    first, _ = cli("caption", *videos(1, 4), *flags, "--segments", 2, "--format", "jsonl").stdout.splitlines()
    asked = [request["messages"][0]["content"][-1]["text"] for request in chat_server.requests]
    assert chat_server.requests[0]["caption"] in first and chat_server.requests[0]["caption"] in asked[1] != asked[0]


def test_options_that_a_server_refuses_are_left_out(chat_server, flags, cli):
    def answer(number, request):
        return next(
            (refusal(400, f"'{name}' is unsupported") for name in ("max_tokens", "temperature") if name in request),
            None,
        )

    chat_server.answer = answer
    assert cli("caption", *videos(1), *flags).stdout == chat_server.requests[-1]["caption"] + "\n"
    assert "max_completion_tokens" in chat_server.requests[-1]


@pytest.mark.parametrize(
    ("text", "finish", "caption"),
    [
        ("Let me look. It is brown.</think>\nA dog runs. It is fast.", "stop", "A dog runs."),
        ("<think>Hmm.</think>**A dog runs**", "stop", "A dog runs."),
        ("A dog runs on grass, while a", "length", "A dog runs on grass."),
        ('{"caption": "A dog runs."}', "stop", "A dog runs."),
        ([{"type": "thinking", "thinking": ["Fur."]}, {"type": "text", "text": "A dog runs."}], None, "A dog runs."),
    ],
)
def test_only_the_answer_is_the_caption(text, finish, caption, chat_server):
    chat_server.answer = lambda *_: completion(text, finish)
    assert vidcap.load("m", server=chat_server.url).caption(*videos(1)) == caption


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (completion(None), "said nothing"),
        (completion("<think>It is a dog. Or a", "length"), "said nothing"),
        (completion("A dog runs, and bi", "content_filter"), "filter"),
        (completion("A dog ru", "abort"), "cut off"),
        (completion(None, refusal="Not this one."), "refused, or was stopped by the server's filter (Not this one.)"),
        (completion("Four legs.", reasoning="Four legs."), "its reasoning"),
        (completion("A dog" + " and a dog" * 1000), "VIDCAP_MAX_CAPTION_CHARACTERS"),
        ((200, {"choices": []}), "not a chat completion"),
        ((200, {"choices": {"0": 1}}), "not a chat completion"),
        ((200, iter([b'{"usage": ' + b"[" * 200_000])), "not a chat completion"),
        ((200, itertools.repeat(b" " * 100_000)), "VIDCAP_MAX_ANSWER_MB"),
        ((500, itertools.repeat(b" " * 100_000)), "VIDCAP_MAX_ANSWER_MB"),
        ((200, iter([gzip.compress(b" " * 9_000_000)]), [("Content-Encoding", "gzip")]), "VIDCAP_MAX_ANSWER_MB"),
        (refusal(400, "the image is unsafe"), "400 (the image is unsafe)"),
        ("stall", "VIDCAP_SERVER_SECONDS"),
    ],
)
def test_a_bad_answer_costs_one_clip(answer, cause, chat_server, flags, cli, monkeypatch):
    monkeypatch.setenv("VIDCAP_SERVER_SECONDS", "0.5" if answer == "stall" else "60")
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)

    def first_clip_only(number, request):
        if request["caption"] == chat_server.requests[0]["caption"]:
            return chat_server.closing.wait() and None if answer == "stall" else answer
        return None

    chat_server.answer = first_clip_only
    result = cli("caption", *videos(3), *flags, status=1)
    assert len(result.stdout.splitlines()) == 2 and result.stderr.count(cause) == 1
    chat_server.answer, asked = lambda *_: None, len(chat_server.requests)
    assert len(cli("caption", "videos", *flags).stdout.splitlines()) == 3 and len(chat_server.requests) == asked + 1


def test_an_answer_that_trickles_is_given_up(chat_server, flags, cli, monkeypatch):
    monkeypatch.setenv("VIDCAP_SERVER_SECONDS", "0.5")
    chat_server.answer = lambda *_: (200, (b" " for _ in range(400) if not chat_server.closing.wait(0.05)))
    assert "VIDCAP_SERVER_SECONDS" in cli("caption", *videos(1), *flags, status=1).stderr


@pytest.mark.parametrize("status", [400, 422])
def test_a_server_that_takes_no_schema_is_offered_it_once(status, chat_server):
    chat_server.answer = lambda _, request: refusal(status, "bad request") if "response_format" in request else None
    model = vidcap.load("m", server=chat_server.url)
    assert [model.caption(video) for video in videos(2)] == [each["caption"] for each in chat_server.requests[1:]]


def test_one_refused_clip_does_not_cost_the_others_the_schema(chat_server):
    chat_server.answer = lambda number, _: refusal(400, "unsafe") if number < 2 else None
    model = vidcap.load("m", server=chat_server.url)
    assert [len(model.caption_all(video).failed) for video in videos(2)] == [1, 0]
    assert chat_server.requests[-1]["response_format"]["json_schema"]["schema"]["required"] == ["caption"]


def test_label_does_without_a_sample_that_is_no_caption(chat_server, flags, cli):
    chat_server.answer = lambda number, _: completion(["A dog runs.", "I can't say.", "A pup runs."][number])
    cli("label", *videos(1), *flags, "--per-clip", 3)
    assert re.findall(",(.*),some:model", Path("videos/model-labelled.csv").read_text()) == [
        "A dog runs.",
        "A pup runs.",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"id": "m:latest", "created": 1}, {"id": "m:latest", "created": 2}),
        ({"id": "m", "root": "a/small"}, {"id": "m", "root": "a/large"}),
        ({"id": "small.gguf"}, {"id": "large.gguf"}),
    ],
    ids=["ollama", "vllm", "llama.cpp"],
)
def test_another_model_in_the_servers_list_is_asked_anew(old, new, chat_server):
    (video,), said = videos(1), []
    chat_server.answer = lambda number, _: completion(f"Dog {number} runs.")
    for listed in (None, [old], [new], None, [old]):
        chat_server.models = lambda listed=listed: listed
        said.append(vidcap.load("m", server=chat_server.url).caption(video))
    assert said == [f"Dog {number} runs." for number in (0, 0, 1, 1, 0)]


def test_a_list_that_tells_the_time_costs_no_captions_and_nor_does_a_server_that_is_down(chat_server):
    (video,), clock = videos(1), itertools.count(1)
    chat_server.models = lambda: [{"id": "other"}, {"id": "m", "created": next(clock), "permission": next(clock)}]
    said = {vidcap.load("m", server=chat_server.url).caption(video) for _ in range(2)}
    chat_server.__exit__()
    assert said == {vidcap.load("m", server=chat_server.url).caption(video)} and len(chat_server.requests) == 1


def test_an_answer_from_another_model_retires_the_earlier_ones(chat_server, flags, cli):
    first, second = videos(2)
    chat_server.answer = lambda number, _: completion(f"Dog {number} runs.", model="new" if number else "old")
    said = [cli("caption", video, *flags).stdout for video in (first, second, first, second, first)]
    assert said == [f"Dog {number} runs.\n" for number in (0, 1, 2, 1, 2)]


@pytest.mark.parametrize("cut", [[], ["--segments", "2"]], ids=["clips", "segments"])
def test_asking_again_replaces_a_caption_in_search_too(cut, chat_server, flags, cli, colour_sight):
    first, _ = videos(2)
    chat_server.answer = lambda number, _: completion("A fox hides." if number < 2 else "A whale dives.")
    cli("caption", "videos", *flags, *cut)
    assert cli("search", "fox", *flags).stdout.count("A fox hides.") == 2
    for again in (["--again"], []):
        assert "A whale dives." in cli("caption", first, *flags, *cut, *again).stdout
    found = cli("search", "fox whale", *flags).stdout
    assert (found.count("A fox hides."), found.count("A whale dives."), len(chat_server.requests)) == (1, 1, 3)


def test_a_busy_server_is_asked_again(chat_server, flags, cli):
    chat_server.answer = lambda number, _: refusal(429, "slow down") if number < 3 else None
    assert cli("caption", *videos(1), *flags).stdout.startswith("Picture")


@pytest.mark.parametrize(
    ("status", "remedy"), [(401, "OPENAI_API_KEY"), (404, "/v1"), (429, "later"), (400, "in a row")]
)
def test_a_refusal_of_everything_stops_the_command_and_keeps_what_came(
    status, remedy, chat_server, flags, cli, work, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    chat_server.answer = lambda number, request: refusal(status, f"no, {request['key']}") if number else None
    errors = cli("caption", *videos(16, 0.3), *flags, status=1).stderr
    assert errors.count("Error: ") == 1 and remedy in errors and "no, Bearer ***" in errors and KEY not in errors
    assert len({request["caption"] for request in chat_server.requests}) < 16
    assert len(list(work.glob("captions/*/*/*.json"))) == 1


@pytest.mark.parametrize("cut", [[], ["--segments", "1"]], ids=["clips", "segments"])
def test_after_a_kill_no_finished_caption_is_asked_for_again(cut, chat_server, flags, cli, work):
    videos(1, 6) if cut else videos(6)
    chat_server.answer = lambda number, _: number >= 3 and chat_server.closing.wait() and None
    with subprocess.Popen([*VIDCAP, "caption", "videos", *flags, *cut]) as process:
        try:
            waiting = 4 if cut else 6
            wait_for(
                lambda: (len(chat_server.requests), len(list(work.glob("captions/*/*/*.json")))) == (waiting, 3),
                process,
            )
        finally:
            process.kill()
    chat_server.answer = lambda *_: None
    assert len(cli("caption", "videos", *flags, *cut).stdout.splitlines()) == 6
    asked = [request["caption"] for request in chat_server.requests]
    assert [asked.count(caption) for caption in asked[:3]] == [1, 1, 1]


def test_it_works_wherever_a_model_does(chat_server, flags, cli, tiny_weights, work, colour_sight):
    first, _ = videos(2)
    cli("label", "videos", *flags, "--per-clip", 2)
    assert sorted(request["temperature"] for request in chat_server.requests) == [0, 0, 0.7, 0.7]
    assert Path("videos/model-labelled.csv").read_text().count(",some:model") == 2
    vidcap.extract("videos", backbone=TINY_BACKBONE, weights=tiny_weights)
    with serving(work, *flags) as client:
        (line,) = client.post("api/captions", files={"file": first.read_bytes()}).json()["captions"]
    assert line["caption"] in Path("videos/model-labelled.csv").read_text()
    assert cli("search", line["caption"], *flags).stdout.count("Picture") == 2
    if shutil.which("ffmpeg"):
        assert "1 cue" in cli("render", first, "-o", "out.mp4", "--segments", 5, *flags).stdout


def test_it_is_scored(chat_server, tiny_weights, without_java):
    for video in videos(2):
        video.with_suffix(".txt").write_text(vidcap.load("m", server=chat_server.url, frames=2).caption(video))
    vidcap.extract("videos", backbone=TINY_BACKBONE, weights=tiny_weights)
    assert vidcap.evaluate("m", server=chat_server.url, frames=2, references="videos").bleu1 == pytest.approx(100)


def test_a_mistake_gets_one_message(flags, cli, monkeypatch):
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)
    (video,) = videos(1)
    assert "needs `--model NAME`" in cli("caption", video, *flags[:2], status=2).stderr
    assert "cannot be sent" in cli("caption", video, *flags, "--beam", 3, status=2).stderr
    for address in ("127.0.0.1:1/v1", "http://me:secret@127.0.0.1/v1", "http://127.0.0.1/v1?key=secret"):
        errors = cli("caption", video, "--server", address, "--model", "m", status=2).stderr
        assert "base address" in errors and "secret" not in errors
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        assert "no server answers" in cli("caption", video, "--server", address, "--model", "m", status=1).stderr


def test_a_black_clip_costs_no_request_and_label_wants_the_servers_name_for_a_model(chat_server, cli):
    for name, colour in {"black": (0, 0, 0), "red": (200, 0, 0)}.items():
        write_video(Path(f"plain/{name}.mp4"), [np.full((32, 32, 3), colour, np.uint8)] * 3, 3)
    black, red = vidcap.load("m", server=chat_server.url).caption_all("plain").captions
    assert black.caption == BLANK and [request["caption"] for request in chat_server.requests] == [red.caption]
    assert "needs `--model NAME`" in cli("label", "plain", "--server", chat_server.url, status=2).stderr
