"""Which working folder `search`, `status` and `serve` use when none is named."""

from pathlib import Path

import pytest

import vidcap
from tests.support.colours import colour_video
from tests.support.server import serving
from vidcap.workspace import Workdir
from vidcap.workspace.backlog import Backlog, Step
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.discovery import find_videos


@pytest.fixture(autouse=True)
def _unnamed(work, exports, monkeypatch):
    """With a cache folder of its own: in the shared one, other tests say what was last indexed."""
    monkeypatch.delenv("VIDCAP_WORKDIR")


def test_the_nearest_above_is_used_or_else_the_last_indexed_and_none_is_made(
    cli, colour_sight, chat_server, tmp_path, monkeypatch
):
    def enter(folder):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)

    for name in ("red", "blue"):
        enter(name)
        cli("index", colour_video(Path(f"{name}.mp4"), (name, 1)), "--only", "sight")
    for folder, name, reason in (("red/a/b", "red", "nearest"), ("elsewhere", "blue", "last indexed")):
        enter(folder)
        for done in (found := cli("search", "a wall"), cli("status")):
            assert f"Using {tmp_path / name / 'vidcap-work'}, the " in done.stderr and reason in done.stderr
        assert f"{name}.mp4" in found.stdout and vidcap.search("a wall")[0].id == name
        assert "knows no videos" in cli("--workdir", "named", "search", "a wall", status=1).stderr
        assert list(Path().iterdir()) == []

    with serving(None, "--server", chat_server.url, "--model", "mock") as client:
        assert [card["id"] for card in client.get("api/videos").json()["videos"]] == ["blue"]
    monkeypatch.setenv("VIDCAP_WORKDIR", "named")
    assert f"{Path.cwd() / 'named'}\n" in cli("status").stdout
    assert list(Path().iterdir()) == []


def test_with_no_library_anywhere_nothing_is_made(cli, chat_server):
    assert "knows no videos" in cli("search", "a wall", status=1).stderr
    assert "no such folder" in cli("serve", "videos", status=1).stderr
    cli("status")
    with serving(None, "--server", chat_server.url, "--model", "mock") as client:
        assert client.get("api/library").json()["videos"] == 0 and client.get("api/search?q=a+wall").json() == []
    assert list(Path().iterdir()) == []


def test_search_does_not_wait_for_what_a_server_has_yet_to_index(cli, colour_sight):
    cli("index", colour_video(Path("red.mp4"), ("red", 1)), "--only", "sight")
    catalogue = Catalogue(folder := Workdir.at(None))
    (clip,), _ = catalogue.identify(find_videos([colour_video(Path("blue.mp4"), ("blue", 1))], folder.root)[0])
    catalogue.add_to_be_indexed([clip])
    Backlog(folder).add([Step(clip.digest, "sight")])
    found = cli("search", "blue")
    assert "blue.mp4" not in found.stdout and "1 video that `vidcap serve` has yet to index" in found.stderr
    assert "1 with work left" in cli("status").stdout
