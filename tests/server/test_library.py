"""The served library as drives come and go, descriptions are corrected, and uploads are removed or left behind."""

import threading
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from subprocess import PIPE, Popen

import httpx
import pytest

import vidcap
from tests.server.site import SAID
from tests.support import VIDCAP
from tests.support.chat_server import completion
from tests.support.colours import colour_video
from vidcap.files import file_digest
from vidcap.pipeline.captioning.loading import choose
from vidcap.server.schemas import NewCorrection, Times
from vidcap.server.service import Service
from vidcap.server.stills import still
from vidcap.workspace import Workdir, feedback


@pytest.fixture
def service(model, work):
    return Service(choose("mock", Workdir(work), server=model["server"]))


@pytest.fixture
def film(model):
    path = colour_video(Path("drive/film.mp4"), ("red", 4), ("green", 4), ("blue", 4))
    vidcap.load(**model).caption_all(path, segments=4)
    return file_digest(path)


def found(service, text):
    return [(hit.caption, hit.start, hit.end) for hit in service.search.find(text, 10, True)]


def stored(work):
    return {path: path.read_bytes() for path in work.rglob("*") if path.is_file()}


def test_a_drive_is_missed_and_seen_to_come_back(film, service, model, cli):
    Path("drive").rename("away")
    assert service.page(0, 9).total == 0 and "1 video out of reach" in service.library.absences()[0]
    assert "1 video out of reach" in cli("search", "fox", status=1).stderr
    Path("away").rename("drive")
    assert service.page(0, 9).total == 1 and not service.library.absences()
    assert found(service, "fox")[0] == (SAID[0], 0, 4)


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(
    ("times", "replaces", "gone"),
    [
        ([(4, 4.5)], (4, 8), SAID[1]),
        ([(0, 1)], (4, 8), SAID[1]),
        ([(4, 6), (6, 8)], None, SAID[1]),
        ([(None, None)], None, SAID[0]),
    ],
)
def test_words_that_were_corrected_away_are_not_found(times, replaces, gone, indexed, film, service, chat_server):
    if indexed:
        vidcap.index("drive")
    assert found(service, gone)[0][0] == gone
    for start, end in times:
        shown = replaces and Times(start=replaces[0], end=replaces[1])
        service.correct(NewCorrection(video=film, caption="Granny waves.", start=start, end=end, replaces=shown))
    assert gone not in [caption for text in (gone, "red", "green") for caption, *_ in found(service, text)]
    assert len(chat_server.requests) == 3


def test_what_a_correction_leaves_of_a_cue_is_found_at_its_own_times(film, service):
    service.correct(NewCorrection(video=film, caption="Granny waves.", start=4, end=7))
    assert found(service, "tractor")[0] == (SAID[1], 7, 8)


def test_a_correction_ends_with_its_video(film, service, work):
    feedback.record(feedback.Correction("film", "", film, 10, 600, "It was stored so."), Workdir(work))
    assert [cue.end for cue in service.details(film).cues] == [4, 8, 10, 12]
    assert service.correct(NewCorrection(video=film, caption="Granny waves.", start=8, end=99)).end == 12


def test_a_removed_upload_leaves_nothing_and_takes_nothing_else(film, service, work, chat_server):
    chat_server.answer = lambda number, request: completion(f"A secret {number}.")
    private = colour_video(Path("private.mp4"), ("yellow", 2), ("white", 2))
    digest = service.add(BytesIO(private.read_bytes()), "private.mp4").video
    while service.jobs.unfinished():
        threading.Event().wait(0.05)
    service.describe(clip := service.library.video(digest).clip, 2.0, True).result()
    still(clip, 1, Workdir(work))
    vidcap.index("drive")
    for file in work.glob("index/*/*/*"):  # so that both videos come to share the index's files
        file.unlink()
    assert "secret" in found(service, "yellow")[0][0]
    (speech := work / "speech" / digest / f"{'0' * 16}.npz").parent.mkdir(parents=True)
    speech.touch()
    service.correct(NewCorrection(video=film, caption="Granny waves.", start=0, end=4))

    service.remove(digest)
    for path, content in stored(work).items():
        assert digest not in str(path) and b"secret" not in content and b"private" not in content, path
        assert digest.encode() not in content or path.name == "catalogue.sqlite", path
    index = stored(work / "index")
    assert found(service, "green")[0] == (SAID[1], 4, 8) and stored(work / "index") == index
    assert [path.suffix for path in index].count(".safetensors") == 2


def test_removing_an_upload_spares_the_users_own_copy(service, model, chat_server):
    own = colour_video(Path("own.mp4"), ("red", 1))
    with service.uploads.receiving(BytesIO(own.read_bytes()), "sent.mp4") as clip:
        service.describe(clip, None, True).result()
    vidcap.load(**model).caption(own)
    service.remove(clip.digest)
    assert [(card.id, card.caption) for card in service.page(0, 9).videos] == [("own", SAID[0])]


@pytest.mark.parametrize("then", ["serve", "clean", "lose the catalogue and serve"])
def test_a_killed_servers_upload_is_removed_but_not_a_living_ones(then, model, chat_server, cli, work):
    asked, content = threading.Event(), colour_video(Path("a.mp4"), ("red", 4)).read_bytes()

    def answer(number, request):
        if number:
            asked.set()
            chat_server.closing.wait()
        return completion("A secret.")

    chat_server.answer = answer
    command = [*VIDCAP, "serve", "--port", "0", "--model", "mock", "--server", model["server"]]
    with ThreadPoolExecutor(1) as client, Popen(command, stdout=PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1] + "api/captions?segments=2"
            client.submit(httpx.post, address, files={"file": ("a.mp4", content)}, timeout=120, trust_env=False)
            assert asked.wait(120)
            cli("clean", "--yes")
            assert content in stored(work).values()
        finally:
            server.kill()
    if "catalogue" in then:
        (work / "catalogue.sqlite").unlink()
    if then == "clean":
        assert "a.mp4" in cli("clean").stdout and content in stored(work).values()
        cli("clean", "--yes")
    else:
        assert Service(choose("mock", Workdir(work), server=model["server"])).page(0, 9).total == 0
    assert not list(work.glob("uploads/*")) and not list(work.glob("captions/*/*/*"))
