import subprocess
from contextlib import contextmanager

import httpx

from tests.support import VIDCAP


@contextmanager
def serving(work, *flags):
    """A client of a real `vidcap serve`."""
    command = [*VIDCAP, *(["--workdir", work] if work else []), "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            with httpx.Client(base_url=process.stdout.readline().split()[-1], timeout=120, trust_env=False) as client:
                yield client
        finally:
            process.terminate()


def as_released(answer, released):
    """An answer without any fields that were added since."""
    if isinstance(answer, dict):
        return {key: as_released(answer[key], value) for key, value in released.items()}
    if isinstance(answer, list):
        return [as_released(*pair) for pair in zip(answer, released, strict=True)]
    return answer
