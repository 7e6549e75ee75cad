import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter

from vidcap.extractors.keyframes import keyframes, light_of, without_bars


def scene(seed):
    rng = np.random.default_rng(seed)
    return rng.integers(30, 226, (12, 16, 3), np.uint8).repeat(20, 0).repeat(20, 1)


def title():
    card = Image.new("RGB", (320, 240), "navy")
    ImageDraw.Draw(card).text((30, 90), "Our holiday", "white", font_size=44)
    return np.asarray(card)


POOR = {
    "black": np.zeros((240, 320, 3), np.uint8),
    "grainy black": np.random.default_rng(0).integers(0, 24, (240, 320, 3), np.uint8),
    "white": np.full((240, 320, 3), 255, np.uint8),
    "fading": scene(0) // 8,
    "blurred": np.asarray(Image.fromarray(scene(0)).filter(ImageFilter.GaussianBlur(6))),
    "title": title(),
}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*POOR, 0, 1, 2]), max_size=8), st.integers(0, 8), st.integers(1, 4))
def test_poor_frames_are_never_chosen_while_there_is_another(kinds, place, most):
    kinds.insert(place, 0)
    chosen = keyframes([POOR[kind] if kind in POOR else scene(kind) for kind in kinds], most)
    assert chosen == sorted(set(chosen)) and not any(kinds[number] in POOR for number in chosen)
    assert len(chosen) == min(most, sum(kind not in POOR for kind in kinds))


@pytest.mark.parametrize("kind", POOR)
def test_only_a_blank_clip_has_none(kind):
    assert len(keyframes([POOR[kind]] * 3, 1)) == (kind in ("fading", "blurred", "title"))


def test_a_small_thing_on_a_plain_ground_is_not_blank():
    frame = POOR["black"].copy()
    frame[100:108, 100:108] = 200
    assert keyframes([frame], 1) == [0]


def test_they_span_the_clip_and_a_lone_one_is_typical():
    frames = [scene(1), scene(0), scene(0), scene(0), scene(0), scene(2)]
    assert keyframes(frames, 1)[0] in (1, 2, 3, 4)
    assert [number // 2 for number in keyframes(frames, 3)] == [0, 1, 2]


@pytest.mark.parametrize("bars", [((40, 40), (0, 0)), ((0, 0), (200, 201)), ((30, 30), (50, 50)), ((0, 0), (0, 0))])
def test_bars_are_cropped(bars):
    frames = [scene(0), scene(1) // 8]
    np.testing.assert_array_equal(without_bars([np.pad(frame, (*bars, (0, 0))) for frame in frames]), frames)


def test_the_dark_around_a_subject_or_above_a_horizon_is_no_bar():
    y, x = np.mgrid[:240, :320]
    for lit in (np.hypot(x - 160, y - 120) < 70, y > 100, y < 0):
        assert without_bars([scene(0) * lit[..., None]])[0].shape == (240, 320, 3)


def test_the_light_is_named_only_if_every_frame_has_it():
    dim, usual, bright = scene(0) // 4, scene(0), 255 - scene(0) // 4
    clips = [dim, dim], [bright], [usual], [dim, bright]
    assert list(map(light_of, clips)) == ["dim", "bright", None, None]
