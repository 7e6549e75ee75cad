import json
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import AWKWARD, needs_ffmpeg
from tests.support.awkward import read_frame
from tests.support.films import film, frames_in, shot
from vidcap.configs.shapes import TRAINERS, Framing, Shape
from vidcap.media.pyav.excerpts import Excerpt, write_excerpts, write_moment

EXPECTED = json.loads((AWKWARD / "expected.json").read_text("utf-8"))
STEADY = [name for name, each in EXPECTED.items() if each.get("duration", 0) > 2 and each["frame_interval"] < 1]


@pytest.mark.parametrize("name", [name for name in STEADY if "vfr" not in name and name != "hdr_hlg.mp4"])
def test_a_moment_has_just_the_frames_that_a_player_shows(name):
    expected, step = EXPECTED[name], EXPECTED[name]["frame_interval"]
    list(write_moment(Path("a.mp4"), 1.333, 2.333, AWKWARD / name, lambda: None))
    frames, rate = frames_in("a.mp4")
    readings = list(map(read_frame, frames))
    assert 1 / rate == pytest.approx(step, abs=1e-4) and len(frames) == pytest.approx(rate, abs=1.1)
    assert [each.time for each in readings] == pytest.approx(
        expected["times"][4] + np.arange(len(frames)) / rate, abs=0.011
    )
    assert frames.shape[2:0:-1] == tuple(side // 2 * 2 for side in expected["display_size"])
    assert {each.orientation for each in readings} == {"upright"}
    assert expected["colour"] == "grey" or readings[0].colour_error < (60 if expected["colour"] == "hdr" else 10)


def test_a_frame_that_stays_is_repeated_for_as_long():
    list(write_moment(Path("a.mp4"), 3.5, 4.5, AWKWARD / "vfr_screen.mkv", lambda: None))
    times = [read_frame(frame).time for frame in frames_in("a.mp4")[0]]
    assert times == [0.97] * 16 + [4.0] * 15


@pytest.mark.parametrize("name", ["h264_bframes.mp4", "rotate_90.mp4", "vp9.webm", "h264.avi"])
def test_several_excerpts_come_from_one_pass_at_another_rate_and_size(name):
    width, height = EXPECTED[name]["display_size"]
    framing, starts = Framing((0, 0, width, height), (width // 2, height // 2)), (Fraction(1, 10), Fraction(31, 10))
    excerpts = [Excerpt(Path(f"{number}.mp4"), start, 9, Fraction(16), framing) for number, start in enumerate(starts)]
    list(write_excerpts(excerpts, AWKWARD / name, lambda: None))
    for excerpt in excerpts:
        frames, rate = frames_in(excerpt.path)
        assert (frames.shape, rate) == ((9, height // 2, width // 2, 3), 16)
        nearest = np.floor(30 * (float(excerpt.start) + np.arange(9) / 16) + 0.5) / 30
        assert [read_frame(frame).time for frame in frames] == pytest.approx(nearest, abs=0.006)


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", "-ar 44100"), ("a.mkv", "-c:a ac3 -ac 6 -ar 48000"), ("a.ts", "-c:a mp2 -ac 2")]
)
def test_the_sound_keeps_its_place_against_the_picture(name, options):
    beeps = "aevalsrc='sin(3000*t)*(between(t,0.5,0.6)+between(t,3.25,3.35))/2':d=3.5"  # it ends before the picture
    command = ["ffmpeg", "-v", "error", "-i", film("silent.mp4", shot(0, 96)), "-f", "lavfi", "-i", beeps]
    subprocess.run([*command, "-c:v", "copy", *options.split(), name], check=True)
    excerpts = [Excerpt(Path(f"{at}.mp4"), Fraction(at), 16, Fraction(16), Framing.whole((128, 72))) for at in (0, 3)]
    list(write_excerpts(excerpts, Path(name), lambda: None))
    for excerpt, beep in zip(excerpts, (0.5, 0.25), strict=True):
        with av.open(str(excerpt.path)) as container:
            samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
        loud = np.flatnonzero(abs(samples) > 0.5 * samples.max()) / 48_000
        assert (loud[0], loud[-1], len(samples) / 48_000) == pytest.approx((beep, beep + 0.1, 1.01), abs=0.015)


sides = st.integers(40, 4100)


@given(st.tuples(sides, sides), st.floats(0, 0.3), st.sampled_from([None, *TRAINERS]), st.booleans())
def test_a_framing_stays_inside_the_bars_and_stretches_nothing(size, bar, trainer, is_sized):
    shape = Shape.of(trainer, None, None, "320x192" if is_sized else None)
    framing = shape.framing(size, (bar, bar, 0, 0))
    (left, top, width, height), (to_width, to_height) = framing.window, framing.size
    assert 0 <= left <= size[0] - width and bar * size[1] <= top <= (1 - bar) * size[1] - height
    assert abs(width * to_height - height * to_width) <= 2 * max(framing.size)  # to within two pixels
    assert framing.size == (320, 192) if is_sized else min(framing.size) <= shape.short_side
    assert not (to_width % shape.multiple or to_height % shape.multiple or left % 2 or top % 2)
