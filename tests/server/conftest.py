import shutil
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

import vidcap
from tests.server.browsing import chromium
from tests.server.site import SAID, Site
from tests.support import TINY, private_copy
from tests.support.chat_server import ChatServer, completion
from tests.support.server import serving
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue


@pytest.fixture(scope="session")
def _two_runs(_trained_once, tmp_path_factory):
    folder, (root, truth) = tmp_path_factory.mktemp("two-runs"), _trained_once
    private_copy(root, folder)
    vidcap.train(settings=TINY, name="feeble", workdir=folder / "work")
    return folder, truth


@contextmanager
def _serving(root, truth, folder):
    private_copy(root, folder)
    with serving(folder / "work", "--model", "sibnet", "--max-upload", "1") as client:
        keys = {card["id"]: card["video"] for card in client.get("api/videos").json()["videos"]}
        yield SimpleNamespace(client=client, address=str(client.base_url), folder=folder, truth=truth, keys=keys)


@pytest.fixture
def served(_two_runs, tmp_path_factory):
    """A real server with the six clips and two runs. It is this test's own: uploads and corrections change answers."""
    with _serving(*_two_runs, tmp_path_factory.mktemp("served")) as server:
        yield server


@pytest.fixture(scope="session")
def shared_server(_two_runs, tmp_path_factory):
    """The same, for tests that store nothing."""
    with _serving(*_two_runs, tmp_path_factory.mktemp("served")) as server:
        yield server


@pytest.fixture
def model(chat_server, colour_sight):
    """The options for a mock that says each of SAID in turn."""
    chat_server.answer = lambda number, request: completion(SAID[number % 3])
    return {"model": "mock", "server": chat_server.url}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def _mocked(_colour_model, tmp_path_factory):
    work = tmp_path_factory.mktemp("mocked")
    with ChatServer() as model, ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NO_PROXY", "127.0.0.1")
            patch.setenv("VIDCAP_SEARCH_MODEL", str(_colour_model))
            patch.delenv("OPENAI_API_KEY", raising=False)
            client = stack.enter_context(serving(work, "--server", model.url, "--model", "mock"))
        yield Site(client, work, model)


@pytest.fixture
def site(_mocked):
    """A real server whose model is a mock, so that a test can hold it up. Its library is emptied after each test."""
    yield _mocked
    _mocked.client.put("api/library/attention", json={})
    _mocked.client.delete("api/jobs")
    _mocked.release()
    _mocked.until(at_work=0)
    _mocked.client.delete("api/failures")
    catalogue = Catalogue(Workdir(_mocked.work))
    catalogue.forget(place.path for place in catalogue.places())
    shutil.rmtree(_mocked.work / "uploads", ignore_errors=True)


@pytest.fixture(params=["desktop", pytest.param("phone", marks=pytest.mark.slow)])
def screen(request):
    return request.param
