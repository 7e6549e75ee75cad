"""Long work and the requests that come meanwhile, over HTTP."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image

from tests.server.site import new_video
from tests.support.chat_server import completion, refusal
from tests.support.words import RATE, recording
from vidcap.files import bytes_digest
from vidcap.server.jobs import Jobs, Task, new_job
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue, Clip


def test_a_clip_is_described_between_a_films_segments_and_stopping_answers_the_films_client(site):
    clip, film, known = site.add("clip.mp4"), site.add("film.mp4", 8), site.add("known.mp4", 2, segments=1)
    site.hold(after=1)
    with ThreadPoolExecutor(1) as client:
        waiting = client.submit(site.client.get, f"api/videos/{film}?segments=2")
        job = site.wait_for(film, progress=0.25)
        assert len(site.client.get(f"api/videos/{known}").json()["captions"]) == 2
        first, again = (site.client.post(f"api/videos/{clip}/describe").json() for _ in range(2))
        assert first == again and first["state"] == "waiting"
        site.answers.release(2)
        site.wait_for(clip, state="done")
        site.wait_for(film, progress=0.5)
        site.client.delete(f"api/jobs/{job['job']}").raise_for_status()
        site.release()
        assert waiting.result().status_code == 409
    assert not site.client.get(f"api/videos/{film}/details").json()["cues"]


def test_a_failed_job_says_why_and_can_be_started_again(site):
    clip = site.add("clip.mp4")
    site.model.answer = lambda number, request: refusal(400, "too dark")
    site.client.post(f"api/videos/{clip}/describe")
    assert "too dark" in site.wait_for(clip, state="failed")["detail"]
    site.model.answer = lambda number, request: completion("A dog runs.")
    site.client.post(f"api/videos/{clip}/describe")
    site.wait_for(clip, state="done")
    assert site.client.get(f"api/videos/{clip}/details").json()["whole"]["caption"] == "A dog runs."


def test_a_model_that_is_down_stops_the_rest_and_clients_that_left_are_not_queued(site):
    videos = [site.add(f"{number}.mp4", 0.4) for number in range(6)]
    site.model.answer = lambda number, request: refusal(401, "no such key")
    assert site.client.post("api/library/describe").json() == 6
    overview = site.until(at_work=0)
    assert (overview["failed"], overview["lacking"]["description"]) == (3, 6)
    assert "stopped for 3 more videos" in overview["work"][0]["failures"][0]["detail"]

    site.hold()
    asked = len(site.model.requests)
    site.client.post(f"api/videos/{videos[0]}/describe")
    site.wait_for(videos[0], state="running")
    for video in 4 * videos[1:]:
        with pytest.raises(httpx.ReadTimeout):
            site.client.get(f"api/videos/{video}/runs", timeout=0.1)
    time.sleep(0.5)
    site.release()
    assert site.client.get(f"api/videos/{videos[0]}/runs").status_code == 200
    assert len(site.model.requests) == asked + 1


def test_long_work_pauses_for_what_is_open_and_goes_on():
    def work(name, report):
        order.append(name)
        if name == "film":
            for clip, lane in (("a", "text"), ("b", "sight"), ("c", "sight"), ("d", "text"), ("e", "sight")):
                start(clip, lane)
            jobs.stop(lambda job: job.video == "e")
            jobs.attend("d", ["c"])
            report(0.5)
            order.append(name)

    def start(name, lane):
        tasks[name] = jobs.start(Task(new_job(Clip(name, Path(), name), "Indexing"), partial(work, name), lane))

    jobs, order, tasks = Jobs(), [], {}
    start("film", "speech")
    while len(tasks) < 6 or jobs.unfinished():
        time.sleep(0.01)
    assert order == ["film", "d", "c", "b", "film", "a"]


def test_only_an_upload_is_removed_and_a_download_is_known_as_the_models(site):
    own, content = site.add("own.mp4"), new_video("sent.mp4").read_bytes()
    assert "your own file" in site.client.delete(f"api/videos/{own}").json()["detail"]
    cues = site.client.post("api/captions?keep=true&format=srt", files={"file": ("sent.mp4", content)}).content
    assert list(Catalogue(Workdir(site.work)).written_by([bytes_digest(cues)]).values()) == ["mock"]
    address = f"api/videos/{bytes_digest(content)}"
    assert [site.client.delete(address).status_code for _ in range(2)] == [204, 404]
    assert site.client.delete(f"api/videos/{own}/corrections").status_code == 404
    assert not (site.work / "uploads" / bytes_digest(content)).exists()


def test_a_sound_file_is_only_transcribed_and_its_copy_is_known(site):
    def send(name, content):
        return site.client.post("api/videos", files={"file": (name, content)})

    content = recording("quiet.wav", np.zeros(RATE)).read_bytes()
    assert send("junk.mp3", b"junk").status_code == 422
    first = send("quiet.wav", content).json()
    site.wait_for(first["video"], state="done")
    again = send("copy.wav", content).json()
    assert [(job["id"], job["makes"], job["known"]) for job in (first, again)] == [
        ("quiet", "speech", False),
        ("quiet", None, True),
    ]
    assert site.client.get(f"api/videos/{first['video']}/transcript").json() == {"heard": True, "transcripts": []}
    assert site.client.post("api/library/describe").json() == site.client.post("api/library/index").json() == 0


def test_a_frame_that_is_wanted_alone_is_the_one_at_that_time(site):
    def frame(at, alone):
        answer = site.client.get(f"api/videos/{film}/still", params={"at": at, "alone": alone})
        return np.array(Image.open(BytesIO(answer.content)), int)

    film = site.add("film.mp4", 4)
    for at in (0, 2, 99):
        assert np.abs(frame(at, True) - frame(at, False)).mean() < 2 < np.abs(frame(at, True) - frame(1, False)).mean()
