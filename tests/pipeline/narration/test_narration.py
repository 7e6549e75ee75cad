"""`render --speak`, with the real voice, speech detector and ffmpeg. All films are generated."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest

import vidcap
from tests.support import AWKWARD, needs_ffmpeg
from tests.support.awkward import ffmpeg
from tests.support.speech import RATE, heard, levels, loaded_voice, script, talking
from vidcap.configs.options import Narration
from vidcap.configs.pretrained import DEFAULT_VOICE
from vidcap.data.annotations.subtitles import read_script
from vidcap.errors import VidcapError
from vidcap.media import ffmpeg as program
from vidcap.media.render import open_film
from vidcap.pipeline import narration
from vidcap.pipeline.commands.render import write_described
from vidcap.pretrained import piper
from vidcap.pretrained.piper import Voice
from vidcap.text.english import BLANK
from vidcap.text.formats import Caption
from vidcap.workspace import Workdir

pytestmark = needs_ffmpeg
DOOR, BOAT = "A door opens.", "A boat sails away."


@pytest.fixture(autouse=True)
def voice_loaded_once(monkeypatch):
    monkeypatch.setattr(narration, "Voice", loaded_voice)


def speak(film, *cues, output="out.mp4", **options):
    return vidcap.render(film, output, speak=True, script=script(*cues), overwrite=True, **options)


def subtitles(path):
    ffmpeg("-i", path, "found.srt")
    return [(*cue.span, cue.caption) for cue in read_script(Path("found.srt"), 1000)]


def packets(path, **stream):
    with av.open(path) as file:
        return [bytes(packet) for packet in file.demux(**stream)]


def turns_white(path):
    with av.open(path) as file:
        return next(frame.time for frame in file.decode(video=0) if frame.to_ndarray()[0, 0] > 128)


def onset(samples, after=0.0):
    return after + np.flatnonzero(np.abs(samples[0, round(after * RATE) :]) > 0.02)[0] / RATE


def test_it_speaks_in_the_pause_over_a_lowered_programme_and_keeps_the_original(cli):
    film = talking("film.mp4", 9, [0, 5, 7], "-ac 2 -metadata:s:a language=deu")
    shown = cli("render", film, "--speak", "--script", script((0, 4, BOAT), (6.5, 8, DOOR)), "-o", "out.mp4", status=1)
    assert shown.stdout == "Wrote out.mp4 with 1 cue, and dropped 1\n"
    assert f"00:00:06.500: {DOOR} (the dialogue leaves no room)" in shown.stderr and "--pause" in shown.stderr
    ((start, end, text),) = subtitles("out.mp4")
    assert text == BOAT and 2 < start < 2.6 and end < 4.8
    mix, original = heard("out.mp4"), heard(film)
    (hum, voice), (hum_before, dialogue) = levels(mix, start, end), levels(original, 0, 2)
    assert hum - hum_before == pytest.approx(-8, abs=0.5) and voice == pytest.approx(dialogue, abs=3)
    assert levels(mix, 5, 9) == pytest.approx(levels(original, 5, 9), abs=0.3)
    assert packets("out.mp4", video=0) == packets(film, video=0)
    assert packets("out.mp4", audio=1) == packets(film, audio=0)
    with av.open("out.mp4") as file:
        flags = av.stream.Disposition
        assert [(each.disposition, each.language, each.layout.name) for each in file.streams.audio] == [
            (flags.default | flags.visual_impaired | flags.descriptions, "deu", "stereo"),
            (flags(0), "deu", "stereo"),
        ]


@pytest.mark.parametrize("output", ["out.mp4", "out.webm"])
def test_with_pause_all_is_spoken_and_the_tracks_wait_with_the_picture(output):
    film = talking("film.mkv", 5, [0, 3], "-c:a flac", hum=0)
    result = speak(film, (0.5, 1, BOAT), (1, 2, DOOR), (4.9, 5, BOAT), output=output, pause=True, rate=0.8)
    assert [cue.caption for cue in result.cues] == [BOAT, DOOR, BOAT]
    mix, original, white = heard(output), heard(output, 1), turns_white(output)
    for cue in result.cues:
        assert levels(original, cue.start, cue.end)[1] < -70 < -45 < levels(mix, cue.start, cue.end)[1]
    lag = onset(heard(film), 2.9) - turns_white(film)
    assert white > 5 and onset(original, white - 0.1) - white == pytest.approx(lag, abs=0.02)
    assert onset(mix, white - 0.1) - white == pytest.approx(lag, abs=0.02)
    with av.open(output) as file:
        assert [frame.time for frame in file.decode(video=0)][-1] > result.cues[-1].end


@pytest.mark.parametrize(("name", "output"), [("late.mkv", "out.mp4"), ("late.ts", "out.mkv")])
def test_sound_that_starts_late_is_heard_and_mixed_at_its_time(name, output):
    talking("film.mp4", 7, [0], hum=0)
    ffmpeg(*f"-i film.mp4 -itsoffset 2 -i film.mp4 -map 0:v -map 1:a -t 7 -c copy {name}".split())
    (cue,) = speak(name, (2, 6, DOOR), output=output).cues
    assert not 0.9 < cue.start < 4
    assert onset(heard(output), 1.9) == pytest.approx(onset(heard(output, 1), 1.9), abs=0.03)


def test_the_default_track_is_described_and_surround_sound_has_the_voice_in_its_centre():
    talking("a.mkv", 4, [0, 2])
    inputs = "-i a.mkv -f lavfi -i anullsrc=cl=5.1:d=4 -map 0 -map 1 -c:v copy -c:a ac3"
    ffmpeg(*inputs.split(), *"-disposition:a:0 0 -disposition:a:1 default film.mkv".split())
    assert speak("film.mkv", (1, 3, DOOR), output="out.mkv").cues[0].start == 1
    assert [len(heard("out.mkv", track)) for track in range(3)] == [6, 6, 2]
    assert (np.abs(heard("out.mkv")).max(1) > 0.01).tolist() == [False, False, True, False, False, False]


@pytest.mark.parametrize("output", ["out.m4a", "out.mp3"])
def test_sound_alone_never_clips(output):
    speak(talking("film.mkv", 3, [], "-c:a flac", hum=1), (0.5, 3, DOOR), output=output)
    assert 0.6 < np.abs(heard(output)).max() < 1
    with av.open(output) as file:
        assert len(file.streams) == 1 and file.duration / 1e6 == pytest.approx(3, abs=0.1)


def test_a_silent_video_gets_a_track_and_only_new_words_are_spoken_again(monkeypatch, work):
    said, real = [], Voice.speak
    monkeypatch.setattr(Voice, "speak", lambda self, text: said.append(text) or real(self, text))
    film = talking("film.mp4", 6, [], "-an")
    usual = speak(film, (0, 3, DOOR), (3, 6, "A coat sails away.")).cues[0]
    fast = speak(film, (0, 3, DOOR), (3, 6, BOAT), rate=2).cues[0]
    assert len(said) == 3 and said[-1] == BOAT and fast.end == pytest.approx(usual.end / 2, abs=0.002)
    mix = heard("out.mp4")
    assert levels(mix, fast.end + 0.05, 2.9)[1] < -70 < -45 < levels(mix, 0, fast.end)[1]
    for path in work.glob("speech/*"):
        path.write_bytes(path.read_bytes()[:999] + b"damage" + path.read_bytes()[1005:])
    assert speak(film, (0, 3, DOOR)).cues[0].end == pytest.approx(usual.end, abs=0.2) and said[3:] == [DOOR]


def test_text_is_only_text():
    voice, text = loaded_voice(DEFAULT_VOICE), "-i '$(x)'; [[a]] &"
    assert len(voice.speak("[[www]]")) == len(voice.speak("www"))
    film = talking("./-a'b:[c].mp4", 6, [], "-an")
    assert [cue.caption for cue in speak(film, (0, 5, text), (5, 6, "...")).cues] == [text]


def test_a_models_words_may_be_cut_or_left_out_and_a_persons_never(caplog):
    film = open_film(talking("film.mp4", 5, [2.7]), Path("a.m4a"), speak=True)
    long = "A man is reading a book in a quiet old library beside the river."

    def rendered(*rows):
        rows = [Caption("", "", text, 0, 2, corrected) for text, corrected in rows]
        result = write_described(film, rows, Path("a.m4a"), narration.Narrator(Narration(), Workdir.at(None)))
        return [[row.caption for row in each] for each in (result.cues, result.dropped)]

    assert rendered((BLANK, False), (long, False), (long, False)) == [["A man is reading a book."], []]
    assert all(cause in caplog.text for cause in ("(the screen is blank)", "no room for all of it", "(it repeats"))
    assert rendered((long, True), (DOOR, True)) == [[DOOR], [long]]


@pytest.mark.parametrize(
    ("starts", "text", "message"),
    [
        ([0], DOOR, "the dialogue leaves no room. Pass `--pause`"),
        ([], 3 * BOAT, "take longer to say than their time allows. Pass `--pause`"),
        ([], "\u266a\u266a", "descriptions say nothing"),
    ],
)
def test_if_nothing_would_be_spoken_nothing_is_written(starts, text, message, cli):
    film = talking("film.mp4", 2, starts)
    said = cli("render", film, "--speak", "--script", script((0, 2, text)), "-o", "out.mp4", status=1).stderr
    assert message in " ".join(said.split()) and not Path("out.mp4").exists()


def test_only_a_persons_dropped_cue_is_a_failure(caplog):
    film = open_film(talking("film.mp4", 2, [], "-an"), Path("a.m4a"), speak=True)
    for own in (False, True):
        rows = [Caption("", "", BOAT, 0, 2, own), Caption("", "", "A green gate swings shut.", 0, 2, True)]
        result = write_described(film, rows, Path("a.m4a"), narration.Narrator(Narration(), Workdir.at(None)))
        assert len(result.dropped) == 1 and bool(result.failed) == own
    assert "other descriptions take up its time" in caplog.text and "dialogue" not in caplog.text


def test_the_voice_reads_as_people_do_and_the_subtitles_stay_as_written():
    texts = ["\u266a It costs *$20*. \u266a", "It costs twenty dollars."]
    first, second = speak(talking("film.mp4", 8, [], "-an"), (0, 4, texts[0]), (4, 8, texts[1])).cues
    assert first.end - first.start == pytest.approx(second.end - second.start, abs=0.15)
    assert [text for *_, text in subtitles("out.mp4")] == texts


@pytest.mark.parametrize(
    ("change", "message"),
    [({"phoneme_type": "japanese"}, r"pip install 'piper-tts\[ja\]'"), ({"espeak": {"voice": "xx"}}, "cannot speak")],
)
def test_a_voice_that_cannot_speak_says_why(change, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopenjtalk", None)
    model, config = piper._download(DEFAULT_VOICE)
    shutil.copy(model, "a.onnx")
    Path("a.onnx.json").write_text(json.dumps(json.loads(config.read_bytes()) | change))
    with pytest.raises(VidcapError, match=f"a.onnx: .*{message}"):
        Voice("a.onnx")


def test_a_models_captions_are_spoken(project):
    result = vidcap.render("videos/clip0.mp4", "out.mp4", speak=True, pause=True, segments=2, model=vidcap.load())
    assert [text for *_, text in subtitles("out.mp4")] == [result.cues[0].caption] == [project["clip0"]]


def test_a_script_alone_gives_subtitles_and_loads_no_torch():
    text = "2\n0:00:01,0 --> 0:00:01,5\nNone\n\n1\n0:00:00,0 --> 0:00:01,0\n<i>Caf\xe9</i>\n"
    Path("a.srt").write_text(text, encoding="utf-16", newline="\r\n")
    shutil.copy(AWKWARD / "h264.avi", "a.avi")
    code = "import sys, vidcap; vidcap.render('a.avi', 'a.mkv', script='a.srt'); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert subtitles("a.mkv") == [(0, 1, "Caf\xe9"), (1, 1.5, "None")]


@pytest.mark.parametrize(
    ("text", "options", "status", "message"),
    [
        ("Just some words.", "", 1, "a.vtt: it holds no cues"),
        ("\0\1\2", "", 1, "a.vtt: it holds NUL"),
        ("00:00.0 -> 00:01.0\nA", "", 1, "a.vtt: line 1: expected a cue's times"),
        ("00:01.0 --> 00:00.5\nA", "", 1, "before it starts"),
        ("00:01.0 --> 01:00.0\nA", "", 1, "a.vtt: line 1: the cue runs to 00:01:00.000, past the end"),
        ("00:00.0 --> 00:01.0\n\u4e00\u4e2a\u7537\u4eba", "", 1, "is an English voice"),
        (None, "--script b.vtt", 1, "b.vtt: No such file"),
        (None, "--voice alice", 1, "'alice' is not a Piper voice"),
        (None, "--voice b.onnx", 1, "b.onnx: there is no such file"),
        (None, "--voice a.onnx", 1, "a.onnx: this is not a Piper voice"),
        (None, "--rate nan", 2, "from 0.5 to 3"),
        (None, "--model sibnet", 2, "takes the place of a model"),
        (None, "--burn -o out.mp3", 2, "without `--burn`"),
    ],
)
def test_bad_input_is_named_before_any_work(text, options, status, message, cli, work):
    Path("a.vtt").write_text(text or "00:00.0 --> 00:01.0\nA", encoding="utf-8")
    for name in ("a.onnx", "a.onnx.json"):
        Path(name).write_text("{}")
    command = ["render", AWKWARD / "h264.avi", "--speak", "--script", "a.vtt", "-o", "out.mp4", *options.split()]
    assert message in cli(*command, status=status).stderr
    assert not work.exists() and not list(Path().glob("out.*"))


def test_what_is_missing_is_named_before_a_model_is_loaded(cli, monkeypatch):
    command = ["render", AWKWARD / "h264.avi", "--model", "no-such-run", "-o", "out.mp4"]
    assert "`--pause` goes with `--speak`" in cli(*command, "--pause", status=2).stderr
    monkeypatch.setitem(sys.modules, "piper", None)
    assert "'.[speech]'" in cli(*command, "--speak", status=1).stderr
    abilities = program._abilities
    monkeypatch.setattr(program, "_abilities", lambda *key: abilities(*key) - {"alimiter"})
    assert "`--speak` needs the alimiter filter" in cli(*command, "--speak", status=1).stderr


def test_an_interruption_leaves_the_earlier_output(monkeypatch):
    def interrupted(*arguments):
        assert write(*arguments) is None
        raise KeyboardInterrupt

    write, film = program.write, talking("film.mp4", 2, [], "-an")
    Path("made").mkdir()
    shutil.copy(film, "made/out.mp4")
    monkeypatch.setattr(program, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        speak(film, (0, 2, DOOR), output="made/out.mp4")
    assert [path.read_bytes() for path in Path("made").iterdir()] == [film.read_bytes()]
