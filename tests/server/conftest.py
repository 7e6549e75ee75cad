from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import vidcap
from tests.support import TINY, private_copy
from tests.support.server import serving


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
