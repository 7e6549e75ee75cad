"""Who may ask and for how much, and the refusals. It stands before every route, and before any upload is read."""

import base64
import hashlib
import html
import ipaddress
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vidcap.errors import UsageError

UPLOADS, ADDITIONS = "/api/captions", "/api/videos"  # the routes that take a video
_QUEUED = re.compile(r"/api/(captions|ratings.*|videos/[^/]+(/runs)?)")  # those that may wait for the model
_COOKIE = "vidcap"
_MOST_OTHER_BYTES = 100_000  # in any request but an upload
_MOST_DRAINED_BYTES = 64_000_000

# Inline, because a browser that is refused this page would be refused the style sheet too.
_STYLE = (Path(__file__).with_name("page") / "style.css").read_text(encoding="utf-8")
_STYLE_SOURCE = f"'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'"
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'self'; img-src 'self' data:; style-src 'self' {_STYLE_SOURCE}; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>vidcap</title>
<link rel="icon" href="data:,">
<style>{style}</style>
<header><span class="brand">vidcap</span></header>
<main><div class="panel notice">{content}</div></main>
</html>"""
_TOKEN_FORM = """<h1>This server needs its token</h1>
<p>{hint} It is the one in <code>VIDCAP_TOKEN</code> or <code>--token</code> where the server was started.</p>
<form class="row">
<input type="password" name="token" aria-label="Token" required autofocus> <button>Open</button>
</form>"""


@dataclass(frozen=True)
class Policy:
    host: str
    token: str | None
    names: tuple[str, ...]  # by which this machine may be called, beside `host`
    upload_bytes: int
    queue_length: int

    def __post_init__(self) -> None:
        if not self.token and not _is_loopback(self.host):
            raise UsageError(f"Other machines could reach '{self.host}'. Set VIDCAP_TOKEN, or pass `--token`.")

    def knows(self, name: str) -> bool:
        """Another site can point a name of its own at this machine, but it cannot claim an address."""
        if name in (own.lower() for own in (self.host, *self.names)) or _is_loopback(name):
            return True
        return not _is_loopback(self.host) and _address(name) is not None


class Guard:
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._app, self._policy, self._waiting = app, policy, 0
        self._pass = _hashed(policy.token or "")  # the cookie: a token may hold anything

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request, path = Request(scope), scope["path"]
        room = self._policy.upload_bytes if path in (UPLOADS, ADDITIONS) else _MOST_OTHER_BYTES
        queues = bool(_QUEUED.fullmatch(path)) and request.method != "DELETE"
        if answer := self._stranger(request) or self._excess(request, room, queues):
            await _drain(request, receive)
            await answer(scope, receive, send_with_headers)
            return
        self._waiting += queues
        try:
            await self._app(scope, _limited(receive, room), send_with_headers)
        finally:
            self._waiting -= queues

    def _stranger(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        try:
            parts = urlsplit(f"//{host}")
            known = parts.netloc == host and "@" not in host and self._policy.knows(parts.hostname or "")
        except ValueError:
            known = False
        if not known:
            return _refusal(request, 403, "This server does not go by that name. Start it with `--allow-host NAME`.")
        elsewhere = (
            request.headers.get("sec-fetch-site") in ("cross-site", "same-site") and request.scope["path"] != "/"
        )
        if elsewhere or (origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")):
            return _refusal(request, 403, "Other sites may not use this server.")
        if not self._policy.token:
            return None
        if request.scope["path"] == "/" and self._passes(_hashed(request.query_params.get("token", ""))):
            onward = RedirectResponse("/", 303)
            onward.set_cookie(_COOKIE, self._pass, httponly=True, samesite="lax")
            return onward
        bearer = _hashed(request.headers.get("authorization", "").removeprefix("Bearer "), "latin-1")  # its own bytes
        if self._passes(bearer) or self._passes(request.cookies.get(_COOKIE, "")):
            return None
        advice = "Send `Authorization: Bearer TOKEN`, or open /?token=TOKEN."
        return _refusal(request, 401, f"This server needs its token. {advice}", {"WWW-Authenticate": "Bearer"})

    def _passes(self, offered: str) -> bool:
        return secrets.compare_digest(offered.encode(), self._pass.encode())

    def _excess(self, request: Request, room: int, queues: bool) -> Response | None:
        if int(request.headers.get("content-length", 0)) > room:
            return _refusal(request, 413, _too_large(room))
        if queues and self._waiting >= self._policy.queue_length:
            detail = f"The queue is full at {self._waiting} (`--max-queue`). Try again in a moment."
            return _refusal(request, 503, detail, {"Retry-After": "2"})
        return None


def _limited(receive: Receive, room: int) -> Receive:
    """A chunked request declares no length."""
    received = 0

    async def counting() -> Message:
        nonlocal received
        message = await receive()
        if (received := received + len(message.get("body", b""))) > room:
            raise HTTPException(413, _too_large(room))
        return message

    return counting


async def _drain(request: Request, receive: Receive) -> None:
    """A client that is still sending would see a broken connection, and not the refusal."""
    left = 0 if request.headers.get("expect") else _MOST_DRAINED_BYTES
    while left > 0 and (message := await receive()).get("more_body"):
        left -= len(message["body"])


def _too_large(room: int) -> str:
    return f"This request is over the limit of {room / 1e6:g} MB. `--max-upload` sets the one for videos."


def _hashed(token: str, encoding: str = "utf-8") -> str:
    return hashlib.sha256(token.encode(encoding, "replace")).hexdigest()


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    return name == "localhost" or bool((address := _address(name)) and address.is_loopback)


def _refusal(request: Request, status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    """A sentence in JSON, or a page for a browser that came for one."""
    if "text/html" not in request.headers.get("accept", "") or request.scope["path"] != "/":
        return JSONResponse({"detail": detail}, status, headers)
    if status == 401:
        tried = "token" in request.query_params
        content = _TOKEN_FORM.format(hint="That token is wrong." if tried else "Enter it once.")
    else:
        content = "<h1>This page cannot be shown</h1><p>" + re.sub("`(.*?)`", r"<code>\1</code>", html.escape(detail))
    return HTMLResponse(_PAGE.format(style=_STYLE, content=content), status, headers)
