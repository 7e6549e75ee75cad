"""JSON layouts: MSR-VTT, COCO, ActivityNet Captions, YouCook2, and plain lists or maps of captions."""

import re
from pathlib import Path
from typing import Any

from vidcap.data.annotations.columns import is_header
from vidcap.data.annotations.records import Record, as_record, read_records
from vidcap.data.annotations.rows import (
    BadAnnotations,
    ReadOptions,
    Row,
    Sheet,
    as_captions,
    as_name,
    as_span,
    as_split,
)
from vidcap.data.annotations.source import json_values


def read_json(text: str, path: Path, options: ReadOptions) -> Sheet | None:
    if not re.match(r'\s*(\{|\[\s*[][{"])', text) and path.suffix.lower() not in (".json", ".jsonl", ".ndjson"):
        return None
    values = json_values(text)
    if len(values) != 1:
        return read_records([as_record(value, f"line {line}") for line, value in values], path, "JSON Lines", options)
    document = values[0][1]
    if isinstance(document, list):
        return read_records(_items(document, "item"), path, "JSON list", options)
    if not isinstance(document, dict):
        raise BadAnnotations("its JSON is neither a list nor an object.")
    return _read_object(document, path, options)


def _read_object(document: dict[str, Any], path: Path, options: ReadOptions) -> Sheet:
    top = {key.strip().lower(): value for key, value in document.items()}
    lists = {key for key, value in top.items() if isinstance(value, list) and all(isinstance(v, dict) for v in value)}
    if "annotations" in lists and (lists & {"images", "videos"} or _have(top["annotations"], "imageid")):
        return Sheet(path, "COCO", _coco(top.get("images") or top.get("videos") or [], top["annotations"]))
    if ("sentences" in lists and "videos" in lists) or (
        "videos" in lists
        and _have(top["videos"], "videoid", "starttime", "url")
        and not _have(top["videos"], "caption")
    ):
        return Sheet(path, "MSR-VTT", _msrvtt(top["videos"], top.get("sentences") or []))
    if isinstance(top.get("database"), dict):
        return Sheet(
            path, "YouCook2", [row for name, video in top["database"].items() for row in _youcook(name, video)]
        )
    if document and all(
        isinstance(video, dict) and "timestamps" in map(str.lower, video) for video in document.values()
    ):
        return Sheet(path, "ActivityNet Captions", [row for item in document.items() for row in _activitynet(*item)])
    if _is_record(document, options):
        return read_records([as_record(document, "line 1")], path, "JSON Lines", options)
    tables = [key for key in top if key in lists and top[key] and is_header(list(top[key][0]), options)]
    if tables and (len(tables) == 1 or set(tables) <= {"train", "val", "validation", "test"}):
        split = len(tables) > 1
        records = [
            (at, {"split": key} | fields if split else fields) for key in tables for at, fields in _items(top[key], key)
        ]
        return read_records(records, path, "JSON list", options)
    if _by_column(document) and is_header(list(document), options):
        raise BadAnnotations(
            "its JSON is laid out by column. Write it as a list of records (pandas: orient='records')."
        )
    if document and all(isinstance(video, dict) for video in document.values()):
        records = [as_record(video, f"'{name}'") for name, video in document.items()]
        named = [(at, {"video": name} | fields) for name, (at, fields) in zip(document, records, strict=True)]
        return read_records(named, path, "JSON map", options)
    return Sheet(
        path, "JSON map", [Row(as_name(name, "a key"), as_captions(v, f"'{name}'")) for name, v in document.items()]
    )


def _is_record(document: dict[str, Any], options: ReadOptions) -> bool:
    """JSON Lines with one line, as against a map from clips to captions."""
    return is_header(list(document), options) and not _by_column(document)


def _by_column(document: dict[str, Any]) -> bool:
    return all(isinstance(value, list | dict) for value in document.values())


def _have(items: list[dict[str, Any]], *names: str) -> bool:
    return bool(items) and set(names) <= set(as_record(items[0], "item 1")[1])


def _items(values: Any, label: str) -> list[Record]:
    if not isinstance(values, list):
        raise BadAnnotations(f"{label}: expected a list, not {values!r:.40}.")
    return [as_record(value, f"{label} {number}") for number, value in enumerate(values, 1)]


def _field(record: Record, *names: str) -> Any:
    where, fields = record
    for name in names:
        if name in fields:
            return fields[name]
    raise BadAnnotations(f"{where}: it has no '{names[0]}'.")


def _msrvtt(videos: Any, sentences: Any) -> list[Row]:
    """`start time` and `end time` refer to the YouTube source. The clips are cut already."""
    rows = [
        Row(
            as_name(_field((where, video), "videoid"), where),
            split=as_split(video.get("split"), where),
            category=str(video["category"]) if "category" in video else None,
            source=str(video["url"]) if video.get("url") else None,
        )
        for where, video in _items(videos, "video")
    ]
    return rows + [
        Row(as_name(_field(item, "videoid"), item[0]), as_captions(_field(item, "caption"), item[0]))
        for item in _items(sentences, "sentence")
    ]


def _coco(images: Any, annotations: Any) -> list[Row]:
    names, rows = {}, []
    for where, image in _items(images, "image"):
        key = as_name(_field((where, image), "id"), where)
        if key in names:
            raise BadAnnotations(f"{where}: the id {key} is used twice.")
        names[key] = as_name(image.get("filename", key), where)
        rows.append(Row(names[key], split=as_split(image.get("split"), where), key=key))
    for item in _items(annotations, "annotation"):
        key = as_name(_field(item, "imageid", "videoid"), item[0])
        if names and key not in names:
            raise BadAnnotations(f"{item[0]}: its image_id {key} is not among the images.")
        rows.append(Row(names.get(key, key), as_captions(_field(item, "caption"), item[0])))
    return rows


def _segment(name: str, span: Any, sentence: Any, split: str | None, where: str) -> Row:
    if not isinstance(span, list) or len(span) != 2:
        raise BadAnnotations(f"{where}: a segment must be [start, end], not {span!r:.40}.")
    return Row(as_name(name, where), as_captions(sentence, where), split, *as_span(span[0], span[1], where))


def _activitynet(name: str, video: Any) -> list[Row]:
    record = as_record(video, f"'{name}'")
    spans, sentences = _field(record, "timestamps"), _field(record, "sentences")
    if not (isinstance(spans, list) and isinstance(sentences, list) and len(spans) == len(sentences)):
        raise BadAnnotations(f"'{name}': timestamps and sentences must be lists of one length.")
    return [_segment(name, span, sentence, None, record[0]) for span, sentence in zip(spans, sentences, strict=True)]


def _youcook(name: str, video: Any) -> list[Row]:
    where, fields = as_record(video, f"'{name}'")
    split = as_split(fields.get("subset"), where)
    return [
        _segment(name, _field(item, "segment"), item[1].get("sentence"), split, item[0])
        for item in _items(fields.get("annotations", []), f"{where}, annotation")
    ]
