"""Parse JSON and JSON Lines, refusing what Python's parser would lose or choke on."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from vidcap.configs import limits
from vidcap.data.annotations.rows import BadAnnotations

_VISIBLE = re.compile(r"\S")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line number: one for JSON, many for JSON Lines."""
    _check_nesting(text)
    decode, start, end, line = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode, 0, 0, 1
    while found := _VISIBLE.search(text, end):
        line += text.count("\n", start, start := found.start())
        try:
            value, end = decode(text, start)
        except ValueError as error:
            raise BadAnnotations(f"not valid JSON: {error}.") from error
        yield line, value


def _check_nesting(text: str) -> None:
    marks = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    brackets = np.frombuffer(re.sub(rb'"[^"]*"?', b"", marks.replace(b'""', b"")), np.uint8)
    steps = np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1))
    depth = steps.cumsum(dtype=np.int32).max(initial=0)
    if depth > min(limits.NESTING.value, 500):  # beyond that, Python's parser runs out of stack
        raise BadAnnotations(f"its JSON is nested {depth} deep, over {limits.NESTING}.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise BadAnnotations(f"the key '{key}' comes twice in one JSON object. Put its values in a list.")
    return found
