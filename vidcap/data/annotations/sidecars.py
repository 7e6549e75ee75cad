"""Files that belong to one video: clip.txt with a caption a line, and SRT or WebVTT cues."""

import html
import re
from pathlib import Path

from vidcap.data.annotations.rows import BadAnnotations, ReadOptions, Row, Sheet, as_captions, as_name, as_span
from vidcap.data.annotations.source import numbered_lines
from vidcap.data.names import clip_id, has_video_extension, names_video
from vidcap.text.subtitles import JOINER

_TIME = r"(?:\d+:)?\d\d?:\d\d(?:[.,]\d+)?"
_CUE = re.compile(rf"({_TIME})\s*-->\s*({_TIME})(?:\s.*)?")
_MARKUP = re.compile(r"</?(?:[biucv]|font|lang|ruby|rt)(?:[ .][^>]*)?>|<[\d:.]+>|\{\\[^}]*\}", re.IGNORECASE)


def read_sidecar(text: str, path: Path, options: ReadOptions) -> Sheet | None:
    if path.suffix.lower() != ".txt":
        return None
    beside = names_video(path.parent / path.stem)
    if not beside and clip_id(path.stem) not in options.videos:
        return None
    captions = tuple(
        caption for number, line in numbered_lines(text) for caption in as_captions(line, f"line {number}")
    )
    return Sheet(path, "sidecar text", [Row(as_name(path.stem, "its name"), captions)], relative=beside, optional=True)


def read_subtitles(text: str, path: Path, options: ReadOptions) -> Sheet | None:
    webvtt = text.startswith("WEBVTT")
    if not (webvtt or re.match(rf"\s*(\d+\s*\n)?{_TIME}\s*-->", text) or path.suffix.lower() in (".srt", ".vtt")):
        return None
    name = path.stem
    tagged = re.fullmatch(r"(.+)\.([a-z]{2,3})(-\w+)?", name)
    if tagged and not (names_video(path.parent / name) or name in options.videos or has_video_extension(name)):
        name = tagged[1]  # clip.en.srt
        if options.language and options.language.lower() != tagged[2]:
            return Sheet(path, "subtitles in another language", [], optional=True)
    rows = [
        Row(as_name(name, "its name"), as_captions(_plain(" ".join(said), webvtt), where), None, *as_span(*span, where))
        for where, span, said in _cues(text)
    ]
    if not rows and text.strip() and not webvtt:
        raise BadAnnotations("it holds no subtitle cues.")
    return Sheet(path, "WebVTT" if webvtt else "SRT", rows, relative=names_video(path.parent / name), optional=True)


def _cues(text: str) -> list[tuple[str, tuple[str, str], list[str]]]:
    cues: list[tuple[str, tuple[str, str], list[str]]] = []
    lines = [line.strip() for line in text.split("\n")]
    inside = False
    for number, (before, line, after) in enumerate(zip(["", *lines], lines, [*lines[1:], ""], strict=False), 1):
        is_label = _CUE.fullmatch(after) and (line.isdigit() or not before)
        if found := _CUE.fullmatch(line):
            cues.append((f"line {number}", (found[1], found[2]), []))
            inside = True
        elif re.match(r"\d[\d:.,]*\s*-+>", line):
            raise BadAnnotations(f"line {number}: expected times such as 00:00:01,000 --> 00:00:02,500.")
        elif not before and re.match(r"(NOTE|STYLE|REGION)\b", line):
            inside = False
        elif inside and line and not is_label:
            cues[-1][2].append(line)
    return cues


def _plain(text: str, webvtt: bool) -> str:
    text = _MARKUP.sub("", text)
    return html.unescape(text) if webvtt else text.replace(JOINER, "")
