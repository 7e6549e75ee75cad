"""Work that is done only while a client waits for it, so that going from video to video fills no queue."""

import asyncio
from concurrent.futures import Future
from typing import TypeVar

from fastapi import Request

from vidcap.server.jobs import Stopped

T = TypeVar("T")
_LOOK_EVERY = 0.1  # seconds, at whether the client is still there


async def unless_left(request: Request, future: Future[T]) -> T:
    """Its result. If the client goes first, work that has not begun never does."""
    result = asyncio.wrap_future(future)
    while not (await asyncio.wait([result], timeout=_LOOK_EVERY))[0]:
        if await request.is_disconnected():
            future.cancel()
            result.cancel()
            raise Stopped("Nobody is waiting for this any more.")
    return result.result()
