"""What `render` makes of a film's own words: titles are read out, and the dialogue becomes a track."""

from pathlib import Path

import pytest

import vidcap
from tests.support import needs_ffmpeg
from tests.support.awkward import ffmpeg
from tests.support.chat_server import completion
from tests.support.speech import loaded_voice, script
from tests.support.words import TRAIN, recording, sound_of, titled_video
from vidcap.errors import UsageError
from vidcap.media.keeping import title_of
from vidcap.media.pyav.contents import read_contents
from vidcap.pipeline import narration

pytestmark = needs_ffmpeg


@pytest.fixture
def film(monkeypatch):
    monkeypatch.setattr(narration, "Voice", loaded_voice)
    name = "MARISOL OKONJO\nMarine biologist"
    titles = (4, 7, name, (60, 100), 20), (9, 12, "London", (110, 70), 26), (14, 17, name, (60, 100), 20)
    picture, sound = titled_video("picture.mp4", 18, *titles), recording("sound.wav", sound_of(18, {10: TRAIN}))
    ffmpeg("-i", picture, "-i", sound, "-c:v", "copy", "film.mp4")
    return Path("film.mp4")


def tracks(path):
    return {title_of(part): part for part in read_contents(Path(path)).of("subtitle")}


def test_a_title_is_read_out_once_unless_the_dialogue_says_it(film, chat_server):
    chat_server.answer = lambda number, request: completion("Stripes move past.")
    rendered = vidcap.render(film, "out.mp4", speak=True, segments=18, server=chat_server.url, model="mock")
    assert [(round(row.start), row.caption) for row in rendered.cues] == [
        (0, "Stripes move past."),
        (4, "Text reads: Marisol Okonjo, Marine biologist."),
    ]
    own = vidcap.render(film, "own.mp4", speak=True, script=script((0, 3, "A door opens.")))
    assert [row.caption for row in own.cues] == ["A door opens."]


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv"])
def test_the_dialogue_is_a_track_that_waits_with_the_film_and_is_added_once(film, output):
    pause = output == "out.mkv"
    cues = script((0, 1, "A door opens. " * (20 if pause else 1)))
    rendered = vidcap.render(film, output, script=cues, transcribe=True, speak=True, pause=pause)
    dialogue, held = tracks(output)["Dialogue"], sum(seconds for at, seconds in rendered.holds if at <= 10)
    assert [cue.caption for cue in dialogue.cues] == [TRAIN] and dialogue.tags["language"] == "eng"
    assert dialogue.cues[0].start == pytest.approx(10 + held, abs=0.4) and "Descriptions" in tracks(output)
    assert bool(held) == pause

    vidcap.render(output, "again.mkv", script=cues, transcribe=True)
    assert [title_of(part) for part in read_contents(Path("again.mkv")).of("subtitle")].count("Dialogue") == 1
    with pytest.raises(UsageError, match="holds no subtitles"):
        vidcap.render(film, "out.mp3", script=cues, transcribe=True, speak=True)
