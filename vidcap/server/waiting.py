"""Work that is done only while a client waits for it, so that going from video to video fills no queue."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from fastapi import Request

from vidcap.server.jobs import Report, Stopped

T = TypeVar("T")
_LEFT = "Nobody is waiting for this any more."
_LOOK_EVERY = 0.1  # seconds, at whether the client is still there


async def unless_left(request: Request, future: Future[T]) -> T:
    """Its result. If the client goes first, work that has not begun never does."""
    result = asyncio.wrap_future(future)
    while not (await asyncio.wait([result], timeout=_LOOK_EVERY))[0]:
        if await request.is_disconnected():
            future.cancel()
            result.cancel()
            raise Stopped(_LEFT)
    return result.result()


async def while_wanted(request: Request, thread: ThreadPoolExecutor, work: Callable[[Report], T]) -> T:
    """As `unless_left`, and work that has begun ends at its next report."""
    gone = threading.Event()

    def report(share: float) -> None:
        if gone.is_set():
            raise Stopped(_LEFT)

    try:
        return await unless_left(request, thread.submit(work, report))
    finally:
        gone.set()
