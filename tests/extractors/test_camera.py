import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from vidcap.extractors.camera import camera_movement

SIZE = (320, 180)
RAMP = np.linspace(0, 1, 10)
STILL = 0 * RAMP


def texture(seed, size=(1600, 1200), contrast=30):
    """Detail at several scales, as in a real scene."""
    rng = np.random.default_rng(seed)
    coarse = (rng.standard_normal((size[1] // grain, size[0] // grain), np.float32) for grain in (5, 12, 40))
    levels = sum(np.asarray(Image.fromarray(each).resize(size, Image.Resampling.BICUBIC)) for each in coarse)
    return Image.fromarray(np.clip(128 + contrast * levels, 0, 255).astype(np.uint8))


SCENE, OTHER, PALE = texture(0), texture(1), texture(2, contrast=5)


def film(right=STILL, down=STILL, closer=STILL, scene=SCENE, size=SIZE):
    """What a camera sees as it turns by these shares of its view, and magnifies by 1 + `closer`."""
    view = np.array(size) * 320 / max(size)
    frames = []
    for x, y, zoom in zip(right, down, closer, strict=True):
        centre, half = np.array(scene.size) / 2 + view * (x, y), view / (1 + zoom) / 2
        frames.append(scene.resize(size, Image.Resampling.BICUBIC, (*(centre - half), *(centre + half))))
    return frames


def said(frames, times=None):
    rgb = [np.asarray(frame.convert("RGB")) for frame in frames]
    return camera_movement(rgb, [number / 3 for number in range(len(rgb))] if times is None else times)


def with_subject(frames, lefts, size=(150, 130)):
    subject = texture(3, size, contrast=70)
    for frame, left in zip(frames, lefts, strict=True):
        frame.paste(subject, (round(left), 25))
    return frames


def with_titles(frames):
    for frame in frames:
        for place, text in (
            ((240, 8), "NEWS 24"),
            ((20, 138), "These words stay where they are,\nwhatever else may move"),
        ):
            ImageDraw.Draw(frame).text(place, text, 255, ImageFont.load_default(17), stroke_width=2, stroke_fill=0)
    return frames


def noisy(frames, gain=1.0, noise=0.0):
    rng = np.random.default_rng(0)
    levels = (gain * np.asarray(frame) + rng.normal(0, noise, frame.size[::-1]) for frame in frames)
    return [Image.fromarray(np.clip(each, 0, 255).astype(np.uint8)) for each in levels]


@pytest.mark.parametrize("length", [0.1, 1.3])
@pytest.mark.parametrize(
    ("axis", "sign", "words"),
    [("right", 1, "pans right"), ("right", -1, "pans left"), ("down", 1, "tilts down"), ("down", -1, "tilts up")],
)
def test_slow_and_fast_turns_are_named_by_the_cameras_direction(axis, sign, words, length):
    assert said(film(**{axis: sign * length * RAMP})) == f"The camera {words}."


@pytest.mark.parametrize(
    ("move", "words"),
    [
        ({}, "is static"),
        ({"closer": 0.1 * RAMP}, "zooms in"),
        ({"closer": 1.5 * RAMP[::-1]}, "zooms out"),
        ({"closer": 0.5 * RAMP, "right": 0.1 * RAMP}, "zooms in"),  # on something off the centre
        ({"closer": 0.5 * RAMP, "right": 0.5 * RAMP}, "pans right and zooms in"),
        ({"right": -0.4 * np.sin(np.pi * RAMP)}, "pans left, then right"),
        ({"right": np.clip(RAMP, 0.3, 0.6)}, "pans right"),
    ],
)
def test_other_moves(move, words):
    assert said(film(**move)) == f"The camera {words}."


@pytest.mark.parametrize("seed", range(3))
def test_a_shake_is_hand_held_unless_the_camera_goes_somewhere(seed):
    x, y = np.random.default_rng(seed).normal(0, 0.012, (2, len(RAMP)))
    assert said(film(x, y)) == "The camera is hand-held."
    assert said(film(x + 0.8 * RAMP, y)) == "The camera pans right."


def test_a_drift_or_a_roll_has_no_name():
    assert said(film(0.03 * RAMP)) is None
    assert said([film(scene=SCENE.rotate(30 * done))[0] for done in RAMP]) is None


@pytest.mark.parametrize("size", [(180, 320), (64, 48), (640, 272)])
def test_any_shape_and_size(size):
    assert said(film(size=size)) == "The camera is static."
    assert said(film(down=0.3 * RAMP, size=size)) == "The camera tilts down."


@pytest.mark.parametrize("lefts", [10 + 150 * RAMP, 80 + 12 * RAMP, 80 + 9 * np.sin(20 * RAMP)])
def test_a_large_bold_subject_does_not_move_a_fixed_camera(lefts):
    assert said(with_subject(film(scene=PALE), lefts)) == "The camera is static."


@pytest.mark.parametrize(("level", "length"), [(200, 150), (0, 40)])
def test_a_subject_on_a_blank_ground_is_no_pan(level, length):
    assert said(with_subject([Image.new("L", SIZE, level) for _ in RAMP], 10 + length * RAMP)) is None


def test_a_camera_that_follows_a_subject_pans():
    assert said(with_subject(film(0.6 * RAMP), STILL + 100, (110, 120))) == "The camera pans right."


@pytest.mark.parametrize("length", [0.1, 1])
def test_bars_and_titles_do_not_hold_the_camera_still(length):
    boxed = [Image.new("L", SIZE) for _ in RAMP]
    for box, frame in zip(boxed, film(-length * RAMP, scene=PALE, size=(320, 130)), strict=True):
        box.paste(frame, (0, 25))
    assert said(with_titles(boxed)) == "The camera pans left."


def test_titles_alone_are_no_fixed_camera():
    frames = with_titles([texture(seed, SIZE) for seed in range(10)])
    assert said(frames) is None
    for frame in frames:
        ImageDraw.Draw(frame).text(
            (50, 60), "WAIT FOR THE\nEND OF THIS", 255, ImageFont.load_default(24), stroke_width=1
        )
    assert said(frames) is None


@pytest.mark.parametrize(("gain", "noise"), [(0.1, 1), (1, 15)])
def test_darkness_and_noise(gain, noise):
    assert said(noisy(film(), gain, noise)) == "The camera is static."
    assert said(noisy(film(0.3 * RAMP), gain, noise)) == "The camera pans right."


def test_a_flash_and_a_fade_are_passed_over():
    frames = [frame.point(lambda level, n=n: level * min(1, n / 3)) for n, frame in enumerate(film(0.3 * RAMP))]
    frames[6] = texture(9, SIZE)
    assert said(frames) == "The camera pans right."


def test_shots_must_agree():
    pan = film(0.3 * RAMP)
    assert said(pan + film(0.5 * RAMP, scene=OTHER)) == "The camera pans right."
    assert said(pan + film(-0.3 * RAMP, scene=OTHER)) is None
    assert said(pan + film(scene=OTHER)) is None
    assert said(film() + film(scene=OTHER)) == "The camera is static."


def test_a_jump_cut_is_no_move():
    assert said(film() + film(STILL + 0.15)) in (None, "The camera is static.")
    assert said(film() + film(closer=STILL + 0.15)) in (None, "The camera is static.")


def test_thinned_frames_show_a_pan_but_no_shake():
    times = np.cumsum([1, 1, 8, 4, 4, 8, 1, 4, 8, 4]) / 3
    assert said(film(times / 30), times) == "The camera pans right."
    assert said(film(*np.random.default_rng(0).normal(0, 0.012, (2, 10))), times) is None


@pytest.mark.parametrize(
    "frames",
    [
        [],
        film()[:1],
        film(RAMP)[:2],
        film(size=(8, 8)),
        film(size=(320, 1)),
        [Image.new("L", SIZE, 0)] * 9,
        [Image.new("L", SIZE, 128)] * 9,
        noisy([Image.new("L", SIZE, 128)] * 9, noise=20),
    ],
)
def test_too_little_to_go_on(frames):
    assert said(frames) is None
