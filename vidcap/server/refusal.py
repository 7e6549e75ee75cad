"""The guard's refusals: a sentence in JSON, or a page for a browser that came for one."""

import base64
import hashlib
import html
import re
from pathlib import Path

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

# Inline, because a browser that is refused this page would be refused the style sheet too.
_STYLE = (Path(__file__).with_name("page") / "style.css").read_text(encoding="utf-8")
STYLE_SOURCE = f"'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'"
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


def refusal(request: Request, status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    if "text/html" not in request.headers.get("accept", "") or request.scope["path"] != "/":
        return JSONResponse({"detail": detail}, status, headers)
    if status == 401:
        tried = "token" in request.query_params
        content = _TOKEN_FORM.format(hint="That token is wrong." if tried else "Enter it once.")
    else:
        content = "<h1>This page cannot be shown</h1><p>" + re.sub("`(.*?)`", r"<code>\1</code>", html.escape(detail))
    return HTMLResponse(_PAGE.format(style=_STYLE, content=content), status, headers)
