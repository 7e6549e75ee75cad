import csv
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import vidcap
from tests.support import AWKWARD, TINY, joined
from vidcap.workspace.runs import Run


def upload(served, content, name="a.mp4", **parameters):
    return served.client.post("api/captions", files={"file": (name, content)}, params=parameters)


def test_many_clients_with_bad_uploads_among_them_each_get_their_own_answer(served):
    good = [((served.folder / f"videos/{name}.mp4").read_bytes(), 200, text) for name, text in served.truth.items()]
    bad = [(b"", 422, "is empty"), (b"words", 422, "not a video"), (bytes(1_100_000), 413, "limit of 1 MB")]
    cases = (good + bad + [(good[0][0] + b"\0\0\0\x08free", *good[0][1:])]) * 3
    with ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(lambda case: upload(served, case[0], "../../up.mp4"), cases))
    for (_, status, text), answer in zip(cases, answers, strict=True):
        assert answer.status_code == status and text in answer.text
    assert not list(served.folder.rglob("*up.mp4"))


def test_a_kept_upload_has_cues_and_is_found(served):
    film = joined(Path("film.mp4"), [served.folder / f"videos/clip{n}.mp4" for n in (5, 2)]).read_bytes()
    described = upload(served, film, "film.mp4", segments=2, keep=True).json()
    assert [(line["start"], line["caption"]) for line in described["captions"]] == [
        (0, served.truth["clip5"]),
        (2, served.truth["clip2"]),
    ]
    video = f"api/videos/{described['video']}"
    assert "00:00:02.000 --> 00:00:04.000" in served.client.get(video, params={"format": "vtt"}).text
    assert served.client.get(f"{video}/file", headers={"Range": "bytes=4-7"}).content == b"ftyp"
    assert served.client.get(f"{video}/still?at=0").content != served.client.get(f"{video}/still?at=3").content
    hits = served.client.get("api/search", params={"q": served.truth["clip2"], "top": 2}).json()
    assert {(hit["id"], hit["start"]) for hit in hits} == {("clip2", None), ("film", 2)}


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("api/videos/..%2F..%2Flibrary.json/file", 404),
        ("api/videos/0123/file", 404),
        ("%2e%2e/routes.py", 404),
        ("api/search?q=%20", 422),
        ("api/search?q=dog&top=0", 422),
        ("api/videos?limit=x", 422),
    ],
)
def test_a_wrong_request_gets_a_sentence(path, status, shared_server):
    answer = shared_server.client.get(path)
    assert answer.status_code == status and isinstance(answer.json()["detail"], str)


def test_the_api_describes_itself(shared_server):
    assert {"/api/captions", "/api/search"} <= shared_server.client.get("openapi.json").json()["paths"].keys()
    assert "not a video" in upload(shared_server, (AWKWARD / "text.mp4").read_bytes()).json()["detail"]


def test_a_correction_is_shown_searched_trained_on_and_never_cleaned(served, cli):
    work, video = served.folder / "work", served.keys["clip3"]
    for wrong in ({"caption": " ?! "}, {"start": 1}, {"start": 50, "end": 60}):
        assert served.client.post("api/corrections", json={"video": video, "caption": "a"} | wrong).status_code == 422
    for caption in ("a first try", "a zebra grazes"):
        assert served.client.post("api/corrections", json={"video": video, "caption": caption}).status_code == 201
    assert served.client.get(f"api/videos/{video}").json()["captions"][0]["caption"] == "a zebra grazes"
    assert served.client.get("api/search?q=zebras").json()[0]["id"] == "clip3"
    cli("--workdir", work, "clean", "--yes")
    run = Run(vidcap.train(settings=TINY, name="corrected", workdir=work).checkpoint.parent)
    assert next(e.captions for e in run.examples() if e.id == "clip3") == ("a zebra grazes", served.truth["clip3"])


def test_rating_is_blind_and_compare_shows_the_means(served, cli, without_java):
    work, offered = served.folder / "work", []
    for _ in range(2 * len(list(work.glob("runs/*/run.json")))):
        answer = served.client.get("api/ratings/next")
        assert "sibnet" not in answer.text and "feeble" not in answer.text
        vote = {
            "ticket": answer.json()["ticket"],
            "score": 5 if answer.json()["caption"] in served.truth.values() else 2,
        }
        assert served.client.post("api/ratings", json=vote | {"score": 6}).status_code == 422
        assert [served.client.post("api/ratings", json=vote).status_code for _ in range(2)] == [204, 404]
        offered.append(answer.json()["video"])
    given = [json.loads(line) for line in (work / "feedback/ratings.jsonl").read_text().splitlines()]
    table = csv.DictReader(cli("--workdir", work, "compare", "sibnet", "feeble", "--format", "csv").stdout.splitlines())
    for row in table:
        scores = [rating["score"] for rating in given if rating["model"] == row["Run"]]
        assert float(row["Rating"]) == pytest.approx(sum(scores) / len(scores), abs=1e-3)
    assert len(set(offered)) <= 3  # every model is rated on a video before the next comes up
