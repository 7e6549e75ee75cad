"""Score captions against references, as the papers do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from vidcap.errors import VidcapError
from vidcap.text.coco.java import JavaUnavailable, meteor, ptb_tokenize
from vidcap.text.coco.scorers import bleu_counts, overlap_scores
from vidcap.text.tokens import tokenize

METRICS = {
    "bleu1": "BLEU-1",
    "bleu2": "BLEU-2",
    "bleu3": "BLEU-3",
    "bleu4": "BLEU-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
}


@dataclass(frozen=True)
class Scores:
    """All times 100. METEOR is None when it could not run, and `notes` says why."""

    overall: dict[str, float | None]
    per_clip: dict[str, dict[str, float]]
    notes: list[str]
    counts: dict[str, dict[str, list[float]]]  # by clip, what BLEU and METEOR add up over a corpus


def score(predictions: Mapping[str, str], references: Mapping[str, Sequence[str]], java: bool = True) -> Scores:
    """Score each predicted clip. With `java` off, or without Java, use the Python tokenizer and skip METEOR."""
    ids, notes = list(predictions), []
    sentences = [text for clip in ids for text in (predictions[clip], *references[clip])]
    if java:
        try:
            tokenized = ptb_tokenize(sentences)
        except JavaUnavailable as reason:
            notes.append(f"METEOR needs Java, and {reason}. The other scores use the Python tokenizer.")
            java = False
    if not java:
        tokenized = [" ".join(tokenize(text)) for text in sentences]
    rest = iter(tokenized)
    groups = [list(islice(rest, 1 + len(references[clip]))) for clip in ids]
    said, truth = [group[0] for group in groups], [group[1:] for group in groups]
    if not any(any(group) for group in truth):
        raise VidcapError("The references hold no words, so there is nothing to score against.")

    found, counts = overlap_scores(said, truth), {"bleu": list(map(bleu_counts, said, truth))}
    if java:
        try:
            whole, each, counts["meteor"] = meteor(said, truth)
            found["meteor"] = whole, each
        except JavaUnavailable as reason:
            notes.append(f"METEOR is left out: {reason}.")
    if len(ids) == 1:
        notes.append("CIDEr over one clip is always 0: it weighs words by how few clips' references use them.")
    return Scores(
        overall={name: 100 * found[name][0] if name in found else None for name in METRICS},
        per_clip={
            clip: {name: 100 * found[name][1][n] for name in METRICS if name in found} for n, clip in enumerate(ids)
        },
        notes=notes,
        counts={clip: {name: rows[n] for name, rows in counts.items()} for n, clip in enumerate(ids)},
    )
