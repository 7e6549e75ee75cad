"""Bring the user's corrections into the training clips."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from vidcap.data.examples import Example
from vidcap.data.store import FeatureStore
from vidcap.errors import count, some
from vidcap.text.cues import Span
from vidcap.text.formats import span_suffix
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.feedback import corrections, versions

log = logging.getLogger(__name__)


def usable_corrections(stores: Sequence[FeatureStore], workdir: Workdir) -> list[Example]:
    """Those whose videos have features. An upload that was removed takes its corrections with it."""
    usable, lacking, standing = [], [], corrections(workdir)
    extracted = {clip.digest: str(clip.path) for clip in Catalogue(workdir).extracted()} if standing else {}
    for (first, start, end), each in standing.items():
        # Of a video that was re-tagged or re-muxed, the latest version that `train` has.
        digests = sorted(versions(first, workdir), key=lambda digest: digest in extracted)[::-1]
        removed = Path(each.path).parent.name == each.digest and not (workdir.uploads / each.digest).exists()
        if removed and digests[0] not in extracted:
            continue
        if digest := next((d for d in digests if all(store.path(d).exists() for store in stores)), None):
            name, path = each.id + span_suffix(start, end), extracted.get(digest, each.path)
            usable.append(Example(name, path, digest, (each.caption,), "train", start, end))
        else:
            lacking.append(each.path)
    if lacking:
        log.warning("Left out %s: run `extract` on %s.", count(len(lacking), "correction"), some(sorted(set(lacking))))
    return usable


def with_corrections(
    examples: list[Example], corrected: Sequence[Example], fixed: set[str], model_captions: Mapping[str, Sequence[str]]
) -> list[Example]:
    """A correction joins a clip's captions by people, and replaces those by models. Its video becomes training data.

    That is, unless the video is held out and its split is `fixed` (by digest): a benchmark's test set stays as it is.
    """
    barred = fixed & {example.digest for example in examples if example.split != "train"}
    if left := [example.id for example in corrected if example.digest in barred]:
        log.warning("Left out %s of validation or test clips: %s.", count(len(left), "correction"), some(left))
    news = {(e.digest, e.start, e.end): e for e in corrected if e.digest not in barred}
    if not news:
        return examples
    log.info("Using %s.", count(len(news), "correction"))
    videos, ids, result = defaultdict[str, list[Span]](list), {example.id for example in examples}, []
    for digest, start, end in news:
        videos[digest] += [] if start is None or end is None else [(start, end)]
    for example in examples:
        by_models = model_captions.get(example.id, ())
        if new := news.pop((example.digest, example.start, example.end), None):
            kept = _without(example.captions, (*by_models, *new.captions))  # a sidecar may hold the correction too
            example = replace(example, captions=(*new.captions, *kept))
        elif _mostly_covered(example, videos.get(example.digest, [])):
            example = replace(example, captions=tuple(_without(example.captions, by_models)))
            if not example.captions:
                continue
        result.append(replace(example, split="train") if example.digest in videos else example)
    return result + [replace(new, id=f"{new.id}#{new.digest[:8]}") if new.id in ids else new for new in news.values()]


def _mostly_covered(example: Example, spans: Sequence[Span]) -> bool:
    if example.start is None or example.end is None:
        return False
    covered = sum(max(0, min(end, example.end) - max(start, example.start)) for start, end in spans)
    return covered > (example.end - example.start) / 2


def _without(captions: Sequence[str], unwanted: Sequence[str]) -> Iterator[str]:
    """Once for each time that it is unwanted: a person may have written the same words as a model."""
    left = Counter(unwanted)
    for caption in captions:
        left[caption] -= 1
        if left[caption] < 0:
            yield caption
