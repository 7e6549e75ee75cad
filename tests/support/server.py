import subprocess
from contextlib import contextmanager

import httpx

from tests.support import VIDCAP


@contextmanager
def serving(work, *flags):
    """A client of a real `vidcap serve`."""
    command = [*VIDCAP, "--workdir", work, "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            with httpx.Client(base_url=process.stdout.readline().split()[-1], timeout=120, trust_env=False) as client:
                yield client
        finally:
            process.terminate()
