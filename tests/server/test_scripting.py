"""Editing a script through the API: two clients at once, and every command seeing the same script."""

import random
from dataclasses import dataclass, field
from pathlib import Path

import av
import pytest
from fastapi.testclient import TestClient

import vidcap
from tests.server.site import SAID
from tests.support import needs_ffmpeg
from tests.support.colours import colour_video
from vidcap.files import file_digest
from vidcap.pipeline.captioning.loading import choose
from vidcap.pipeline.corpus.corrections import usable_corrections
from vidcap.server.folders import Folders
from vidcap.server.routes import create_app
from vidcap.server.service import Service
from vidcap.workspace import Workdir


@pytest.fixture
def api(model, work):
    """Its addresses are those of a film with three cues."""
    path = colour_video(Path("film.mp4"), ("red", 4), ("green", 4), ("blue", 4))
    vidcap.load(**model).caption_all(path, segments=4)
    service = Service(choose("mock", Workdir(work), server=model["server"]))
    app = create_app(service, Folders([], service))
    with TestClient(app, base_url=f"http://testserver/api/videos/{file_digest(path)}") as client:
        yield client


def read(api):
    details = api.get("details").json()
    return details["version"], {cue["id"]: cue for cue in details["cues"]}


def looks(cues):
    return {name: (cue["start"], cue["end"], cue["caption"]) for name, cue in cues.items()}


def send(api, **edit):
    return api.post("script", json={"version": read(api)[0]} | edit)


@dataclass
class Client:
    """It learns of the other's edits only from the answers to its own."""

    version: int
    cues: dict
    changes: list = field(default_factory=list)  # each with the cues that it changed, as they were before and after

    def draw(self, rng):
        action = rng.choice(["add", "delete", "split", "merge", "move", "reword", "undo", "undo"])
        start = rng.randrange(44) / 4
        times = {"start": start, "end": min(12, start + rng.randrange(1, 30) / 4)}
        words = f"Words {rng.randrange(10**6)} here."
        if action == "undo" and self.changes:
            return {"action": "undo", "change": rng.choice(self.changes[-3:])[0]}
        if action in ("add", "undo") or len(self.cues) < 2:
            return {"action": "add", "caption": words, **times}
        cue, other = rng.sample(sorted(self.cues.values(), key=lambda cue: (cue["start"], cue["caption"])), 2)
        return {"cue": cue["id"]} | {
            "delete": {"action": "delete"},
            "split": {"action": "split", "at": (cue["start"] + cue["end"]) / 2},
            "merge": {"action": "merge", "other": other["id"]},
            "move": {"action": "edit", **times},
            "reword": {"action": "edit", "caption": words},
        }[action]


@pytest.mark.parametrize("seed", range(2))
def test_two_clients_change_only_the_cues_that_they_name_and_have_seen(seed, api, work):
    rng, clients, outcomes = random.Random(seed), [Client(*read(api)), Client(*read(api))], set()
    after = looks(read(api)[1])
    for _ in range(120):
        client, before = rng.choice(clients), after
        edit, seen = client.draw(rng), looks(client.cues)
        answer = api.post("script", json=edit | {"version": client.version})
        version, cues = read(api)
        after, named = looks(cues), {edit[key] for key in ("cue", "other") if key in edit}
        changed = {name for name in before | after if before.get(name) != after.get(name)}
        outcomes.add((edit["action"], answer.status_code))
        if answer.status_code != 200:
            assert answer.status_code in (409, 422) and not changed
            assert answer.status_code == 422 or edit["action"] == "undo" or client.version < version
            client.version, client.cues = version, cues
            continue
        assert all(seen[name] == before[name] for name in named)
        new = after.keys() - before.keys()
        if edit["action"] == "undo":
            _, was, became = next(each for each in client.changes if each[0] == edit["change"])
            assert changed == was.keys() and all((before.get(n), after.get(n)) == (became[n], was[n]) for n in changed)
        else:
            assert changed - new <= named and len(new) == (edit["action"] in ("add", "split"))
        if edit["action"] in ("split", "merge"):
            old, now = (" ".join(side[name][2] for name in named | new if name in side) for side in (before, after))
            assert set(old.split()) == set(now.split())
        elif edit["action"] == "edit":
            start, end, caption = before[edit["cue"]]
            assert after[edit["cue"]] == (edit.get("start", start), edit.get("end", end), edit.get("caption", caption))
        result = answer.json()
        sides = ({name: side.get(name) for name in changed} for side in (before, after))
        client.changes.append((result["change"]["change"], *sides))
        if result["cues"] is not None:  # what changed is enough to know all
            kept = {name: cue for name, cue in client.cues.items() if name not in result["removed"]}
            assert kept | {cue["id"]: cue for cue in result["cues"]} == cues
        client.version, client.cues = result["version"], cues
    assert {action for action, status in outcomes if status == 200} == {*"add delete split merge edit undo".split()}
    assert ("undo", 409) in outcomes and {status for action, status in outcomes if action != "undo"} >= {409}
    Workdir(work).corrections.touch()  # so that it is read anew, as after a restart
    assert read(api) == (version, cues)


@pytest.mark.parametrize(
    ("edit", "status"),
    [
        ({"action": "add", "caption": "Rain."}, 422),
        ({"action": "add", "caption": "?!", "start": 1, "end": 2}, 422),
        ({"action": "add", "caption": "Rain.", "start": 1, "end": 69}, 422),
        ({"action": "add", "caption": "Rain.", "start": 2, "end": 1}, 422),
        ({"action": "delete", "cue": "whole"}, 422),
        ({"action": "delete", "cue": "unknown"}, 409),
        ({"action": "undo", "change": "unknown"}, 409),
        ({"action": "shuffle"}, 422),
    ],
)
def test_a_wrong_edit_gets_a_sentence_and_stores_nothing(edit, status, site):
    video = site.add("film.mp4", 3)
    answer = site.client.post(f"api/videos/{video}/script", json=edit | {"version": 0})
    assert answer.status_code == status and answer.json()["detail"].endswith(".")
    assert site.client.get(f"api/videos/{video}/details").json()["version"] == 0


@needs_ffmpeg
def test_every_command_sees_the_same_script_whatever_the_model(api, model, chat_server, work):
    fox, tractor, _ = read(api)[1]
    send(api, action="delete", cue=tractor).raise_for_status()
    send(api, action="edit", cue=fox, start=1, end=3, caption="Granny waves.").raise_for_status()
    script, asked = [(1, 3, "Granny waves."), (8, 12, SAID[2])], len(chat_server.requests)
    other = vidcap.load(**model | {"model": "another"})
    assert [(row.start, row.end, row.caption) for row in other.caption_all("film.mp4", segments=3).captions] == script
    vidcap.render("film.mp4", "out.mkv", model=other)
    with av.open("out.mkv") as file:
        assert [bytes(each).decode() for each in file.demux(subtitles=0) if each.size] == ["Granny waves.", SAID[2]]
    exported = api.get(str(api.base_url).rstrip("/"), params={"format": "csv"}).text
    assert [tuple(line.split(",")[2:]) for line in exported.splitlines()[1:]] == [
        (words, str(float(start)), str(float(end))) for start, end, words in script
    ]
    assert [(each.start, each.end, *each.captions) for each in usable_corrections([], Workdir(work))] == script[:1]
    for start, _, words in script:
        hit = api.get("http://testserver/api/search", params={"q": words}).json()[0]
        assert hit["caption"] == words and hit["start"] >= start
    assert SAID[1] not in api.get("http://testserver/api/search", params={"q": SAID[1]}).text
    assert len(chat_server.requests) == asked


def test_a_correction_of_a_cue_that_has_moved_is_refused(api):
    video, _ = (
        api.get("details").json()["video"],
        send(api, action="edit", cue=next(iter(read(api)[1])), start=1, end=3),
    )
    stale = {"video": video, "caption": "Old words.", "start": 0, "end": 5, "replaces": {"start": 0, "end": 4}}
    assert api.post("http://testserver/api/corrections", json=stale).status_code == 409
    assert api.delete("corrections", params={"start": 1, "end": 3}).status_code == 204
    assert list(looks(read(api)[1]).values()) == [(0, 4, SAID[0]), (4, 8, SAID[1]), (8, 12, SAID[2])]
