"""`vidcap serve`: a warm model behind an HTTP API and one page. All use of FastAPI and uvicorn."""

import socket
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import uvicorn

from vidcap.errors import VidcapError
from vidcap.pipeline.captioning.loading import Choice
from vidcap.server.folders import Folders
from vidcap.server.guard import Guard, Policy
from vidcap.server.routes import create_app
from vidcap.server.service import Service
from vidcap.workspace.backlog import NEEDS

__all__ = ["Policy", "serve"]
_SWITCH_SECONDS = 0.0005  # a request gives up Python's lock at each file that it reads, and must soon have it back


def serve(
    choice: Choice, policy: Policy, port: int, ready: Callable[[str], None], watched: Sequence[Path] = ()
) -> None:
    """Until interrupted. `ready` is given the page's address."""
    family = socket.AF_INET6 if ":" in policy.host else socket.AF_INET
    try:
        listener = socket.create_server((policy.host, port), family=family)
    except OSError as error:
        raise VidcapError(f"{policy.host}:{port}: {error.strerror}. Choose another `--host` or `--port`.") from error
    # asyncio sets this only on sockets of its own. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    sys.setswitchinterval(_SWITCH_SECONDS)
    with listener, suppress(KeyboardInterrupt):
        service = Service(choice)
        with closing(service.jobs), closing(Folders(watched, service)) as folders:
            threading.Thread(target=_look_ahead, args=[service], daemon=True).start()
            # No access log: an address may hold the token.
            app = Guard(create_app(service, folders), policy)
            config = uvicorn.Config(app, log_level="warning", access_log=False, ws="none", lifespan="off")
            host = f"[{policy.host}]" if family == socket.AF_INET6 else policy.host
            ready(f"http://{host}:{listener.getsockname()[1]}/" + ("?token=TOKEN" if policy.token else ""))
            uvicorn.Server(config).run([listener])


def _look_ahead(service: Service) -> None:
    """The first look through a large library takes seconds. A request meets any fault again, and reports it."""
    with suppress(VidcapError):
        for need in NEEDS:
            service.upkeep.lacks.lacking(need, service.library.videos())
