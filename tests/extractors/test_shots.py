from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidcap.extractors.shots import Moment, lasting, segments


def cut_up(seconds, how):
    return list(segments((Moment(n / 3, n) for n in range(round(3 * seconds))), how))


def starts(seconds, how):
    return [round(segment.start, 3) for segment in cut_up(seconds, how)]


@pytest.mark.parametrize(
    ("seconds", "shots", "expected"),
    [
        (9, [0, 3, 5.083], [0, 3, 5.083]),
        (9, [0, 3, 3.2, 3.4, 3.6], [0, 3, 3.6]),
        (9, [0, 0.2, 8.8], [0]),  # too near either end
        (38, [0], [0, 10, 20, 30]),
        (32, [0, 14.1], [0, 14.1, 24.1]),
    ],
)
def test_short_shots_merge_and_long_ones_split(seconds, shots, expected):
    assert starts(seconds, lasting(shots, seconds)) == expected


def test_fixed_lengths_leave_no_sliver():
    assert starts(20, 8) == [0, 8, 16]
    assert starts(16.6, 8) == [0, 8]
    assert starts(400, 150) == [0, 150, 300]


@given(st.lists(st.integers(1, 1499), max_size=30))
def test_every_frame_is_in_the_one_segment_that_is_on_screen_then(frames):
    cuts = lasting(sorted(frame / 25 for frame in frames), 60)
    found = cut_up(60, cuts)
    assert [moment.frame for segment in found for moment in segment.moments] == list(range(180))
    assert {segment.start for segment in found} >= set(cuts)
    for (start, moments), (end, _) in pairwise([*found, (60, [])]):
        assert start - 1e-3 < moments[0].time and moments[-1].time < end and len(moments) <= 46


def test_segments_come_before_the_stream_ends_and_a_long_one_is_thinned_evenly():
    first = next(segments((Moment(n / 3, n) for n in range(10**9)), 300)).moments
    gaps = [after.time - before.time for before, after in pairwise(first)]
    assert len(first) <= 96 and max(gaps) < 7 and first[-1].time > 290
