"""Errors that a user can act on. A message names the file, the cause and, where there is one, the remedy."""

import difflib
from collections.abc import Iterable, Sequence


class VidcapError(Exception):
    """Something could not be done, for a reason that the message gives."""


class UsageError(VidcapError):
    """An option or a setting is wrong."""


class VideoError(VidcapError):
    """One video cannot be read. The message is the cause alone: the stage that catches it adds the path."""


class DamagedEntry(VidcapError):
    """A cache entry is missing or unreadable, and can be rebuilt."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence offering the choice nearest to a mistyped word, or all choices if none is near."""
    choices = list(choices)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}."


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def brief(error: Exception) -> str:
    """Another library's error, on one short line."""
    return " ".join(str(error).split())[:200] or type(error).__name__


def count(number: int, noun: str) -> str:
    """'1 clip', '3,895 clips'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
