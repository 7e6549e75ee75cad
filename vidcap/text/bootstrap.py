"""How sure a difference between two systems is."""

from collections.abc import Sequence

import numpy as np

from vidcap.text.tables import Interval

_RESAMPLES = 10_000


def paired_interval(differences: Sequence[float]) -> Interval:
    """The mean of per-clip differences, and its 95% percentile interval from resampling the clips."""
    values, rng = np.asarray(differences), np.random.default_rng(0)
    means = [values[rng.integers(len(values), size=len(values))].mean() for _ in range(_RESAMPLES)]
    low, high = np.percentile(means, [2.5, 97.5])
    return Interval(float(values.mean()), float(low), float(high))
