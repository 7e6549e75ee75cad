import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest

import vidcap
from tests.support import TINY, VIDCAP, private_copy


@pytest.fixture(scope="session")
def _two_runs(_trained_once, tmp_path_factory):
    folder, (root, truth) = tmp_path_factory.mktemp("two-runs"), _trained_once
    private_copy(root, folder)
    vidcap.train(settings=TINY, name="feeble", workdir=folder / "work")
    return folder, truth


@contextmanager
def _serving(root, truth, folder):
    private_copy(root, folder)
    command = [*VIDCAP, "--workdir", folder / "work", "serve", "--port", "0", "--model", "sibnet", "--max-upload", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[-1]
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                keys = {card["id"]: card["video"] for card in client.get("api/videos").json()["videos"]}
                yield SimpleNamespace(client=client, address=address, folder=folder, truth=truth, keys=keys)
        finally:
            process.terminate()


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
