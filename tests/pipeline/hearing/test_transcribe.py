"""`transcribe`, with a real Whisper and a real voice."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vidcap
from tests.support import needs_ffmpeg, noise_video
from tests.support.awkward import ffmpeg
from tests.support.chat_server import completion
from tests.support.words import RATE, TRAIN, WEATHER, recording, sound_of, spoken, subtitles
from vidcap.media.pyav.sound import SoundReader
from vidcap.pipeline.hearing import listener
from vidcap.pipeline.hearing.recording import batch_sizes, samples_of, windows_of
from vidcap.pretrained import whisper
from vidcap.pretrained.silero import FRAME, Activity

pytestmark = needs_ffmpeg


def said(*paths, **options):
    result = vidcap.transcribe(paths, **options)
    assert not result.failed
    return [(round(row.start), " ".join(re.findall(r"\w+", row.caption.lower()))) for row in result.captions]


def plain(text):
    return text.lower().rstrip(".")


@pytest.fixture
def deaf(monkeypatch):
    """Call it, and loading Whisper fails the test."""
    return lambda: monkeypatch.setattr(listener, "_load", lambda *_: pytest.fail("Whisper was loaded"))


def test_speech_is_timed_across_silence_and_cached_by_its_bytes(cli, deaf, monkeypatch):
    recording("talk.mp4", sound_of(50, {2: WEATHER, 44: TRAIN}))
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")  # no ffmpeg program
        result = cli("transcribe", "talk.mp4", "--format", "jsonl")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [list(row) for row in rows] == [["id", "path", "caption", "start", "end"]] * 2 and "English" in result.stderr
    assert [row["caption"] for row in rows] == [WEATHER, TRAIN]
    assert [row["start"] for row in rows] == pytest.approx([2, 44], abs=0.4)
    assert rows[0]["end"] == pytest.approx(2 + len(spoken(WEATHER)) / RATE, abs=0.6)

    deaf()
    Path("talk.mp4").rename("moved.mp4")
    assert cli("transcribe", "moved.mp4", "--sidecar").stdout.endswith("moved.srt\n")
    first = Path("moved.srt").read_text().split("\n\n")[0].split("\n")[2:]
    assert len(first) == 2 and " ".join(first) == WEATHER
    assert [hit.start for hit in vidcap.search("morning train") if hit.good] == pytest.approx([44], abs=1)


def test_sound_files_and_odd_channels():
    line = sound_of(5, {1: TRAIN})
    eight = np.zeros((len(line), 8), np.float32)
    eight[:, 3] = line  # where 7.1 has its bass
    recording("in/eight.mov", eight, options="-c:a pcm_s24le")
    recording("in/opposed.wav", np.stack([line, -line], 1))
    recording("in/second_track.mkv", 0 * line, line)
    recording("in/faint.flac", line / 30)
    result = vidcap.transcribe("in")
    assert {row.id: (round(row.start), row.caption) for row in result.captions} == dict.fromkeys(
        ["eight", "opposed", "second_track", "faint"], (1, TRAIN)
    )
    assert set(result.languages.values()) == {"en"}


def test_silence_music_and_no_sound_give_no_cue_and_load_nothing(cli, deaf):
    deaf()
    time = np.arange(20 * RATE) / RATE
    notes = 220 * 2 ** (np.random.default_rng(0).integers(0, 12, 60)[(3 * time).astype(int)] / 12)
    recording("music.mp3", 0.2 * sum(np.sin(2 * np.pi * notes * time * n) / n for n in (1, 2, 3)) * (time < 15))
    result = cli("transcribe", "music.mp3", noise_video(Path("mute.mp4")))
    assert (
        not result.stdout and "music.mp3: no speech" in result.stderr and "mute.mp4: it has no sound" in result.stderr
    )


def test_damage_is_named_and_costs_no_other_file(cli):
    content = bytearray(recording("hurt.mp4", sound_of(12, {0.5: WEATHER, 8: TRAIN}), options="-b:a 64k").read_bytes())
    start, end = content.index(b"mdat") + 4, content.index(b"moov") - 4
    Path("cut.mp4").write_bytes(content[: end // 2])
    Path("ruined.mp4").write_bytes(content[: start + 2000] + b"\xff" * (end - start - 2000) + content[end:])
    content[(start + end) // 2 : (start + end) // 2 + 300] = b"\xff" * 300
    Path("hurt.mp4").write_bytes(content)
    result = cli("transcribe", "cut.mp4", "ruined.mp4", "hurt.mp4", status=1)
    assert "cut.mp4: not a whole" in result.stderr and "ruined.mp4: its sound is damaged" in result.stderr
    assert "hurt.mp4: Its sound is damaged or missing at 00:00:0" in result.stderr and "London" in result.stdout


def test_tracks_are_chosen_as_a_player_would_and_the_choice_is_told(cli):
    options = "-disposition:a:0 visual_impaired+default -disposition:a:1 0 -disposition:a:2 default"
    recording("film.mkv", *(sound_of(5, {1: text}) for text in ("A dog runs.", WEATHER, TRAIN)), options=options)
    result = cli("transcribe", "film.mkv")
    assert "London" in result.stdout and "Heard track 3" in result.stderr
    assert "It sounds like English" in cli("transcribe", "film.mkv", "--language", "German").stderr
    assert "does not know the language 'zu'" in cli("transcribe", "film.mkv", "--language", "zu", status=2).stderr


def test_speech_that_gives_no_words_in_the_language_asked_for_is_named(cli, monkeypatch):
    monkeypatch.setattr(whisper, "_BRIEF_DOUBT", 0)  # so that Whisper's rough translation is never sure enough
    result = cli("transcribe", recording("line.wav", sound_of(5, {1: TRAIN})), "--language", "German")
    assert not result.stdout.strip() and "line.wav: It sounds like English" in result.stderr


def test_a_late_or_interrupted_track_keeps_the_players_clock():
    recording("line.wav", sound_of(4, {0: TRAIN}))
    gap = "asetpts='if(gte(T,2),PTS+3/TB,PTS)'"
    ffmpeg(*f"-f lavfi -i color=s=32x32:d=12 -itsoffset 1 -i line.wav -af {gap} -c:a pcm_s16le late.mkv".split())
    reader = SoundReader(Path("late.mkv"), 1, RATE, lambda: None)
    loud = np.flatnonzero(np.abs(np.concatenate(list(reader.blocks()))) > 0.02) / RATE
    assert loud[0] == pytest.approx(1, abs=0.2) and np.diff(loud).max() == pytest.approx(3, abs=0.2)
    assert reader.seconds == pytest.approx(8, abs=0.1) and len(reader.damaged) == 1


def test_own_subtitles_come_first_and_follow_their_file(cli, deaf):
    recording("film.mp4", sound_of(5, {1: TRAIN}))
    subtitles("film.sv.srt", (1, 2, "Hej på dig"))
    subtitles("film.2.srt", (1, 2, "Of another film"))
    subtitles("film.en.forced.srt", (1, 2, "Only a sign"))
    assert said("film.mp4", listen=True) == said("film.mp4", language="en") == [(1, plain(TRAIN))]
    deaf()
    assert said("film.mp4") == [(1, "hej på dig")]
    subtitles("film.srt", (3, 4, "<i>This is it.</i>"))
    assert said("film.mp4") == [(3, "this is it")] and said("film.mp4", language="swe") == [(1, "hej på dig")]
    Path("film.srt").write_bytes("1\r\n00:00:02,000 --> 00:00:03,000\r\nIt is a café.\r\n".encode("utf-16"))
    assert said("film.mp4") == [(2, "it is a café")]
    Path("film.srt").write_text("1\n00:00:02,000 -> 00:00:03,000\nBroken\n")
    result = cli("transcribe", "film.mp4")
    assert "film.srt: line 2" in result.stderr and "Hej" in result.stdout


@pytest.mark.parametrize(("name", "codec"), [("own.mkv", "ass"), ("own.mp4", "mov_text")])
def test_a_subtitle_track_is_used_but_not_one_of_descriptions(name, codec, deaf):
    deaf()
    inputs = (
        noise_video(Path("mute.mp4"), seconds=3),
        subtitles("a.srt", (0, 1, "Fog.")),
        subtitles("b.srt", (1, 2, "<b>Hallo</b>\nWelt")),
    )
    tags = "-metadata:s:s:0 title=Descriptions -metadata:s:s:0 handler_name=Descriptions -metadata:s:s:1 language=ger"
    ffmpeg(
        *(word for file in inputs for word in ("-i", file)), *f"-map 0 -map 1 -map 2 -c:s {codec} {tags}".split(), name
    )
    result = vidcap.transcribe(name)
    assert [(row.start, row.caption) for row in result.captions] == [(1, "Hallo\nWelt")] and result.languages == {
        "own": "de"
    }


def test_vidcaps_descriptions_are_not_dialogue_but_a_corrected_transcript_is(cli, chat_server):
    chat_server.answer = lambda number, request: completion(f"A square of colour {number} fills the screen.")
    asked = "--server", chat_server.url, "--model", "mock"
    cli("caption", noise_video(Path("film.mp4"), seconds=3), *asked, "--segments", 1, "--format", "srt", "--sidecar")
    assert said("film.mp4") == said("film.mp4", workdir="another") == []
    Path("film.srt").write_text(Path("film.srt").read_text().replace("00:00:00,000", "00:00:00,200"))
    assert said("film.mp4") == []

    recording("talk.mp4", sound_of(9, {0.5: WEATHER, 5: TRAIN}))
    cli("transcribe", "talk.mp4", "--sidecar")
    Path("talk.srt").write_text(Path("talk.srt").read_text().replace("London", "Luton"))
    assert said("talk.mp4")[1][1].endswith("luton")


def test_wrong_usage(cli):
    recording("a.wav", sound_of(4, {0: TRAIN}))
    assert "not a language" in cli("transcribe", "a.wav", "--language", "xx", status=2).stderr
    assert "not a Whisper model" in cli("transcribe", "a.wav", "--model", "facebook/dinov2-small", status=2).stderr
    assert "Choose another output" in cli("transcribe", "a.wav", "-o", "b.wav", status=2).stderr
    assert "--sidecar" in cli("transcribe", "a.wav", shutil.copy("a.wav", "b.wav"), "-o", "x.srt", status=2).stderr


@given(st.lists(st.tuples(st.integers(5, 1500), st.integers(1, 300)), max_size=6), st.integers(1, 2000))
def test_windows_hold_all_the_speech_once_whatever_the_blocks(runs, block):
    chances = np.array([each for speech, pause in runs for each in [1.0] * speech + [0.0] * pause])
    windows = windows_of(Activity(chances, chances))
    kept = np.concatenate([[], *windows])
    assert (np.diff(kept) > 0).all() and set(np.flatnonzero(chances)) <= set(kept)
    assert all(0 < len(window) * FRAME <= 30 * RATE for window in windows) and sum(batch_sizes(len(windows))) == len(
        windows
    )
    samples = np.arange(len(chances), dtype=np.float32).repeat(FRAME)
    blocks = (samples[at : at + block * FRAME] for at in range(0, len(samples), block * FRAME))
    assert [own[::FRAME].tolist() for own in samples_of(windows, blocks)] == [window.tolist() for window in windows]
