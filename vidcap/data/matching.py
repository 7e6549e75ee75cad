"""Find the extracted clip that each annotation means."""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from vidcap.data.annotations.manifest import Annotation
from vidcap.data.examples import Example
from vidcap.data.names import clip_id, has_video_extension

_URL = re.compile(r"https?://[^/]*/([^?#]*)")


@dataclass(frozen=True)
class Matches:
    found: list[tuple[Annotation, Example]] = field(default_factory=list)
    missing: list[Annotation] = field(default_factory=list)
    ambiguous: list[Annotation] = field(default_factory=list)  # several videos fit, or several URLs fit one video
    elsewhere: list[Annotation] = field(default_factory=list)  # it means a video that is not among the clips


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS may store accents decomposed


def _path(annotation: Annotation) -> str:
    return os.path.normpath(_composed(f"{annotation.folder}/{annotation.video}"))


def _videos_in(folder: str) -> dict[str, Path]:
    """By name in lower case, with and without the extension."""
    with suppress(OSError, ValueError):
        videos = {_composed(path.name).casefold(): path for path in Path(folder).iterdir()}
        return {
            key: path for name, path in videos.items() if has_video_extension(name) for key in (name, clip_id(name))
        }
    return {}


def _is_claimed(clip: Example, name: str, claims: dict[Example, str]) -> bool:
    """If a.mp4 is absent, its captions must not go to a garden/a.mp4 or an a.mov that the file names as such."""
    if clip not in claims:
        return False
    extensions = {each.rpartition(".")[2].lower() for each in (name, claims[clip]) if has_video_extension(each)}
    return clip.id.count("/") > name.count("/") or len(extensions) > 1


class ClipIndex:
    """A name fits a clip if it is the clip's path or id, or else an ending of its path in any letter case.

    So `a` may mean garden/a.mp4, but `kitchen/a` never does, nor does `a` if there is an a.mp4 beside the captions.
    A URL fits the clip that is named as a download of it would be.
    """

    def __init__(self, clips: Sequence[Example]) -> None:
        self._exact: dict[str, list[Example]] = defaultdict(list)
        self._endings: dict[str, list[Example]] = defaultdict(list)
        self._videos_in = cache(_videos_in)
        for clip in clips:
            path, name = _composed(clip.path), _composed(clip.id)
            for key in {path, clip_id(path), name, name + path[len(clip_id(path)) :]}:
                self._exact[key].append(clip)
            parts = path.casefold().split("/")
            endings = {"/".join(parts[at:]) for at in range(1, len(parts))} | {name.casefold()}
            for key in endings | set(map(clip_id, endings)):
                self._endings[key].append(clip)

    def match(self, annotations: Sequence[Annotation]) -> Matches:
        exact = [self._exactly(annotation) for annotation in annotations]
        claims = {clip: a.video for a, clips in zip(annotations, exact, strict=True) if a.captions for clip in clips}
        fitting = [
            clips or [clip for clip in self._loosely(a) if not (a.captions and _is_claimed(clip, a.video, claims))]
            for a, clips in zip(annotations, exact, strict=True)
        ]
        urls = defaultdict(set)
        for annotation, clips in zip(annotations, fitting, strict=True):
            if annotation.captions and clips and (url := _URL.match(annotation.video)):
                urls[clips[0]].add(url[1])
        matches = Matches()
        for annotation, clips in zip(annotations, fitting, strict=True):
            if not clips:
                matches.missing.append(annotation)
            elif len({clip.digest for clip in clips}) > 1 or len(urls.get(clips[0], ())) > 1:
                matches.ambiguous.append(annotation)
            elif self._means_another(annotation, clips[0]):
                matches.elsewhere.append(annotation)
            else:
                matches.found.append((annotation, clips[0]))
        return matches

    def _means_another(self, annotation: Annotation, clip: Example) -> bool:
        """Whether the name leads from its file to a video that is neither the clip, nor its original, nor a copy."""
        folder, name = os.path.split(_path(annotation))
        named = self._videos_in(folder).get(name.casefold())
        if not named or not has_video_extension(clip.path) or _composed(str(Path(clip.path).parent)) == folder:
            return False
        with suppress(OSError):
            return not filecmp.cmp(named, clip.path, shallow=False)
        return True

    def _exactly(self, annotation: Annotation) -> list[Example]:
        return self._first(self._exact, [_path(annotation), annotation.video, annotation.alias])

    def _loosely(self, annotation: Annotation) -> list[Example]:
        if url := _URL.match(annotation.video):
            parts = _composed(unquote(url[1])).casefold().split("/")
            endings = ["/".join(parts[at:]) for at in range(len(parts))]
            return self._first(self._endings, [key for ending in endings for key in (ending, clip_id(ending))])
        name = "/".join(part for part in annotation.video.casefold().split("/") if part not in ("", ".", ".."))
        # Less its extension too: clips are often converted after they were captioned.
        return self._first(self._endings, [name, clip_id(name), annotation.alias])

    @staticmethod
    def _first(table: dict[str, list[Example]], keys: list[str | None]) -> list[Example]:
        return next((table[key] for key in keys if key in table), [])
