import math
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from vidcap.configs.recipe import Sampling
from vidcap.media.sampling import deal, instants, on_screen

seconds = st.fractions(0, 60, max_denominator=1001)


@given(seconds.filter(bool), st.sampled_from([0.5, 1, 3, 29.97]), st.none() | st.integers(1, 50))
def test_instants_are_distinct_ticks_within_the_clip(duration, fps, cap):
    times, every = instants(duration, Sampling(fps, cap)), instants(duration, Sampling(fps))
    step = 1 / Fraction(str(fps))
    assert every == [k * step for k in range(len(every))]
    assert every[-1] < duration <= every[-1] + step
    assert times == sorted(set(times) & set(every))
    assert len(times) == min(len(every), cap or len(every))


@given(st.integers(1, 200), st.integers(1, 64))
def test_dealt_groups_are_full_and_in_order_and_leave_no_frame_out(total, each):
    groups = deal(total, each)
    assert groups.shape == (math.ceil(total / each), each)
    assert set(groups.flat) == set(range(total))
    assert groups.T.ravel().tolist() == sorted(groups.flat), "so each group runs from the start to the end"


@given(st.sets(seconds), st.lists(seconds))
def test_on_screen_is_the_last_frame_that_has_started(starts, times):
    starts, times = sorted(starts | {0}), sorted(times)
    shown = [frame for _, frame in on_screen(((start, start) for start in starts), times)]
    assert shown == [max(start for start in starts if start <= time) for time in times]
