"""The index of frames and the moments in it, on generated vectors."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidcap.data.store import Features
from vidcap.pipeline.searching import ranking
from vidcap.pipeline.searching.frame_index import FrameIndex
from vidcap.pipeline.searching.moments import Query, best_moment, best_moments

AXES = np.eye(32, dtype=np.float32)
SHOTS = st.lists(st.tuples(st.integers(0, 3), st.integers(1, 40)), min_size=1, max_size=6)


def video(subjects, fps=1):
    """Each second shows the subject that has that axis, with some grain."""
    vectors = AXES[np.repeat(subjects, fps)]
    vectors = vectors + np.random.default_rng(0).normal(0, 0.002, vectors.shape).astype(np.float32)
    return Features(vectors, np.arange(len(vectors)) / fps, "", len(subjects))


def query(axis):
    return Query(AXES[axis], 0.3, 0.1, pooled=True)


@given(st.lists(SHOTS, min_size=1, max_size=4), st.sampled_from([1, 3]))
def test_each_appearance_is_one_moment_with_its_own_times(tmp_path_factory, videos, fps):
    folder, expected = tmp_path_factory.mktemp("index"), []
    for number, shots in enumerate(videos):
        subjects = np.repeat(*zip(*shots, strict=True))
        for _ in range(2):  # as by two commands at once
            FrameIndex(folder).add([(str(number), video(subjects, fps))])
        edges = np.flatnonzero(np.diff([False, *(subjects == 0), False])).reshape(-1, 2).tolist()
        expected += [(str(number), *edge) for edge in edges if number != 1]
    index = FrameIndex(folder)
    index.catch_up()
    index.limit_to({"0", "2", "3"})
    moments = best_moments(index, query(0), 100)
    assert sorted((each.digest, each.start, each.end) for each in moments if each.cosine > 0.3) == expected
    assert all(each.start <= each.time < each.end and each.digest != "1" for each in moments)
    for one, other in combinations(moments, 2):
        assert one.digest != other.digest or one.end <= other.start or other.end <= one.start


def test_a_fixed_camera_gives_a_moment_each_time_that_something_passes(tmp_path):
    street = video([1] * 3000)
    street.vectors[[100, 101, 102, 2000], 0] += 0.5
    index = FrameIndex(tmp_path)
    index.add([("street", street), ("other", video([2] * 5))])
    assert len(index.timeline("street").cuts) == 2
    found = [(each.digest, each.start, each.end) for each in best_moments(index, query(0), 4)]
    assert sorted(found) == [("other", 0, 5), ("street", 100, 103), ("street", 2000, 2001)]
    assert best_moment(index, query(0), "street", 500, 9999).time == 2000
    assert best_moment(index, query(0), "street", 5000, 6000).time == 2999


def test_a_scene_that_shows_all_of_a_sentence_beats_a_frame_that_shows_half(tmp_path):
    index = FrameIndex(tmp_path)
    index.add([("half", video([0] * 10)), ("both", video([0] * 5 + [1] * 5))])
    moments = best_moments(index, Query((AXES[0] + AXES[1]) / 2**0.5, 0.3, 0.1, pooled=True), 5)
    best = max(moments, key=lambda each: each.cosine)
    assert (best.digest, best.cosine) == ("both", pytest.approx(1, abs=0.01))


def test_the_next_shot_of_a_scene_gives_way_to_other_scenes():
    def seen(digest, start, score):
        return ranking.Candidate(digest, start, start + 5, start, "", score, score >= 0.45, "sight", by_sight=True)

    found = [seen("a", 0, 0.8), seen("a", 2, 0.79), seen("a", 5, 0.78), seen("a", 300, 0.7), seen("b", 0, 0.6)]
    ranked = ranking.ranked([*found, seen("c", 0, 0.4)])
    assert [(each.digest, each.start) for each in ranked] == [("a", 0), ("a", 300), ("b", 0), ("a", 5), ("c", 0)]
