import json
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import opentimelineio as otio
import pytest

import vidcap
from tests.support import AWKWARD, needs_ffmpeg
from tests.support.awkward import read_frame
from tests.support.colours import colour_video
from tests.support.films import film, frames_in, shot
from vidcap.errors import VideoError
from vidcap.pipeline.clipping.hits import Export, save_hit
from vidcap.pipeline.footage import one_clip
from vidcap.pipeline.searching import Hit
from vidcap.workspace import Workdir


def hit(path, start, end):
    return Hit(Path(path).stem, str(path), start, end, "", 1)


def read_back(path, rate):
    """Each picture's file, first frame and length."""
    timeline = otio.adapters.read_from_file(path, **({"rate": float(rate)} if path.endswith(".edl") else {}))
    (track,) = timeline.video_tracks()
    ranges = [(clip.media_reference.target_url, clip.source_range) for clip in track.find_clips()]
    return [(url, round(each.start_time.value), round(each.duration.value)) for url, each in ranges]


def test_a_search_saves_its_hits_and_keeps_a_file_of_the_users(colour_sight, cli):
    video = colour_video(Path("videos/it's a film.mp4"), ("green", 4), ("red", 2), ("blue", 4))
    vidcap.index("videos")
    Path("found.otio").write_text("mine")
    shown = cli("search", "red", "--top", 1, "--format", "jsonl", "--clips", "found", "-o", "found.otio").stdout
    assert (json.loads(shown)["start"], json.loads(shown)["end"]) == (4, 6)
    frames, rate = frames_in("found/01-it_s_a_film-4s.mp4")
    assert [int(frame[0, 0].argmax()) for frame in frames] == [1] * 5 + [0] * 20 + [2] * 5 and rate == 10
    assert read_back("found.otio", 30) == [(video.absolute().as_uri(), 120, 60)]
    assert Path("found.otio.1.bak").read_text() == "mine"
    vidcap.search("red", top=1, clips="found")
    assert len(list(Path("found").iterdir())) == 1
    assert ".otio, .edl or .xml" in cli("search", "red", "-o", "found.txt", status=2).stderr
    assert "not a folder" in cli("search", "red", "--clips", video, status=2).stderr


@pytest.mark.parametrize(
    ("start", "end", "times"), [(1.333, 2, (0.83, 2.47)), (0, 3.9, (0, 3.97)), (None, None, (0, 3.97))]
)
def test_a_hit_has_room_at_each_end_as_far_as_the_video_goes(start, end, times):
    save_hit(one_clip(AWKWARD / "vp9.webm", Workdir.at(None)), start, end, Path("a.mp4"), Workdir.at(None))
    assert tuple(read_frame(frame).time for frame in frames_in("a.mp4")[0][[0, -1]]) == times


def test_a_bad_video_is_named_and_the_other_hits_are_saved():
    bad, good = AWKWARD / "text.mp4", AWKWARD / "av1.mp4"
    assert list(Export("found", "a.xml").write([hit(bad, 0, 1), hit(good, 0, 1)], Workdir.at(None))) == [bad]
    assert [path.name for path in Path("found").iterdir()] == ["02-av1-0s.mp4"] and len(read_back("a.xml", 30)) == 1
    with pytest.raises(VideoError, match="no frames at that time"):
        save_hit(one_clip(good, Workdir.at(None)), 9, 10, Path("a.mp4"), Workdir.at(None))


@needs_ffmpeg
@pytest.mark.parametrize(
    ("rate", "timecode", "first", "in_edl"),
    [
        ("24000/1001", "01:00:00:00", 86_400, "01:00:01:07 01:00:03:00"),
        ("25", "10:00:59:20", 901_495, "10:01:01:03 10:01:02:20"),
        ("30000/1001", "01:00:59;00", 109_662, "01:01:00;11 01:01:02;02"),
        ("30000/1001", "01:00:59:00", 109_770, "01:01:00:09 01:01:02:00"),
    ],
)
def test_a_timeline_reads_back_with_the_files_own_timecode(rate, timecode, first, in_edl):
    video, rate = Path("é <&>\n.mov"), Fraction(rate)
    command = ["ffmpeg", "-v", "error", "-i", film("a.mp4", shot(0, 100), fps=rate), "-f", "lavfi", "-i", "sine=d=3"]
    subprocess.run([*command, "-c:v", "copy", "-timecode", timecode, video], check=True)
    url, start = video.absolute().as_uri(), int(rate * 4 / 3)
    for name in ("a.otio", "a.edl", "a.xml"):
        Export(None, name).write([hit(video, 1.333, 3), hit(video, None, None)], Workdir.at(None))
        assert read_back(name, rate) == [(url, first + start, round(3 * rate) - start), (url, first, 100)]
    assert len(otio.adapters.read_from_file("a.xml").audio_tracks()[0]) == 2
    edl = Path("a.edl").read_text()
    assert f"AA/V  C        {in_edl}" in edl and ("FCM: DROP" in edl) == (";" in timecode)
    assert f"<string>{timecode}</string>" in Path("a.xml").read_text()


def test_a_variable_rate_is_counted_by_time_and_each_rate_has_its_own_edl():
    phone, other = (Path(shutil.copy(AWKWARD / name, ".")).absolute() for name in ("vfr_screen.mp4", "h264_25fps.mov"))
    for name in ("a.otio", "a.xml", "a.edl"):
        Export(None, name).write([hit(phone, 7.333, 8), hit(other, 1, 2)], Workdir.at(None))
    expected = [(phone.as_uri(), 220, 20), (other.as_uri(), 25, 25)]
    assert read_back("a.otio", 30) == read_back("a.xml", 30) == expected
    assert read_back("a.edl", 30) + read_back("a-25fps.edl", 25) == expected
