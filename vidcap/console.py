"""Progress bars and messages, on stderr."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

log = logging.getLogger(__name__)
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_LOG_EVERY = 20  # seconds between progress lines when stderr is not a terminal


def printable(text: str) -> str:
    """Keep file names and captions from steering the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _console.print(printable(record.getMessage()), style="yellow" if record.levelno > logging.INFO else None)


def show_messages() -> None:
    """Print vidcap's log above any progress bar. The command line calls this; a library user need not."""
    logger = logging.getLogger("vidcap")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)


@contextmanager
def progress(title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount done. Shows the rate and the time left."""
    started = logged = time.monotonic()
    done = 0
    shown = _console.is_terminal and os.environ.get("RANK", "0") == "0"  # torchrun's ranks share a terminal
    columns = TextColumn(title, markup=False), BarColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=_console, transient=True, redirect_stdout=False, disable=not shown)
    task = bar.add_task(f"0/{total} {unit}", total=total)

    def advance(amount: int) -> None:
        nonlocal done, logged
        if not (done := done + amount):
            return
        now = time.monotonic()
        rate = done / max(now - started, 1e-6)
        pace = f"{rate:.1f} {unit}/s" if rate >= 1 else f"{1 / rate:.1f} s each"
        state = f"{done}/{total} {unit}, {pace}, {timedelta(seconds=round(max(0, total - done) / rate))} left"
        bar.update(task, completed=done, description=state)
        if bar.disable and now - logged > _LOG_EVERY:
            log.info("%s: %s", title, state)
            logged = now

    if bar.disable:  # stopping even a disabled bar prints an empty line
        yield advance
    else:
        with bar:
            yield advance
