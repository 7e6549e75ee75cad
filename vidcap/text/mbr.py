"""Choose the sentence that agrees most with a model's own samples (minimum Bayes risk)."""

import math
from collections import Counter
from collections.abc import Sequence

_LONGEST_RUN = 4
Words = Sequence[int]


def word_rarity(clips: Sequence[set[int]], vocabulary_size: int) -> tuple[float, ...]:
    """Each word's inverse document frequency, given the words of each clip's captions."""
    spread = Counter(word for words in clips for word in words)
    return tuple(round(math.log(len(clips) / max(1, spread[word])), 3) for word in range(vocabulary_size))


def mbr_choice(favourite: Words, samples: Sequence[Words], rarity: Sequence[float]) -> Words:
    """Whichever of these is most like the samples. A tie goes to `favourite`."""
    scores = agreement(favourite, samples, rarity)
    return max(scores, key=lambda sentence: round(scores[sentence], 9))


def agreement(favourite: Words, samples: Sequence[Words], rarity: Sequence[float]) -> dict[tuple[int, ...], float]:
    """How like each of these is to the samples other than itself, from 0 to 1.

    As in CIDEr, likeness is the cosine between runs of 1 to 4 words, weighted by rarity. A run's rarity is
    estimated from its words', so that a checkpoint need not carry a table of runs.
    """
    counts = Counter(map(tuple, samples))
    scores = dict.fromkeys([tuple(favourite), *counts], 0.0)
    rarest = max(rarity)
    for length in range(1, _LONGEST_RUN + 1):
        vectors = {sentence: _vector(sentence, length, rarity, rarest) for sentence in scores}
        total: Counter[Words] = Counter()
        for sentence, times in counts.items():
            total.update({run: times * value for run, value in vectors[sentence].items()})
        for sentence, vector in vectors.items():
            own = sentence in counts
            scores[sentence] += sum(value * (total[run] - own * value) for run, value in vector.items())
    return {sentence: score / (_LONGEST_RUN * max(1, len(samples))) for sentence, score in scores.items()}


def _vector(sentence: Words, length: int, rarity: Sequence[float], rarest: float) -> dict[Words, float]:
    runs = zip(*(sentence[start:] for start in range(length)), strict=False)
    weights = {run: min(rarest, sum(rarity[word] for word in run) + length - 1) + 1e-3 for run in runs}
    norm = math.hypot(*weights.values())
    return {run: weight / norm for run, weight in weights.items()}
