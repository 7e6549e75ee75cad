"""Bring the user's corrections into the training clips."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from vidcap.data.examples import Example
from vidcap.data.store import FeatureStore
from vidcap.errors import count, some
from vidcap.text.formats import span_suffix
from vidcap.workspace.feedback import corrections
from vidcap.workspace.workdir import Workdir

log = logging.getLogger(__name__)


def usable_corrections(stores: Sequence[FeatureStore], workdir: Workdir) -> list[Example]:
    """Those whose videos have features."""
    usable, lacking = [], []
    for each in corrections(workdir).values():
        name = each.id + span_suffix(each.start, each.end)
        if all(store.path(each.digest).exists() for store in stores):
            usable.append(Example(name, each.path, each.digest, (each.caption,), "train", each.start, each.end))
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
    videos, ids, result = {digest for digest, _, _ in news}, {example.id for example in examples}, []
    for example in examples:
        if new := news.pop((example.digest, example.start, example.end), None):
            kept = _without(example.captions, model_captions.get(example.id, ()))
            example = replace(example, captions=(*new.captions, *kept))
        result.append(replace(example, split="train") if example.digest in videos else example)
    return result + [replace(new, id=f"{new.id}#{new.digest[:8]}") if new.id in ids else new for new in news.values()]


def _without(captions: Sequence[str], unwanted: Sequence[str]) -> Iterator[str]:
    """Once for each time that it is unwanted: a person may have written the same words as a model."""
    left = Counter(unwanted)
    for caption in captions:
        left[caption] -= 1
        if left[caption] < 0:
            yield caption
