import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidcap.media.mixing import RATE, Insert, ducked, with_holds, with_voice

places = st.lists(st.integers(0, RATE), max_size=5).map(sorted)


def mixed(blocks, holds):
    inserts = [Insert(start, 9000, lambda: np.full(9000, 0.1, np.float32)) for start in (0, 30_000)]
    held = with_holds(blocks, [(place, 5000) for place in holds])
    return np.concatenate(list(with_voice(ducked(held, [(0, 9000), (30_000, 39_000)]), inserts)))


@given(places, places)
def test_where_the_blocks_end_changes_nothing(ends, holds):
    sound = np.random.default_rng(0).random((RATE, 2), np.float32)
    whole = mixed([sound], holds)
    assert len(whole) == RATE + 5000 * len(holds)
    np.testing.assert_allclose(mixed(np.split(sound, ends), holds), whole, atol=1e-6)


def test_the_programme_goes_down_smoothly_and_stays_down_between_close_cues():
    spans = [(RATE, 2 * RATE), (round(2.25 * RATE), 3 * RATE), (4 * RATE, 5 * RATE)]
    (gain,) = ducked([np.ones((6 * RATE, 1), np.float32)], spans)
    levels = 20 * np.log10(gain[[round(time * RATE) for time in (0.75, 1, 2.12, 3.5, 4.5, 5.25)], 0])
    assert levels == pytest.approx([0, -8, -8, 0, -8, 0], abs=0.01)
    assert np.abs(np.diff(gain[:, 0])).max() < 1e-4
