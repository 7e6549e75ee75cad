"""Indexing and finding speech and text on screen. The videos are generated, and most speech is in their subtitles."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vidcap
from tests.support import needs_ffmpeg, stored
from tests.support.colours import colour_video, plain
from tests.support.words import TRAIN, recording, sound_of, subtitles, titled_video
from vidcap.files import file_digest
from vidcap.pipeline.erasing import erase
from vidcap.pipeline.screen_text import stored_titles
from vidcap.pipeline.searching.phrases import Phrase, terms_of
from vidcap.pretrained.ocr import Ocr
from vidcap.workspace import Workdir

LINES = (
    (10, 13, "I never wanted to come back"),
    (13, 16, "to this harbour, Captain Marsh."),
    (40, 44, "My doctor says that I must rest for a week."),
    (60, 63, "The red boat sails at twenty-one hundred."),
)


@pytest.fixture
def film(colour_sight):
    colour_video(Path("videos/film.mp4"), ("green", 70))
    colour_video(Path("videos/wall.mp4"), ("red", 3))
    return subtitles("videos/film.srt", *LINES)


def good(text):
    return [(hit.id, hit.matched, round(hit.start or 0)) for hit in vidcap.search(text) if hit.good]


def titles(path):
    assert not vidcap.index(path, only="text").failed
    return [(each.start, each.end, each.caption) for each in stored_titles(file_digest(path), Workdir.at(None))]


def test_a_line_is_found_by_its_words_and_by_its_meaning(film, cli):
    cli("index", "videos")
    hit = json.loads(cli("search", "come back to this harbour", "--format", "jsonl").stdout.splitlines()[0])
    assert (hit["id"], hit["matched"], hit["end"], hit["good"]) == ("film", "speech", 16, True)
    assert hit["quote"] == "I never wanted to come back to this harbour, Captain Marsh." and 10.5 < hit["start"] < 12
    assert cli("search", "captain marsh").stdout.splitlines()[0].split("\t")[6:] == ["speech", LINES[1][2]]
    assert good("never wished to come back to this harbor") == [("film", "speech", 10)]
    assert good("a physician told me to take some days off") == [("film", "speech", 40)]
    assert good("the red boat") == [("film", "speech", 60), ("wall", "sight", 0)] and good("sails at 21")
    assert good("wall") == [("wall", "name", 0)]
    for absent in ("to this harbour, Captain Webb", "captain webb", "the boat sails at 22 hundred", "of the", '" OR *'):
        assert not good(absent), absent


def test_a_library_gains_only_what_it_lacks(film, cli, work):
    assert cli("index", "videos", "--only", "speech").stdout == "2 done, 0 cached, 0 failed\n"
    assert good("must rest") and not good("green") and not (work / "features").exists()
    cli("index", "videos", "--only", "sight")
    before = stored(work)
    assert len(vidcap.index("videos").done) == 2 and len(vidcap.index("videos").cached) == 2
    assert {path.parent.name for path, state in stored(work).items() if before.get(path) != state} == {
        "screen_text",
        "index",
    }

    subtitles(film, (5, 8, "Nobody has seen the lighthouse keeper."))
    assert vidcap.index("videos").done == ["film"] and good("lighthouse keeper") and not good("must rest")
    assert "Did you mean 'speech'" in cli("index", "videos", "--only", "sight,speach", status=2).stderr


def test_the_index_is_made_again_and_forgets_what_is_erased(film, work):
    vidcap.index("videos", only="speech")
    shutil.rmtree(work / "index")
    assert good("must rest")
    (words := work / "index/words.sqlite").write_bytes(b"rubbish" * 300)
    assert good("must rest") and b"harbour" in words.read_bytes()
    digest = file_digest(Path("videos/film.mp4"))
    Path("videos/film.mp4").unlink()
    assert not good("must rest")
    erase([digest], Workdir.at(None))
    assert not [path for path in work.rglob("*") if path.is_file() and b"harbour" in path.read_bytes()]


def test_other_scripts_and_meaning_across_languages():
    lines = [
        "國務院沒有透露誰將前往",
        "キャンプの外れの電柱",
        "Vår husläkare börjar bli gammal.",
        "मौसम कल ठंडा रहेगा",
        "내일 서울에서 만나요",
    ]
    subtitles("film.srt", *((10 * n, 10 * n + 1, line) for n, line in enumerate(lines)))
    vidcap.index(colour_video(Path("film.mp4"), ("green", 50)), only="speech")
    for number, text in enumerate(["国务院", "電柱", "HUSLAKARE", "ठंडा", "서울"]):
        assert good(text)[0] == ("film", "speech", 10 * number)
    assert good("our family doctor is getting old") == [("film", "speech", 20)]


@needs_ffmpeg
def test_shards_add_up_and_a_sound_file_is_found(colour_sight):
    recording("videos/one.opus", sound_of(6, {2: TRAIN}))
    for colour in ("red", "green", "blue"):
        colour_video(Path(f"videos/{colour[0]}.mp4"), (colour, 1))
    Path("videos/stills").mkdir()
    for number in range(12):
        Image.fromarray(plain("white")).save(f"videos/stills/frame{number}.png")
    parts = [vidcap.index("videos", shard=f"{number}/2").done for number in range(2)]
    assert all(parts) and sorted(parts[0] + parts[1]) == ["b", "g", "one", "r", "stills"]
    assert good("the morning train to London") == [("one", "speech", 2)] and good("blue") == [("b", "sight", 0)]


def test_titles_have_their_times_and_a_slate_its_own_numbers(colour_sight):
    shown = [
        (1, 4, "Marisol Okonjo\nMarine biologist", (70, 100), 20),
        (5, 12, "SCENE 12", (90, 50), 26),
        (5, 8, "TAKE 3", (90, 85), 26),
        (8, 12, "TAKE 8", (90, 85), 26),
        (13, 13.25, "BLINK", (90, 85), 26),
        (14, 17, "27 : 14", (120, 80), 26),
        *((start, start + 4, "KVTV", (265, 6), 16) for start in (0, 7, 14)),
    ]
    assert titles(titled_video("film.mp4", 18, *shown)) == [
        (0, 4, "KVTV"),
        (1, 4, "Marisol Okonjo\nMarine biologist"),
        (5, 8, "SCENE 12\nTAKE 3"),
        (5, 12, "SCENE 12"),
        (8, 12, "SCENE 12\nTAKE 8"),
    ]
    vidcap.index("film.mp4")
    assert good("scene 12 take eight") == [("film", "text", 8)] and good("okonjo marisol") == [("film", "text", 1)]
    for absent in ("scene 47 take 9", "scene 3 take 12", "Marisol Okonkwo", "blue scene 47"):
        assert not good(absent), absent


def test_a_still_picture_is_read_once(monkeypatch):
    searched, find = [], Ocr.find
    monkeypatch.setattr(Ocr, "find", lambda self, rgb: searched.append(1) or find(self, rgb))
    assert titles(titled_video("slide.mp4", 20, (0, 20, "Annual report", (70, 70), 24))) == [(0, 20, "Annual report")]
    assert len(searched) == 1


def test_terms_are_as_people_type_them():
    def terms(text):
        return [term.text for term in terms_of(text)]

    assert terms("Zoë\u2019s forty-seven TAKE09, 1,000 cats") == terms("zoes 47 take nine 1000 cat")
    assert terms("twenty, twenty") == ["20", "20"] and terms("東京で") == ["东", "京", "で"]


@given(st.lists(st.text(st.characters(categories=["L", "N", "P", "M"]), min_size=1, max_size=8), min_size=1), st.data())
def test_any_run_of_words_is_found_exactly(words, data):
    first = data.draw(st.integers(0, len(words) - 1))
    phrase, terms = Phrase(" ".join(words[first : first + 6])), [term.text for term in terms_of(" ".join(words))]
    assert all('"' not in term and term.strip() for term in terms)
    if phrase.terms:
        assert phrase.find_in(terms, len(terms), heard=False).exact
