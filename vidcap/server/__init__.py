"""`vidcap serve`: a warm model behind an HTTP API and one page. All use of FastAPI and uvicorn."""

import socket
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn

from vidcap.errors import VidcapError
from vidcap.pipeline.captioning.loading import Choice
from vidcap.server.guard import Guard, Policy
from vidcap.server.routes import create_app
from vidcap.server.service import Service

__all__ = ["Policy", "serve"]


def serve(choice: Choice, policy: Policy, port: int, ready: Callable[[str], None]) -> None:
    """Until interrupted. `ready` is given the page's address."""
    family = socket.AF_INET6 if ":" in policy.host else socket.AF_INET
    try:
        listener = socket.create_server((policy.host, port), family=family)
    except OSError as error:
        raise VidcapError(f"{policy.host}:{port}: {error.strerror}. Choose another `--host` or `--port`.") from error
    with listener, suppress(KeyboardInterrupt):
        service = Service(choice)
        # No access log: an address may hold the token.
        config = uvicorn.Config(
            Guard(create_app(service), policy), log_level="warning", access_log=False, ws="none", lifespan="off"
        )
        host = f"[{policy.host}]" if family == socket.AF_INET6 else policy.host
        ready(f"http://{host}:{listener.getsockname()[1]}/" + ("?token=TOKEN" if policy.token else ""))
        with closing(service.jobs):
            uvicorn.Server(config).run([listener])
