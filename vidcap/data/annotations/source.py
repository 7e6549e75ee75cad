"""Open a captions file as text, within the limits."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from vidcap.configs import limits
from vidcap.data.annotations.rows import BadAnnotations

_USUAL_ENCODINGS = ["utf-8", "windows-1252"]  # tried in this order, after a byte-order mark
_EMPTY = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # UnicodeDammit takes no text for failure


def check_size(size: int) -> None:
    if size > limits.ANNOTATION_MEGABYTES.value * 1e6:
        raise BadAnnotations(f"its {size / 1e6:.4g} MB are over {limits.ANNOTATION_MEGABYTES}.")


def signature(path: Path) -> bytes:
    """The first bytes, which tell a binary format."""
    if path.exists() and not path.is_file():  # what is read from a pipe here would be missing later
        raise BadAnnotations("it is not an ordinary file. Save the captions in one.")
    with path.open("rb") as file:
        return file.read(4)


def read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """The text with plain line ends, and a note if its encoding had to be assumed."""
    check_size(path.stat().st_size)
    content = path.read_bytes()
    if content in _EMPTY:
        return "", []
    try:
        given: Any = content.decode(encoding) if encoding else content  # text is passed through as it is
        read = UnicodeDammit(given, user_encodings=_USUAL_ENCODINGS)
    except (LookupError, UnicodeError) as error:
        raise BadAnnotations(f"cannot be read as {encoding}: {error}.") from error
    if read.unicode_markup is None:  # any bytes decode somehow, but UnicodeDammit swallows this error too
        raise MemoryError
    text, assumed, notes = read.unicode_markup, read.original_encoding or "utf-8", []
    if read.contains_replacement_characters or not assumed.startswith("utf"):
        sample = next((line.strip() for line in lines_of(text) if not line.isascii()), "")
        notes.append(f"not UTF-8, so read as {assumed}. If {sample[:200]!r} looks wrong, pass `--encoding`")
    if "\0" in text:
        raise BadAnnotations("it holds NUL bytes, so it is not plain text. Save it as UTF-8, or pass `--encoding`.")
    # Python's csv module on Windows often ends a line with \r\r\n.
    return text.lstrip("\ufeff").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n"), notes


def lines_of(text: str) -> Iterator[str]:
    """With their ends, and never all in memory. Not `splitlines`, which also breaks at characters inside captions."""
    at = 0
    while at < len(text):
        end = text.find("\n", at + 100_000) + 1 or len(text)
        yield from io.StringIO(text[at:end])
        at = end


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank."""
    return (pair for pair in enumerate(map(str.strip, lines_of(text)), 1) if pair[1])
