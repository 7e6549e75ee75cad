"""A vision-language model behind an OpenAI-compatible endpoint. All use of the openai client and its httpx2."""

import base64
import ipaddress
import os
import re
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx2
import msgspec
import openai

from vidcap.configs import limits
from vidcap.configs.options import Prompting
from vidcap.errors import UsageError, VidcapError, VideoError
from vidcap.files import key_of
from vidcap.media.images import to_jpeg
from vidcap.pretrained.vlm.chat import View
from vidcap.text.answers import NoCaption, caption_in, without_workings

_RETRIES = 4  # the client waits between them, for as long as a busy server asks
_LISTING_SECONDS = 10
_MOST_TOKENS = 2000  # far more than a caption takes, since a model may reason first
_TEMPERATURE = 0.7
# The prompt does not ask for JSON, as a small model on a server that ignores the schema would only garble it.
_ALONE = "Answer with the description alone."
_SCHEMA = {
    "type": "object",
    "properties": {"caption": {"type": "string"}},
    "required": ["caption"],
    "additionalProperties": False,
}
_FORMAT = {"type": "json_schema", "json_schema": {"name": "caption", "strict": True, "schema": _SCHEMA}}
_FINISHED = ("", "stop", "stop_sequence", "eos", "eos_token", "end_turn")
# Of a model's entry in the server's list, what tells it from another. The rest changes with its load, or its price.
_IDENTITY = ("id", "created", "owned_by", "root", "parent", "digest", "revision", "version", "meta")
_PLAIN_HEADERS = ("host", "accept", "content-type", "content-length", "user-agent")
_OPENAI_HEADERS = ("openai-organization", "openai-project")
_REMEDIES = {
    **dict.fromkeys((301, 302, 303, 307, 308), "Frames go only to the address that you name, so name the new one"),
    401: "Check OPENAI_API_KEY",
    403: "Check OPENAI_API_KEY",
    404: "Check `--model`, and that `--server` is the API's base, which usually ends in /v1",
    429: "Run the command again later",
}


@dataclass(frozen=True)
class _Part:
    type: str
    text: str = ""


@dataclass(frozen=True)
class _Message:
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: Any = None
    reasoning: Any = None  # the same, by another server's name

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content if part.type == "text")
        return self.content or ""


@dataclass(frozen=True)
class _Choice:
    message: _Message
    finish_reason: str | None = None


@dataclass(frozen=True)
class _Completion:
    choices: list[_Choice]
    model: str | None = None


@dataclass(frozen=True)
class _Listing:
    data: list[dict[str, Any]]


class RemoteVlm:
    """Safe to call from several threads. Raises VideoError if one request fails, and VidcapError if all would.

    `answered_as` is told the name that the server gives its model in each answer.
    """

    def __init__(self, url: str, name: str, answered_as: Callable[[str], None]) -> None:
        self._url, self._name, self._key, self._answered_as = url, name, _key_for(url), answered_as
        self._client = openai.OpenAI(
            base_url=url,
            api_key="unused",  # the client wants one, but the headers are _Http's business
            timeout=limits.SERVER.value,
            max_retries=_RETRIES,
            http_client=_Http(url, self._key),
        )
        self._refused: set[str] = set()  # options that this server does not take

    def identity(self, known: str | None) -> str | None:
        """A key of what the server's list says of this model, or None if it says nothing. `known` is the last one."""
        if not (entry := self._entry()):
            return None
        dated, undated = key_of(entry), key_of(entry | {"created": None})
        if known in (dated, undated) or not entry["created"]:
            return undated if known == undated else dated
        time.sleep(1)  # Ollama's `created` is when the model last changed, but vLLM's is the time of asking
        return dated if self._entry() in (entry, None) else undated

    def _entry(self) -> dict[str, Any] | None:
        client = self._client.with_options(max_retries=0, timeout=min(_LISTING_SECONDS, limits.SERVER.value))
        try:
            entries = msgspec.json.decode(client.get("/models", cast_to=httpx2.Response).content, type=_Listing).data
        except (openai.APIError, VideoError, ValueError, RecursionError):
            return None
        named = [entry for entry in entries if entry.get("id") in (self._name, f"{self._name}:latest")]
        found = named or entries  # llama.cpp has one model, which answers to any name
        return {field: found[0].get(field) for field in _IDENTITY} if named or len(found) == 1 else None

    def __call__(self, view: View, how: Prompting, facts: str = "", each: int = 1) -> list[str]:
        """Up to `each` captions: the likeliest, then sampled ones. Each is a request, as Ollama ignores `n`."""
        parts: list[dict[str, Any]] = []
        for frame, label in zip(view.frames, view.labels, strict=True):
            if label:  # without which Ollama also fuses adjacent images for Qwen
                parts.append({"type": "text", "text": label.strip()})
            address = f"data:image/jpeg;base64,{base64.b64encode(to_jpeg(frame)).decode()}"
            parts.append({"type": "image_url", "image_url": {"url": address}})
        # Last, since Ollama drops the start of a long prompt.
        parts.append({"type": "text", "text": how.prompt or f"{facts} {how.instruction} {_ALONE}".strip()})
        best = self._choice(parts, 0)
        try:
            captions = [_caption(best, how)]
        except NoCaption as error:
            said = self._quoted(best.message.refusal or best.message.text)
            remedy = "Check that it takes images, or try another `--prompt`"
            raise VideoError(f"{self._name} {error}{f' ({said})' if said else ''}. {remedy}.") from None
        for _ in range(each - 1):
            with suppress(NoCaption):
                captions.append(_caption(self._choice(parts, _TEMPERATURE), how))
        return captions

    def _choice(self, parts: list[dict[str, Any]], temperature: float) -> _Choice:
        try:
            completion = msgspec.json.decode(self._complete(parts, temperature), type=_Completion)
            choice = completion.choices[0]
        except openai.APITimeoutError:
            raise _too_slow(self._url) from None
        except openai.APIConnectionError as error:
            cause = self._quoted(error.__cause__ or error)
            raise VidcapError(f"{self._url}: no server answers ({cause}). Finished captions are kept.") from None
        except openai.APIStatusError as error:
            detail = self._quoted(error.response.headers.get("location") or error.body or error)
            said = f"{self._url} answered {error.status_code} ({detail})."
            if remedy := _REMEDIES.get(error.status_code):
                raise VidcapError(f"{said} {remedy}. Finished captions are kept.") from None
            raise VideoError(said) from None
        except (IndexError, ValueError, RecursionError):
            raise VideoError(f"the answer from {self._url} is not a chat completion.") from None
        if completion.model:
            self._answered_as(completion.model)
        return choice

    def _complete(self, parts: list[dict[str, Any]], temperature: float) -> bytes:
        """Asks again without any option that the server refuses. If that helps, the option stays out."""
        refused = set(self._refused)
        while True:
            wanted = {"response_format": _FORMAT, "temperature": temperature, "max_tokens": _MOST_TOKENS}
            options = {name: value for name, value in wanted.items() if name not in refused}
            if "max_tokens" in refused:  # as some hosted models do; Ollama reads no other
                options["max_completion_tokens"] = _MOST_TOKENS
            body = {"model": self._name, "messages": [{"role": "user", "content": parts}], **options}
            try:
                answer = self._client.post("/chat/completions", body=body, cast_to=httpx2.Response)
            except openai.APIStatusError as error:
                left = [name for name in wanted if name not in refused]
                # A server that takes no schema has many ways of saying so.
                suspects = [name for name in left if name in str(error)] or {"response_format"}.intersection(left)
                if error.status_code not in (400, 422, 500, 501) or not suspects:
                    raise
                refused.add(next(iter(suspects)))
            else:
                self._refused |= refused
                return answer.content

    def _quoted(self, said: object) -> str:
        """A server may repeat the key in its refusal."""
        text = str(said.get("message", said) if isinstance(said, dict) else said)
        return " ".join((text.replace(self._key, "***") if self._key else text).split())[:200]


def _caption(choice: _Choice, how: Prompting) -> str:
    message, ending = choice.message, (choice.finish_reason or "").lower()
    answer, finished = without_workings(message.text), ending in _FINISHED
    if message.refusal or ending == "content_filter":
        raise NoCaption("refused, or was stopped by the server's filter")
    if answer and answer in (str(each).strip() for each in (message.reasoning_content, message.reasoning) if each):
        raise NoCaption("gave its reasoning, and not a caption")
    if len(answer) > limits.CAPTION_CHARACTERS.value:
        raise NoCaption(f"went on past {limits.CAPTION_CHARACTERS}")
    return caption_in(answer, how.sentences, finished, how.prompt is not None)


class _Http(httpx2.Client):
    """Sends only what the server needs, follows no redirect, and bounds each answer's size and time."""

    def __init__(self, url: str, key: str) -> None:
        # With a transport of its own, a client takes no proxy from the environment.
        super().__init__(transport=httpx2.HTTPTransport() if _is_here(url) else None)
        self._url, self._authorization = url, {"Authorization": f"Bearer {key}"} if key else {}
        is_openai = re.fullmatch(r"https://([\w-]+\.)+openai\.com(:443)?(/.*)?", url, re.IGNORECASE)
        self._passed = _PLAIN_HEADERS + (_OPENAI_HEADERS if is_openai else ())

    def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        """The client's own timeout is for each silence, which a server that trickles never reaches."""
        passed = {name: value for name, value in request.headers.items() if name in self._passed}
        request.headers = httpx2.Headers(passed | self._authorization)
        deadline, body = time.monotonic() + limits.SERVER.value, bytearray()
        with closing(super().send(request, stream=True)) as response:
            for piece in response.iter_bytes():
                body += piece
                if len(body) > limits.ANSWER_MEGABYTES.value * 1e6:
                    raise VideoError(f"the answer from {self._url} is over {limits.ANSWER_MEGABYTES}.")
                if time.monotonic() > deadline:
                    raise _too_slow(self._url)
        response.headers.pop("content-encoding", None)  # the body is decoded already
        return httpx2.Response(response.status_code, headers=response.headers, content=bytes(body), request=request)


def _too_slow(url: str) -> VideoError:
    return VideoError(f"{url} did not answer within {limits.SERVER}.")


def _key_for(url: str) -> str:
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError("OPENAI_API_KEY has characters that no key has. Copy it again.")
    if key and urlsplit(url).scheme == "http" and not _is_here(url):
        raise UsageError(
            f"{url}: OPENAI_API_KEY is set, and http would carry it unencrypted to another machine. If this server "
            "needs no key, put `OPENAI_API_KEY=` before the command. If it does, use https or an SSH tunnel."
        )
    return key


def _is_here(url: str) -> bool:
    """Whether its host is this machine, however the address is spelled. No name is looked up."""
    host = (urlsplit(url).hostname or "").removesuffix(".")
    if host.rpartition(".")[2] == "localhost":
        return True
    try:
        address = ipaddress.ip_address(socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)[0][4][0])
    except (OSError, ValueError):
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified  # servers print 0.0.0.0 as their address
