"""How sure a difference between two systems is, by the paired bootstrap (Koehn, 2004).

BLEU and METEOR are no means over clips: they come from counts that are summed over a corpus. So each resample sums
its own clips' counts and works the score out again.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vidcap.text.tables import Interval

_RESAMPLES, _AT_ONCE = 10_000, 250
# METEOR 1.5 for English (Denkowski and Lavie, 2014), with the weights of exact, stem, synonym and paraphrase matches.
_ALPHA, _BETA, _GAMMA, _DELTA, _MATCHERS = 0.85, 0.2, 0.6, 0.75, (1.0, 0.6, 0.8, 0.6)


class Scored(NamedTuple):
    """One run's part of `Scores`."""

    per_clip: Mapping[str, Mapping[str, float]]
    counts: Mapping[str, Mapping[str, Sequence[float]]]


def paired_interval(metric: str, ours: Sequence[Scored], theirs: Sequence[Scored]) -> Interval:
    """The difference between two systems' scores, each a mean over its runs, and its 95% percentile interval.

    The runs of each system must together cover the same clips.
    """
    clips = sorted({clip for run in ours for clip in run.per_clip})
    systems = [[_statistics(metric, run, clips) for run in runs] for runs in (ours, theirs)]

    def difference(times: np.ndarray) -> np.ndarray:
        """(resamples, clips): how often each is drawn. A small fold may go undrawn, and then counts for nothing."""
        first, second = (np.nanmean([_score(metric, times @ rows) for rows in runs], 0) for runs in systems)
        return first - second

    rng, size, found = np.random.default_rng(0), len(clips), []
    for _ in range(_RESAMPLES // _AT_ONCE):
        draws = rng.integers(size, size=(_AT_ONCE, size))
        found.append(difference(np.array([np.bincount(row, minlength=size) for row in draws], float)))
    low, high = np.percentile(found, [2.5, 97.5])
    return Interval(float(difference(np.ones((1, size)))[0]), float(low), float(high))


def _statistics(metric: str, run: Scored, clips: list[str]) -> np.ndarray:
    """A row for each clip: 1 and then the numbers that add up over a corpus, or zeros if this run lacks the clip."""
    counted = metric.rstrip("1234")
    rows = {clip: [1, *run.counts[clip].get(counted, [scores[metric]])] for clip, scores in run.per_clip.items()}
    absent = [0] * len(next(iter(rows.values())))
    table = np.array([rows.get(clip, absent) for clip in clips], float)
    if metric == "meteor":  # a sentence that matches whole, in one chunk, adds no chunk
        lengths, chunks, matched = table[:, 1:3], table[:, -3], table[:, -2:]
        chunks[(matched == lengths).all(1) & (chunks == 1)] = 0
    return table


def _score(metric: str, sums: np.ndarray) -> np.ndarray:
    """From summed rows of `_statistics`, (resamples, width)."""
    clips, totals = sums[:, 0], sums[:, 1:]
    with np.errstate(all="ignore"):
        if metric.startswith("bleu"):
            scores = 100 * _bleu(totals, int(metric[-1]))
        else:
            scores = 100 * _meteor(totals) if metric == "meteor" else totals[:, 0] / clips
    return np.where(clips > 0, np.nan_to_num(scores), np.nan)


def _bleu(totals: np.ndarray, order: int) -> np.ndarray:
    """The columns are those of `bleu_counts`, and the small numbers are pycocoevalcap's."""
    precisions = (totals[:, 6 : 6 + order] + 1e-15) / (totals[:, 2 : 2 + order] + 1e-9)
    return precisions.prod(1) ** (1 / order) * np.exp(np.minimum(0, 1 - totals[:, 1] / totals[:, 0]))


def _meteor(totals: np.ndarray) -> np.ndarray:
    """Columns come in pairs, for the prediction and the reference: words, function words, then each matcher's content
    and function words. Last come the chunks, and the pair of all matched words.
    """
    words, function_words = totals[:, :2], totals[:, 2:4]
    matches = np.einsum("rmkp,m,k->rp", totals[:, 4:-3].reshape(-1, 4, 2, 2), _MATCHERS, [_DELTA, 1 - _DELTA])
    precision, recall = (matches / (_DELTA * (words - function_words) + (1 - _DELTA) * function_words)).T
    fragmentation = totals[:, -3] / totals[:, -2:].mean(1)
    return precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall) * (1 - _GAMMA * fragmentation**_BETA)
