from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidcap.extractors.shots import Moment, segments


def starts(seconds, changes=(), every=None):
    moments = [Moment(n / 3, dict(changes).get(n, 0), n) for n in range(round(3 * seconds))]
    return [round(segment[0].time, 2) for segment in segments(moments, every)]


@pytest.mark.parametrize(
    ("seconds", "changes", "expected"),
    [
        (9, {9: 0.5, 18: 0.5}, [0, 3, 6]),
        (9, {9: 0.5, 10: 0.7, 11: 0.4}, [0, 3.33]),  # a flash: the plainest cut stands for all
        (9, {1: 0.9, 26: 0.9}, [0]),  # too near either end
        (9, {9: 0.05}, [0]),
        (38, {}, [0, 10, 20, 30]),
        (26, {42: 0.5}, [0, 14]),
    ],
)
def test_short_shots_merge_and_long_ones_split(seconds, changes, expected):
    assert starts(seconds, changes) == expected


def test_fixed_lengths_leave_no_sliver():
    assert starts(20, every=8) == [0, 8, 16]
    assert starts(16.6, every=8) == [0, 8]
    assert starts(400, every=150) == [0, 150, 300]


@given(st.lists(st.sampled_from([0, 0, 0, 0, 0.35, 0.5, 0.8]), min_size=1, max_size=200))
def test_every_frame_is_in_one_segment_of_a_sensible_length(changes):
    found = list(segments((Moment(n / 3, change, n) for n, change in enumerate(changes)), None))
    assert [moment.frame for segment in found for moment in segment] == list(range(len(changes)))
    assert all(3 <= len(segment) <= 48 for segment in found) or len(changes) < 3


def test_segments_come_before_the_stream_ends_and_a_long_one_is_thinned_evenly():
    endless = (Moment(n / 3, 0, n) for n in range(10**9))
    first = next(segments(endless, 300))
    gaps = [after.time - before.time for before, after in pairwise(first)]
    assert len(first) <= 96 and max(gaps) < 7 and first[-1].time > 290
