"""Pair each prediction in a file with its references."""

from collections import defaultdict
from pathlib import Path

from vidcap.data.annotations.manifest import Annotation
from vidcap.errors import VidcapError, some


def pair(
    said: list[Annotation], truth: list[Annotation], path: Path, is_coco: bool
) -> list[tuple[Annotation, Annotation]]:
    """By id or by COCO's image id, but one scheme for the whole file, since 7 may be both 7.mp4 and image 7."""
    by_id = {name: clip for clip in truth for name in (clip.alias, clip.id) if name}
    by_key = {clip.key: clip for clip in truth if clip.key}
    tables = (by_key, by_id) if is_coco and all(clip.video in by_key for clip in said) else (by_id, by_key)
    table = max(tables, key=lambda table: sum(clip.id in table for clip in said))
    if table is by_id or not table:
        table = _respelt([clip.id for clip in said if clip.id not in by_id], truth, path) | by_id
    if unknown := [clip.id for clip in said if clip.id not in table]:
        raise VidcapError(
            f"{path}: no references for {some(unknown)}. The references name {some([c.id for c in truth], 3)}."
        )
    if len({table[clip.id].id for clip in said}) < len(said):
        raise VidcapError(f"{path}: it names one clip in two ways. Keep one prediction for each.")
    return [(clip, table[clip.id]) for clip in said]


def _respelt(names: list[str], truth: list[Annotation], path: Path) -> dict[str, Annotation]:
    """As in training, two names fit if one is an ending of the other, in any letter case."""
    whole, ending = defaultdict(list), defaultdict(list)
    for clip in truth if names else ():
        own, *shorter = _endings(clip.id)
        whole[own].append(clip)
        for each in shorter:
            ending[each].append(clip)
    found = {}
    for name in names:
        own, *shorter = _endings(name)
        clips = whole[own] or ending[own] or next(filter(None, map(whole.get, shorter)), [])
        if len(clips) > 1:
            raise VidcapError(f"{path}: {name} could be any of {some([c.id for c in clips])}. Add its folder.")
        if clips:
            found[name] = clips[0]
    return found


def _endings(name: str) -> list[str]:
    parts = name.casefold().split("/")
    return ["/".join(parts[at:]) for at in range(len(parts))]
