"""Find the extracted clip that each annotation means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from vidcap.data.annotations.manifest import Annotation
from vidcap.data.examples import Example
from vidcap.data.names import clip_id


@dataclass(frozen=True)
class Matches:
    found: list[tuple[Annotation, Example]]
    missing: list[Annotation]
    ambiguous: list[Annotation]  # several different videos fit


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS may store accents decomposed


class ClipIndex:
    """A name fits a clip if it is the clip's path or id, or else an ending of its path in any letter case.

    So `a` may mean garden/a.mp4, but `kitchen/a` never does.
    """

    def __init__(self, clips: Sequence[Example]) -> None:
        self._exact: dict[str, list[Example]] = defaultdict(list)
        self._endings: dict[str, list[Example]] = defaultdict(list)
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
        # If a.mp4 is absent, its captions must not go to a garden/a.mp4 that the file names as such.
        taken = {clip for a, clips in zip(annotations, exact, strict=True) if a.captions for clip in clips}
        matches = Matches([], [], [])
        for annotation, clips in zip(annotations, exact, strict=True):
            depth = annotation.video.count("/")
            clips = clips or [
                clip
                for clip in self._loosely(annotation)
                if not (annotation.captions and clip in taken and clip.id.count("/") > depth)
            ]
            if len({clip.digest for clip in clips}) == 1:
                matches.found.append((annotation, clips[0]))
            else:
                (matches.ambiguous if clips else matches.missing).append(annotation)
        return matches

    def _exactly(self, annotation: Annotation) -> list[Example]:
        path = os.path.normpath(_composed(f"{annotation.folder}/{annotation.video}"))
        return self._first(self._exact, [path, annotation.video, annotation.alias])

    def _loosely(self, annotation: Annotation) -> list[Example]:
        name = "/".join(part for part in annotation.video.casefold().split("/") if part not in ("", ".", ".."))
        # Less its extension too: clips are often converted after they were captioned.
        return self._first(self._endings, [name, clip_id(name), annotation.alias])

    @staticmethod
    def _first(table: dict[str, list[Example]], keys: list[str | None]) -> list[Example]:
        return next((table[key] for key in keys if key in table), [])
