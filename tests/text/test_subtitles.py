import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import needs_ffmpeg
from vidcap.data.annotations import read_sheet
from vidcap.data.annotations.subtitles import read_script
from vidcap.text.formats import FORMATS, Caption

TRICKY = "a --> b <b>bold</b> {\\an8} &amp; \\N\n\n2\n00:00:09,000 --> 00:00:10,000"
SHOWN = {"vtt": "a --> b <b>bold</b>", "srt": "a --> b \uff1cb>bold\uff1c/b>"}
ROWS = [Caption("a", "a.mp4", TRICKY, 0, 1.5), Caption("a", "a.mp4", "plain", 3599.9996, 3725.25)]


def write(kind):
    Path(f"a.{kind}").write_text("".join(FORMATS[kind](ROWS)), encoding="utf-8")
    return Path(f"a.{kind}")


@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_cues_read_back_with_their_times_and_text(kind):
    first, second = read_sheet(write(kind)).rows
    assert [(row.start, row.end) for row in (first, second)] == [(0, 1.5), (3600, 3725.25)]
    assert SHOWN[kind] in first.captions[0] and "&amp;" in first.captions[0]


LIKE_SYNTAX = ["2", "WEBVTT", "NOTE this", "00:00:09,000", "0:09.000 --> 0:10.000", "3 00:00:09,000 - 00:00:10,000"]
LIKE_SYNTAX += ["[10:30:00 to 11:00:00]", "1,000,000 or 2,000,000", "X-TIMESTAMP-MAP=MPEGTS:9,LOCAL:00:00.000", "Hi"]


@pytest.mark.parametrize("kind", ["srt", "vtt"])
@given(lines=st.lists(st.sampled_from(LIKE_SYNTAX), min_size=1, max_size=3))
def test_lines_that_look_like_syntax_stay_a_cues_words(kind, lines):
    texts, file = ["\n".join(lines), "plain"], Path(f"a.{kind}")
    rows = [Caption("a", "a.mp4", text, at, at + 1) for at, text in enumerate(texts)]
    file.write_text("".join(FORMATS[kind](rows)), encoding="utf-8")
    assert [cue.caption for cue in read_script(file, 2)] == texts


@needs_ffmpeg
@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_ffmpeg_finds_two_cues_and_no_markup(kind):
    probe = ["ffprobe", "-v", "error", "-show_entries", "packet=pts_time", "-of", "csv=p=0", write(kind)]
    assert subprocess.check_output(probe, text=True).split() == ["0.000000", "3600.000000"]
    shown = subprocess.check_output(["ffmpeg", "-v", "error", "-i", f"a.{kind}", "-f", "ass", "-"], text=True)
    cue = shown.partition("Dialogue:")[2].splitlines()[0]
    assert SHOWN[kind] in cue.replace("\u2060", "") and "an8" in cue
    assert "{\\" not in cue.replace("\\{", "")
