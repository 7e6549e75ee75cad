"""`render` only adds: all that a film holds comes out with it, in step, or is named. All films are generated."""

import contextlib
import json
import re
import struct
import subprocess
import unicodedata
from pathlib import Path

import av
import numpy as np
import pytest

import vidcap
from tests.support import needs_ffmpeg
from tests.support.awkward import ffmpeg
from tests.support.speech import RATE, heard, loaded_voice, script, talking
from vidcap.errors import VidcapError
from vidcap.media import ffmpeg as program
from vidcap.media.pyav.contents import write_cues
from vidcap.pipeline import narration
from vidcap.text.cues import Cue
from vidcap.text.formats import JOINER, clock

pytestmark = needs_ffmpeg
DATE = "2011-03-05T14:15:16"
ENGLISH = [(0.2, 1.9, "Tell me\n<i>now</i>"), (3.003, 4.5, "What you saw")]  # the picture turns white at 3.003 s
FRENCH = [(3.003, 4, "Ce que tu as vu")]
CHAPTERS = "".join(
    f"[CHAPTER]\nTIMEBASE=1/1000\nSTART={start}\nEND={end}\ntitle={title}\n"
    for start, end, title in [(0, 3003, "Dark"), (3003, 8000, r"Light\; a\=b")]
)
DOOR = "A door opens."


@pytest.fixture(autouse=True)
def voice_loaded_once(monkeypatch):
    monkeypatch.setattr(narration, "Voice", loaded_voice)


def srt(name, cues):
    blocks = (f"1\n{clock(start, ',')} --> {clock(end, ',')}\n{text}\n\n" for start, end, text in cues)
    Path(name).write_text("".join(blocks), encoding="utf-8")
    return name


def plain(name, seconds=4, options="", picture="s=32x32:r=10"):
    ffmpeg(*f"-f lavfi -i color={picture}:d={seconds} {options} -preset ultrafast".split(), name)
    return name


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("films")):
        return {suffix: Path(whole_film(suffix)).absolute() for suffix in (".mp4", ".mkv")}


def whole_film(suffix):
    """Both sound tracks are silent from 2 s until the picture turns white."""
    talking("talk.mov", 8, [0, 3], "-c:a pcm_s16le", hum=0)
    ffmpeg(*"-f lavfi -i color=red:s=16x16 -frames:v 1 cover.jpg".split())
    Path("tags.txt").write_text(f";FFMETADATA1\ntitle=Harbour\ncreation_time={DATE}Z\ndate=2011\n{CHAPTERS}")
    inputs = f"-i talk.mov -f lavfi -i sine=d=8,volume=0:enable=lt(t\\,3) -i {srt('a.srt', ENGLISH)} "
    inputs += f"-i {srt('b.srt', FRENCH)} -i tags.txt"
    options = "-map 0 -map 1 -map 2 -map 3 -map_metadata 4 -map_chapters 4 -c:v copy -c:a aac -disposition:a:0 default "
    options += "-disposition:a:1 comment -disposition:s:0 default -disposition:s:1 forced"
    name = "handler_name" if suffix == ".mp4" else "title"
    for track, language, title in [
        ("a:0", "eng", "Main"),
        ("a:1", "ita", "Notes"),
        ("s:0", "eng", "SDH"),
        ("s:1", "fra", "VF"),
    ]:
        options += f" -metadata:s:{track} language={language} -metadata:s:{track} {name}={title}"
    if suffix == ".mp4":
        cover = f"-i cover.jpg {options} -map 5 -disposition:v:1 attached_pic -c:s mov_text"
    else:
        cover = f"{options} -attach cover.jpg -metadata:s:t mimetype=image/jpeg"
    ffmpeg(*f"{inputs} {cover} film{suffix}".split())
    return f"film{suffix}"


def probed(path):
    command = ["ffprobe", "-v", "error", "-show_format", "-show_streams", "-show_chapters", "-of", "json", path]
    return json.loads(subprocess.check_output(command))


def tags_of(found):
    return {name.lower(): value for name, value in found.get("tags", {}).items()}


def tracks(path, kind):
    """The language, title and dispositions of each."""
    streams = [(tags_of(each), each["disposition"]) for each in probed(path)["streams"] if each["codec_type"] == kind]
    return [
        (
            tags.get("language", "und"),
            tags.get("title") or tags.get("handler_name"),
            {name for name in flags if flags[name]},
        )
        for tags, flags in streams
    ]


def cues_of(path, track=0):
    command = ["ffmpeg", "-v", "error", "-copyts", "-i", path, "-map", f"0:s:{track}", "-f", "srt", "-"]
    found = re.findall(r"(\S+) --> (\S+)\n(.*?)\n\n", subprocess.check_output(command, encoding="utf-8"), re.DOTALL)
    return [(seconds(start), seconds(end), text) for start, end, text in found]


def seconds(clock):
    return round(float(np.dot([float(part) for part in clock.replace(",", ".").split(":")], [3600, 60, 1])), 3)


def covers(path):
    with av.open(path) as file:
        streams = [each for each in file.streams.video if each.disposition & av.stream.Disposition.attached_pic]
        return [bytes(packet) for packet in file.demux(streams) if packet.size] if streams else []


def turns_white(path, track=0):
    with av.open(path) as file:
        return next(frame.time for frame in file.decode(video=track) if frame.to_ndarray()[0, 0] > 128)


def onset(path, track, after):
    return after + np.flatnonzero(np.abs(heard(path, track)[0, round(after * RATE) :]) > 0.02)[0] / RATE


@pytest.mark.parametrize("mode", ["subtitles", "speak", "pause"])
@pytest.mark.parametrize(("given", "suffix"), [(a, b) for a in (".mp4", ".mkv") for b in (".mp4", ".mkv")])
def test_a_whole_film_comes_out_whole_and_in_step(given, suffix, mode, films):
    film, output, speak = films[given], f"out{suffix}", mode != "subtitles"
    cues = [(0.3, 0.6, "A tall grey heron lands on the pier.")] * (mode == "pause") + [(5.5, 8, DOOR)]
    result = vidcap.render(film, output, script=script(*cues), speak=speak, pause=mode == "pause")
    held = sum(length for _, length in result.holds)
    assert not result.left_out and not result.dropped and (held > 2) == (mode == "pause")

    sounds, subtitles = tracks(output, "audio"), tracks(output, "subtitle")
    assert sounds[speak:] == [("eng", "Main", set() if speak else {"default"}), ("ita", "Notes", {"comment"})]
    assert not speak or (sounds[0][:2] == ("eng", "Audio description") and "default" in sounds[0][2])
    assert subtitles == [("eng", "SDH", {"default"}), ("fra", "VF", {"forced"}), ("und", "Descriptions", set())]
    found = probed(output)
    tags = tags_of(found["format"])
    assert (tags["title"], tags["date"], tags["creation_time"][:19]) == ("Harbour", "2011", DATE)
    assert covers(output) == [film.with_name("cover.jpg").read_bytes()]
    assert [each["tags"]["title"] for each in found["chapters"]] == ["Dark", "Light; a=b"]

    white = turns_white(output)
    assert white == pytest.approx(turns_white(film) + held, abs=0.05)
    for track in (0, 1):
        lag = onset(film, track, 2.8) - turns_white(film)
        assert onset(output, track + speak, white - 0.2) - white == pytest.approx(lag, abs=0.03)
    english, french, described = (cues_of(output, track) for track in range(3))
    assert [text for *_, text in english + french] == [text for *_, text in ENGLISH + FRENCH]
    assert [english[1][0], french[0][0]] == pytest.approx([white] * 2, abs=0.034)  # within a frame
    assert float(found["chapters"][1]["start_time"]) == pytest.approx(3.003 + held, abs=0.002)
    assert english[1][1] - english[1][0] == pytest.approx(1.497, abs=0.002)
    assert float(found["chapters"][1]["end_time"]) == pytest.approx(8 + held, abs=0.1)
    assert english[0][1] == pytest.approx(1.9 + sum(length for at, length in result.holds if at < 1.9), abs=0.05)
    assert described[-1] == (pytest.approx(5.5 + held, abs=0.05), pytest.approx(result.cues[-1].end, abs=0.05), DOOR)


@pytest.mark.parametrize("output", ["out.m4a", "out.mp3"])
def test_sound_alone_keeps_the_tags_the_chapters_and_the_cover(output, films):
    vidcap.render(films[".mkv"], output, script=script((5.5, 8, DOOR)), speak=True)
    found = probed(output)
    assert tags_of(found["format"])["title"] == "Harbour" and len(found["chapters"]) == 2
    assert [each["codec_type"] for each in found["streams"] if each["codec_type"] != "data"] == ["audio", "video"]


@pytest.mark.parametrize(("output", "burn"), [("out.webm", False), ("out.mov", True)])
def test_what_a_container_cannot_hold_is_named(output, burn, cli, films):
    said = cli("render", films[".mkv"], "--script", script((5, 6, DOOR)), "-o", output, *["--burn"] * burn).stderr
    assert "cover 1 (cover.jpg, mjpeg)" in " ".join(said.split())
    assert [text for *_, text in cues_of(output, 1)] == [FRENCH[0][2]]
    assert len(tracks(output, "subtitle")) == 3 - burn


def test_a_phones_tags_are_kept():
    tags = {"com.apple.quicktime.location.ISO6709": "+48.8577+002.2950/", "com.apple.quicktime.model": "a=b;c\n#d"}
    options = [word for name, value in tags.items() for word in ("-metadata", f"{name}={value}")]
    options += f"-metadata creation_time={DATE}Z -timecode 01:00:00:00 -movflags use_metadata_tags".split()
    ffmpeg("-i", plain("a.mp4", picture="s=32x32:r=25"), "-c", "copy", *options, "phone.mov")
    assert not vidcap.render("phone.mov", "out.mp4", script=script((0, 1, DOOR))).left_out
    with av.open("out.mp4") as file:
        assert tags.items() <= file.metadata.items() and file.metadata["creation_time"][:19] == DATE
        assert file.streams.video[0].metadata["timecode"] == "01:00:00:00"


def test_a_cameras_telemetry_is_kept_or_named():
    Path("tags.txt").write_text(f";FFMETADATA1\n{CHAPTERS}")
    film = plain("a.mp4", 8, "-i tags.txt -map_chapters 1")  # its chapters are a data track
    options = "-map 0 -map_chapters -1 -c copy -tag:d gpmd -metadata:s:d".split()
    ffmpeg("-i", film, *options, "handler_name=GoPro MET", "camera.mp4")
    assert not vidcap.render("camera.mp4", "out.mp4", script=script((0, 1, DOOR))).left_out
    assert probed("out.mp4")["streams"][-1]["codec_tag_string"] == "gpmd"
    assert vidcap.render("camera.mp4", "out.mkv", script="script.vtt").left_out == ["data track 1 (eng, bin_data)"]


def picture_subtitles(name, *spans):
    """Blu-ray subtitles that show a small block."""

    def segment(time, kind, data):
        return b"PG" + struct.pack(">IIBH", round(time * 90_000), 0, kind, len(data)) + data

    content, rows = b"", b"\1\1\1\1\0\0" * 4
    for start, end in spans:
        content += segment(start, 0x16, struct.pack(">HHBHBBBBHBBHH", 32, 32, 16, 0, 128, 0, 0, 1, 0, 0, 0, 8, 8))
        content += segment(start, 0x14, bytes([0, 0, 1, 235, 128, 128, 255]))
        content += segment(start, 0x15, struct.pack(">HBBBHHH", 0, 0, 0xC0, 0, len(rows) + 4, 4, 4) + rows)
        content += segment(start, 0x80, b"")
        content += segment(end, 0x16, struct.pack(">HHBHBBBB", 32, 32, 16, 1, 0, 0, 0, 0)) + segment(end, 0x80, b"")
    Path(name).write_bytes(content)
    return name


def test_styled_and_picture_subtitles_fonts_and_a_second_picture_wait_with_a_hold():
    talking("talk.mkv", 5, [0], "-c:a flac")
    ffmpeg("-i", srt("a.srt", [(3, 4, '<font color="#ff0000">Red</font>'), (3.5, 4.5, "Both")]), "a.ass")
    Path("a.ttf").write_bytes(b"a font")
    inputs = (
        f"-copyts -i talk.mkv -i a.ass -i {picture_subtitles('a.sup', (3, 4))} -map 0 -map 0:v -map 1 -map 2 -c copy"
    )
    ffmpeg(*f"{inputs} -attach a.ttf -metadata:s:t mimetype=font/ttf film.mkv".split())
    cues = script((0, 0.2, "A tall grey heron lands on the pier."))

    result = vidcap.render("film.mkv", "out.mkv", script=cues, speak=True, pause=True)
    ((_, held),) = result.holds
    assert not result.left_out and turns_white("out.mkv", 1) == pytest.approx(turns_white("out.mkv"), abs=0.04)
    with av.open("film.mkv") as before, av.open("out.mkv") as after:
        assert after.streams.attachments[0].data == b"a font"
        assert after.streams.subtitles[0].codec_context.extradata == before.streams.subtitles[0].codec_context.extradata
        old, new = ([each for each in file.demux(subtitles=(0, 1)) if each.size] for file in (before, after))
        assert len(old) > 3 and sorted(map(bytes, new)) == sorted(map(bytes, old))
        assert [each.pts for each in new] == pytest.approx([each.pts + 1000 * held for each in old], abs=30)

    left_out = vidcap.render("film.mkv", "out.mp4", script=cues).left_out
    assert left_out == ["subtitle track 2 (hdmv_pgs_subtitle)", "attachment 1 (a.ttf)"]
    assert [re.sub("<.*?>", "", text) for *_, text in cues_of("out.mp4")] == ["Red", "Red\nBoth", "Both"]


def test_dvd_subtitles_go_into_mp4():
    film = plain("a.mkv", 5, f"-copyts -i {picture_subtitles('a.sup', (1, 2), (3, 4))} -map 0 -map 1 -c:s dvdsub")
    assert not vidcap.render(film, "out.mp4", script=script((0, 1, DOOR))).left_out
    with av.open("out.mp4") as file:
        assert [float(each.pts * each.time_base) for each in file.demux(subtitles=0) if each.size] == [1, 3]


def test_in_mp4_cues_that_overlap_are_all_shown():
    cues = script((0, 3, "Snow falls."), (1, 2, "A fox."), (1, 2, "A hare."), (2.5, 4, "Dusk."))
    vidcap.render(plain("a.mp4"), "out.mp4", script=cues)
    assert cues_of("out.mp4") == [
        (0, 1, "Snow falls."),
        (1, 2, "Snow falls.\nA fox.\nA hare."),
        (2, 2.5, "Snow falls."),
        (2.5, 3, "Snow falls.\nDusk."),
        (3, 4, "Dusk."),
    ]


def test_in_mp4_hours_may_pass_before_a_cue_and_during_one():
    own, added = [(5000, 5001.5, "Late")], [(1, 2, "One"), (4400, 7000, "Two")]
    film = plain("a.mkv", 7200, f"-i {srt('a.srt', own)}", "s=16x16:r=1/60")
    vidcap.render(film, "out.mp4", script=script(*added))
    assert [cues_of("out.mp4", track) for track in (0, 1)] == [own, added]


def test_a_copy_with_a_misplaced_cue_is_not_kept(monkeypatch):
    write = program.write

    def misplacing(source, plan, output):
        write_cues([Cue(0, 1, DOOR)], plan.streams[-1].origin)
        return write(source, plan, output)

    monkeypatch.setattr(program, "write", misplacing)
    with pytest.raises(VidcapError, match=r"a\.mp4: .*the cue at 00:00:03\.000"):
        vidcap.render(plain("a.mp4"), "out.mp4", script=script((3, 4, DOOR)))
    assert not Path("out.mp4").exists()


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "out.webm"])
def test_any_words_pass_the_check_of_the_copy(output):
    texts = ["1984", "<b>x</b> {\\an8} \\N &amp; a --> b", "😀 הים", "...", "門" * 10_000]
    film = plain("a.mkv", 5, f"-i {srt('a.srt', [(0, 1, 'I <3 R&D')])}")
    assert not vidcap.render(film, output, script=script(*((n, n + 1, text) for n, text in enumerate(texts)))).left_out
    assert cues_of(output, 0) == [(0, 1, "I <3 R&D")]
    assert [unicodedata.normalize("NFKC", text).replace(JOINER, "") for *_, text in cues_of(output, 1)] == texts


def test_closed_captions_become_a_track_when_the_picture_is_encoded():
    plain("a.h264", options="-x264-params aud=1")
    frames = Path("a.h264").read_bytes().split(b"\0\0\0\1\x09")[1:]
    load, row, show, erase = b"\x14\x20", b"\x14\x70", b"\x14\x2f", b"\x14\x2c"  # in CEA-608
    codes = {5: load, 6: row, 7: b"He", 8: b"y!", 10: show, 20: erase, 25: load, 26: row, 27: b"Go", 30: show}
    for number, frame in enumerate(frames):
        pair = bytes(byte | 128 * (byte.bit_count() % 2 == 0) for byte in codes.get(number, bytes(2)))
        message = b"\0\0\1\x06\x04\x0e\xb5\0\x31GA94\x03\xc1\xff\xfc" + pair + b"\xff\x80"
        at = re.search(b"\0\0\1[\x41\x65]", frame).start()
        frames[number] = b"\0\0\0\1\x09" + frame[:at] + message + frame[at:]
    Path("a.h264").write_bytes(b"".join(frames))
    ffmpeg(*"-r 10 -i a.h264 -c copy tv.mp4".split())
    vidcap.render("tv.mp4", "out.mkv", script=script((0, 1, DOOR)), burn=True)
    assert cues_of("out.mkv") == [(1, 2, "Hey!"), (3, 4, "Go")]


def ink(text, size, time=0.5, options=""):
    """Which pixels are lettering."""
    film = plain("a.mp4", 1, options, f"s={size}:r=2")
    vidcap.render(film, "out.mp4", script=script((time - 0.5, time + 0.5, text)), burn=True, overwrite=True)
    with av.open("out.mp4") as file:
        return next(each for each in file.decode(video=0) if each.time >= time).to_ndarray(format="gray") > 50


@pytest.mark.parametrize("size", ["180x320", "320x180"])
@pytest.mark.parametrize(
    "text", ["猫" * 60 + "。", "W" * 70, "Щ" + "шю" * 40, "https://" + "m.a/" * 30, "Many words. " * 150]
)
def test_burnt_text_lies_inside_the_picture(text, size):
    found = ink(text, size)
    assert found.any() and found.sum() == found[3:-3, 3:-3].sum()


@pytest.mark.parametrize(("text", "side"), [("שלום לך....", 0), ("TV שלום לך....", 0), ("Hold it....", -1)])
def test_a_burnt_sentence_ends_where_its_script_ends(text, side):
    found = ink(text, "640x360")
    edge = np.flatnonzero(found.any(0))[side]
    assert found[:, edge - 8 : edge + 8].any(1).sum() < found.any(1).sum() / 3  # dots are low


def test_a_cue_is_drawn_while_the_sound_outlasts_the_picture():
    assert ink(DOOR, "320x180", 2.5, "-f lavfi -i sine=d=3").any()
