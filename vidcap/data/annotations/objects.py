"""Lay objects, from JSON or Parquet, out as a table."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from vidcap.data.annotations.columns import CAPTION, VIDEO_NAMES, names_captions, plain
from vidcap.data.annotations.records import Fields, Record, Table
from vidcap.data.annotations.rows import BadAnnotations, Place, ReadOptions, T

_PARTS = {"segments", "events", "clips", "scenes", "shots", "moments", "cues"}


def as_fields(value: Any, unit: str, place: Place) -> Fields:
    if not isinstance(value, dict):
        raise BadAnnotations(f"{unit} {place}: expected an object with a video and a caption, not {value!r:.40}.")
    fields = dict(zip(_plain_keys(tuple(value)), value.values()))  # noqa: B905 (a keyword doubles its cost)
    if len(fields) < len(value):
        raise BadAnnotations(f"{unit} {place}: two of its keys differ only in case or punctuation.")
    return fields


@lru_cache(maxsize=256)
def _plain_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(plain, keys))


def as_table(objects: Iterable[tuple[Place, Any]], unit: str) -> Table:
    """Every object is looked at first, as a key may be missing from all but the last."""
    places, records, names = deque[Place](), deque[Fields](), dict[str, Any]()
    for place, value in objects:
        fields = as_fields(value, unit, place)
        nested = not {list, dict}.isdisjoint(map(type, fields.values()))
        for each in _flattened(fields, unit, place) if nested else (fields,):
            names |= each
            places.append(place)
            records.append(each)
    pairs: Iterator[Record] = zip(drained(places), drained(records), strict=True)
    return Table(list(names), pairs, unit)


def drained(items: deque[T]) -> Iterator[T]:
    """Let go of each item as it is read, so that its row can take its memory."""
    while items:
        yield items.popleft()


def _flattened(fields: Fields, unit: str, place: Place) -> list[Fields]:
    """A record for each caption that is an object, since it may have times or a language of its own."""
    for name, value in fields.items():
        items = value if isinstance(value, list) else [value]
        is_nested = any(isinstance(item, dict) and _has_captions(item) for item in items)
        if not (is_nested and (name in _PARTS or _has_captions([name]))):
            continue
        outer = {key: cell for key, cell in fields.items() if key != name}
        if CAPTION.fullmatch(name) or not _has_captions(outer):
            inner = [as_fields(item, unit, place) if isinstance(item, dict) else {"caption": item} for item in items]
            return [outer | {key: cell for key, cell in each.items() if key not in VIDEO_NAMES} for each in inner]
    return [fields]


def _has_captions(keys: Iterable[str]) -> bool:
    return names_captions(list(keys), ReadOptions())
