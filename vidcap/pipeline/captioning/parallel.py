"""Work on several clips at once."""

import queue
import threading
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(work: Callable[[T], R], items: Iterator[T], threads: int) -> Generator[tuple[T, R], None, None]:
    """Each result the moment that it is ready, and any error only after all that were under way.

    The threads take the items themselves, so a result that was paid for never waits for the next clip's decoding.
    """
    results: queue.SimpleQueue[tuple[T, R] | None] = queue.SimpleQueue()
    taking, stopping, errors = threading.Lock(), threading.Event(), []

    def take() -> T | None:
        with taking:
            return None if stopping.is_set() else next(items, None)

    def run() -> None:
        try:
            while (item := take()) is not None:
                results.put((item, work(item)))
        except Exception as error:
            errors.append(error)
            stopping.set()
        finally:
            results.put(None)

    try:
        for _ in range(threads):
            threading.Thread(target=run, daemon=True).start()
        for _ in range(threads):
            yield from iter(results.get, None)
    finally:
        with taking:  # so that the caller can close `items`
            stopping.set()
    for error in errors:
        raise error
