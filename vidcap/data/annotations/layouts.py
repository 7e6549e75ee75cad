"""Public data sets whose tables mean more than their headings say."""

import re
from collections import Counter
from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from vidcap.data.annotations.rows import BadAnnotations, as_name, unpacked
from vidcap.data.annotations.times import Span, as_spans

COCO_RESULTS = "COCO results"
_ASKS_FOR_DESCRIPTION = re.compile(
    r"descri|caption|summar|overview|detail|narrat|walk me|描述|(happen\w*|going on)( here| in\b|\?)"
    r"|(see|shown|depicted|what is|what's) in th\w+ (video|clip)|(video|clip) (about|show|depict)\?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    name: str
    signature: str  # the plain names that its columns, or the objects in them, all have
    captions: str | None = None  # their column, unless another is headed as captions
    texts: Callable[[Any], Any] = unpacked  # the captions in a cell of that column
    video: Callable[[dict[str, Any]], Any] | None = None
    spans: Callable[[dict[str, Any]], list[Span]] | None = None
    cut: bool = False  # its times refer to a source video, from which the clips are cut already
    labelled_by: str | None = None
    note: str | None = None
    refusal: str | None = None


def _msvd_name(fields: dict[str, Any]) -> str:
    return "_".join(as_name(fields.get(name)) for name in ("videoid", "start", "end"))


def _between_semicolons(cell: Any) -> Any:
    """One that is followed by a space, within a sentence, is the writer's own."""
    return re.split(r"(?<=\.) ?;|;(?! )", cell) if isinstance(cell, str) else cell


def _commonest_moment(fields: dict[str, Any]) -> list[Span]:
    """Several people each chose a first and a last chunk of 5 seconds."""
    for (first, last), _ in Counter(as_spans(fields.get("times"))).most_common(1):
        if first is not None and last is not None:
            return [(5 * first, 5 * last + 5)]
    raise BadAnnotations("it has no times.")


def _objects(cell: Any) -> list[dict[str, Any]]:
    cell = unpacked(cell)
    if not (isinstance(cell, list) and all(isinstance(item, dict) for item in cell)):
        raise BadAnnotations(f"expected a list of objects, not {cell!r:.40}.")
    return cell


def _whole_clip(cell: Any) -> list[Any]:
    return [item.get("content") for item in _objects(cell) if str(item.get("idx")) == "-1"]


def _description(cell: Any) -> Any:
    """The first answer that describes the video. An answer to a particular question is no caption."""
    turns = [(str(turn.get("from") or turn.get("role")).lower(), _said(turn)) for turn in _objects(cell)]
    exchanges = [(asked, said) for (_, asked), (role, said) in pairwise(turns) if role in ("gpt", "assistant")]
    for number, (asked, said) in enumerate(exchanges):
        is_quiz, is_question = re.search(r"(?m)^\(?A[.)] ", asked), re.search("[?\uff1f]", asked)
        if not is_quiz and (_ASKS_FOR_DESCRIPTION.search(asked) or not (number or is_question)):
            return said
    return None


def _said(turn: dict[str, Any]) -> str:
    content = turn.get("value") or turn.get("content") or turn.get("text") or ""
    if isinstance(content, list):
        return " ".join(str(part.get("text") or "") for part in _objects(content))
    return str(content)


CLIP_SET = "vidcap's clips"
_WEBVID = Layout("WebVid", "videoid name pagedir", captions="name")
_SHAREGPT = Layout(
    "ShareGPT4Video",
    "captions idx content",
    captions="captions",
    texts=_whole_clip,
    cut=True,
    note="only the captions of whole clips are read, not those of key frames",
)
_CHAT = Layout(
    "LLaVA-style conversations",
    "conversations",
    captions="conversations",
    texts=_description,
    note="only the first answer to a request for a description is read from each conversation",
)

# The first that fits is taken.
LAYOUTS = (
    Layout("MSVD corpus", "videoid start end description language", video=_msvd_name, cut=True),
    Layout("MSR-VTT", "starttime endtime url category", cut=True),
    Layout(CLIP_SET, "filename mediapath caption source start end", cut=True),
    Layout("VATEX", "encap"),
    Layout("VATEX", "chcap"),
    Layout("ActivityNet Captions", "timestamps sentences duration"),
    Layout("TACoS", "timestamps sentences fps numframes", refusal="its timestamps count frames. Give them in seconds"),
    Layout("Charades", "id script descriptions", captions="descriptions", texts=_between_semicolons),
    Layout("DiDeMo", "video description times numsegments", spans=_commonest_moment),
    Layout("Panda-70M", "videoid timestamp caption matchingscore", labelled_by="Panda-70M's captioning models"),
    _WEBVID,
    replace(_WEBVID, signature="videoid name contenturl"),
    replace(_SHAREGPT, signature="captions idx content zipfolder", labelled_by="ShareGPT4Video's captioning models"),
    _SHAREGPT,
    _CHAT,
    replace(_CHAT, signature="messages", captions="messages"),
    Layout("yt-dlp", "id extractor webpageurl", refusal="it holds the details of a download, not captions"),
)


def find_layout(names: Set[str]) -> Layout | None:
    return next((layout for layout in LAYOUTS if names >= set(layout.signature.split())), None)
