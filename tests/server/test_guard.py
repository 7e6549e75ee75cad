"""In this process, around a stand-in for the routes."""

import asyncio

import httpx
import pytest
from fastapi import FastAPI, Request

from vidcap.server.guard import UPLOADS, Guard, Policy


def client_of(host="127.0.0.1", token=None, gate=None):
    app = FastAPI()

    @app.api_route("/{path:path}", methods=["GET", "POST"])
    async def answer(request: Request):
        await (gate.wait() if gate else asyncio.sleep(0))
        return len(await request.body())

    guard = Guard(app, Policy(host, token, ("Studio.test",), 1000, 2))
    return httpx.AsyncClient(transport=httpx.ASGITransport(guard), base_url="http://localhost:8000")


def status(client, path="/api/x", **request):
    return asyncio.run(client.post(path, **request)).status_code


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "studio.test", "Origin": "https://studio.test"}, 200),
        ({"Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "other.test:8000"}, 403),
        ({"Host": "other.test@localhost"}, 403),
        ({"Host": "localhost.other.test"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://localhost:9000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_host_and_origin(headers, expected):
    assert status(client_of(), headers=headers) == expected


def test_a_token_is_needed_once_set_and_a_browser_keeps_it_in_a_cookie():
    client = client_of("0.0.0.0", "sésame")
    assert status(client) == status(client, headers={"Authorization": "Bearer wrong"}) == 401
    assert status(client, headers={"Authorization": "Bearer sésame".encode(), "Host": "192.0.2.7"}) == 200
    assert status(client, "/?token=wrong") == 401
    assert status(client, "/?token=sésame") == 303 and status(client) == 200


def test_size_is_limited_whether_or_not_it_is_declared():
    async def chunks():
        for _ in range(3):
            yield bytes(400)

    sent = [bytes(1000), bytes(1001), chunks()]
    assert [status(client_of(), UPLOADS, content=content) for content in sent] == [200, 413, 413]


def test_a_full_queue_refuses_and_recovers():
    async def crowd():
        gate = asyncio.Event()
        client = client_of(gate=gate)
        requests = [asyncio.create_task(client.post(UPLOADS)) for _ in range(3)]
        (refused,), _ = await asyncio.wait(requests, return_when=asyncio.FIRST_COMPLETED)
        assert "queue is full" in refused.result().text and refused.result().headers["Retry-After"]
        gate.set()
        return sorted(each.status_code for each in [*await asyncio.gather(*requests), await client.post(UPLOADS)])

    assert asyncio.run(crowd()) == [200, 200, 200, 503]
