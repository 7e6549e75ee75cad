"""The shot finder, on generated films."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import AWKWARD
from tests.support.films import FPS, dissolved, faded, film, plain, shot
from vidcap.extractors import survey
from vidcap.pipeline.footage import one_clip, shots
from vidcap.workspace import Workdir


def surveyed(path):
    list(survey.make_survey(Path("survey.npz"), 1, path, lambda: None))
    return survey.read_survey(Path("survey.npz"))


def found(*parts, fps=FPS):
    return surveyed(film("film.mp4", *parts, fps=fps)).shots


def test_a_cut_is_on_its_frame_however_short_the_shot_or_fast_the_pan():
    parts = shot(0, 37), shot(1, 5), shot(2, 30, speed=9), shot(3, 29, speed=6), shot(4, 20)
    assert found(*parts) == [(0, 0, 37), (37, 37, 42), (42, 42, 72), (72, 72, 101), (101, 101, 121)]


@pytest.mark.parametrize("light", [[90], [255, 255, 255], [160, 120, 80, 40]])
def test_a_flash_is_no_cut_unless_another_shot_follows_it(light):
    frames = shot(0)
    frames[20 : 20 + len(light)] = [np.minimum(frames[20 + n], 255 - add) + add for n, add in enumerate(light)]
    assert found(frames) == [(0, 0, 48)]
    assert len(found(frames[: 20 + len(light)], shot(1))) == 2


@pytest.mark.parametrize("frames", [8, 30])
@pytest.mark.parametrize("level", [None, 0, 255])
def test_a_dissolve_or_a_fade_is_one_change_and_its_frames_are_neither_shots(frames, level):
    parts = shot(0, 70), shot(1, 70)
    joined = dissolved(*parts, frames) if level is None else faded(*parts, frames, level)
    first, last = 70 - frames, len(joined) - 70 + frames
    before, after = found(joined)
    faintest = frames // 10 * (level is None)
    assert first - 12 <= before.last <= first + faintest and last - faintest <= after.first <= last + 12
    assert after.start == pytest.approx((first + last) / 2, abs=4)


def test_a_film_may_fade_in_and_out_and_a_long_blank_is_a_shot():
    ((_, first, last),) = found(dissolved(dissolved(plain(0, 20), shot(0, 72), 12), plain(0, 20), 12))
    assert 20 <= first < 26 and 62 < last <= 68
    assert [each.start for each in found(shot(0), plain(0, 24), shot(1))] == [0, 48, 72]


def test_cuts_are_found_between_bars_and_where_frames_are_repeated():
    narrow = [np.pad(frame[:, :40], ((0, 0), (44, 44), (0, 0))) for frame in shot(1) + shot(2)]
    doubled = [frame for frame in shot(3, 16, speed=4) for _ in range(3)]
    assert [each.start for each in found(shot(0), narrow, doubled)] == [0, 48, 96, 144]


def test_a_counter_that_turns_over_is_no_cut():
    assert len(surveyed(AWKWARD / "h264_bframes.mp4").shots) == 1


def test_it_matters_not_where_one_stretch_of_the_film_ends(monkeypatch):
    path = film("film.mp4", shot(0, 100), dissolved(shot(1, 110), shot(2, 100), 20), faded(shot(3, 110), shot(4), 9))
    whole = surveyed(path)
    monkeypatch.setattr(survey, "_AT_ONCE", 100)
    assert surveyed(path).shots == whole.shots and len(whole.shots) == 5


def test_a_folder_of_images_has_shots_too():
    Path("frames").mkdir()
    for number, frame in enumerate(shot(0, 6) + shot(1, 5)):
        Image.fromarray(frame).save(f"frames/{number}.png")
    assert surveyed(Path("frames")).shots == [(0, 0, 6), (6, 6, 11)]


def test_cues_and_clips_share_one_cached_pass_and_a_damaged_one_is_made_again(chat_server, cli, work, monkeypatch):
    film("film.mp4", shot(0, 122), shot(1, 35))
    model = "--server", chat_server.url, "--model", "any"
    rows = cli("caption", "film.mp4", "--segments", "shots", "--format", "jsonl", *model).stdout.splitlines()
    assert [(row["start"], row["end"]) for row in map(json.loads, rows)] == [(0, 5.083), (5.083, 6.542)]
    with monkeypatch.context() as patch:
        patch.setattr(shots, "run_tasks", None)
        cli("clips", "film.mp4", "-o", "set", "--no-captions")
    (stored,) = work.glob("shots/*/*.npz")
    stored.write_bytes(stored.read_bytes().replace(b"\x7a\0\0\0\0\0\0\0", b"\x7b\0\0\0\0\0\0\0"))
    assert shots.survey_of(one_clip("film.mp4", Workdir(work)), Workdir(work)).shots[1].start == 122
