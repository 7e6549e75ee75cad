import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest

import vidcap
from tests.support import TINY, VIDCAP, private_copy


@contextmanager
def serving(work, *flags):
    command = [*VIDCAP, "--workdir", work, "serve", "--port", "0", "--model", "sibnet", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1].partition("?")[0]
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def served(_trained_once, tmp_path_factory):
    """A real server, shared by the tests, with the six clips and two runs."""
    folder, (root, truth) = tmp_path_factory.mktemp("served"), _trained_once
    private_copy(root, folder)
    vidcap.train(settings=TINY, name="feeble", workdir=folder / "work")
    with serving(folder / "work", "--max-upload", "1") as address, httpx.Client(trust_env=False) as client:
        client.base_url, client.timeout = address, 120
        keys = {card["id"]: card["video"] for card in client.get("api/videos").json()["videos"]}
        yield SimpleNamespace(client=client, address=address, folder=folder, truth=truth, keys=keys)
