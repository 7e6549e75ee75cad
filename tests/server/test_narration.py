"""Spoken description in the API and in real Chromium, with the real voice."""

import re
import shutil
from functools import cache
from pathlib import Path

import av
import pytest
from playwright.sync_api import expect

from tests.server.browsing import assert_accessible, button, needs_chromium, seek, tab
from tests.server.site import new_video
from tests.support import AWKWARD, needs_ffmpeg
from tests.support.chat_server import completion
from tests.support.speech import RATE, heard, talking
from vidcap.files import bytes_digest
from vidcap.media.pyav.audio import retimed
from vidcap.text.english import BLANK

pytestmark = needs_ffmpeg
LONG = "A zebra and its foal graze beside the wide brown river."
# Every recording that the page plays is noted in `window.played`.
EAVESDROP = """window.played = [];
const play = HTMLAudioElement.prototype.play;
HTMLAudioElement.prototype.play = function () {
    return play.call(this).then(() => played.push(Object.fromEntries(new URL(this.src).searchParams)));
};"""


def correct(site, video, caption, **times):
    site.client.post("api/corrections", json={"video": video, "caption": caption, **times}).raise_for_status()


def test_a_copy_is_made_on_request_and_is_out_of_date_after_a_correction(site):
    assert "Describe it first" in site.client.post(f"api/videos/{site.add('new.mp4')}/narration").json()["detail"]
    video = site.add("spoken.mp4", 4, segments=4)
    address = f"api/videos/{video}/narration"
    correct(site, video, "A zebra grazes.", start=0, end=4)
    assert [site.client.get(address + end).status_code for end in ("", "/file")] == [404, 404]
    site.wait_for(video, job=site.client.post(address).json()["job"], state="done")
    assert [cue["caption"] for cue in site.client.get(address).json()["cues"]] == ["A zebra grazes."]
    assert site.client.get(f"{address}/file", headers={"Range": "bytes=4-7"}).content == b"ftyp"
    assert site.client.get(address, params={"pause": True}).status_code == 404
    correct(site, video, "A zebra runs.", start=0, end=4)
    assert [site.client.get(address + end).status_code for end in ("", "/file")] == [404, 404]
    assert "not one of this server's voices" in site.client.post(address, params={"voice": "a.onnx"}).text


def test_a_copy_that_would_say_nothing_is_not_made(site):
    video = site.add("brief.mp4", 1, segments=1)
    correct(site, video, "A zebra and its foal graze beside the wide brown river.", start=0, end=1)
    address = f"api/videos/{video}/narration"
    site.wait_for(video, job=site.client.post(address).json()["job"], state="failed")
    assert "Pause the picture" in site.client.get("api/jobs").text
    assert site.client.get(f"{address}/file").status_code == 404


def test_removing_an_upload_removes_its_narrated_copy(site):
    content = new_video("sent.mp4", 4).read_bytes()
    site.client.post("api/captions?keep=true", files={"file": ("sent.mp4", content)}).raise_for_status()
    video = bytes_digest(content)
    site.client.get(f"api/videos/{video}?segments=4&keep=true").raise_for_status()
    site.wait_for(video, job=site.client.post(f"api/videos/{video}/narration?pause=true").json()["job"], state="done")
    copies = f"**/described/*/{video}.*"
    assert any(site.work.glob(copies)) and any(site.work.glob(f"speech/{video}/*.npz"))
    site.client.delete(f"api/videos/{video}").raise_for_status()
    assert not any(site.work.glob(copies)) and not any(site.work.glob(f"speech/{video}"))


def test_after_an_edit_the_held_picture_is_not_encoded_again(site):
    def made(words):
        correct(site, video, words, start=0, end=1)
        site.wait_for(video, job=site.client.post(address).json()["job"], state="done")
        Path("out.mp4").write_bytes(site.client.get(address.replace("?", "/file?")).content)
        with av.open("out.mp4") as file:
            packets = [bytes(each) for each in file.demux(video=0)]
        with av.open("out.mp4") as file:
            white = next(frame.time for frame in file.decode(video=0) if frame.to_ndarray()[0, 0] > 128)
            assert file.streams.video[0].duration * file.streams.video[0].time_base == pytest.approx(
                heard("out.mp4").shape[1] / RATE, abs=0.1
            )
        holds = site.client.get(address).json()["holds"]
        assert len(holds) == 2 and white == pytest.approx(3 + holds[0][1], abs=0.04)
        return packets, white, [path.stat().st_mtime_ns for path in site.work.glob(f"described/*/{video}.mp4")]

    video = site.add_file(talking("held.mp4", 4, [0, 2]), segments=4)
    address = f"api/videos/{video}/narration?pause=true"
    correct(site, video, "The end.", start=1, end=4)
    last = site.client.get(f"api/videos/{video}/details").json()["cues"][-1]["id"]
    move = {"action": "edit", "cue": last, "start": 3.99, "end": 4, "version": 1, "caption": LONG}
    site.client.post(f"api/videos/{video}/script", json=move).raise_for_status()
    first, second = made("A door opens."), made("A door opens, and a tall man comes in.")
    assert first[0] == second[0] and second[1] > first[1] + 0.5 and len({*first[2]} & {*second[2]}) == 1


@needs_chromium
def test_every_unspoken_cue_is_marked_and_an_edit_leaves_the_player_alone(site, browser, screen):
    said = iter([BLANK, "A dog runs.", "The dog runs.", "Rain falls."])
    site.model.answer = lambda number, request: completion(next(said, "A film."))
    video = site.add("heard.mp4", 8, segments=2)
    correct(site, video, LONG, start=7.5, end=8)
    with tab(browser, site.address, screen) as page:
        page.add_init_script(EAVESDROP)
        page.goto(f"#watch?video={video}")
        page.get_by_label("Speak the descriptions").check()
        expect(page.locator("#spoken")).to_contain_text("2 of 5 descriptions will be spoken")
        unspoken = page.locator("#lines .remark.unspoken")
        expect(unspoken).to_contain_text(["the screen is blank", "repeats", "take longer to say"])
        assert_accessible(page)
        page.get_by_label("Pause the picture").check()
        expect(unspoken).to_have_text(["Not spoken: the screen is blank."])

        player = page.locator("#watch-player video").element_handle()
        player.evaluate("video => Object.assign(video, {volume: 0.4, playbackRate: 2})")
        button(page, "Edit the description at 0:00").click()
        page.keyboard.type("Night.\n")
        expect(page.locator("#spoken")).to_contain_text(re.compile("^5 descriptions will be spoken"))
        seek(page, 7)
        player.evaluate("video => video.play()")
        page.wait_for_function("text => played.at(-1)?.text === text", arg=LONG)
        assert player.evaluate("video => video.currentTime") < 8  # the picture waits
        page.wait_for_function("video => video.ended", arg=player)
        assert player.evaluate("video => [video.isConnected, video.volume, video.playbackRate]") == [True, 0.4, 2]
    assert not any(site.work.glob(f"described/*/{video}.*"))


@needs_chromium
def test_a_script_is_written_from_an_empty_list_and_whisper_hears_it_in_the_film(site, browser, screen):
    seconds = {"desktop": 9, "phone": 10}[screen]  # or they would be one video, with one script
    video = site.add_file(talking(f"{screen}.mp4", seconds, [3]))
    with tab(browser, site.address, screen, writing=True) as page:
        page.add_init_script(EAVESDROP)
        page.goto(f"#watch?video={video}")
        expect(page.get_by_text("There are no cues yet")).to_be_visible()
        expect(page.locator("#shots-lane span").first).to_be_visible()
        talk, lane = (page.locator(each).first.bounding_box() for each in ("#dialogue-lane span", "#dialogue-lane"))
        assert seconds * (talk["x"] - lane["x"]) / lane["width"] == pytest.approx(3, abs=0.5)

        button(page, "Add a cue").click()
        page.keyboard.insert_text(f"{LONG} It is late.")
        page.get_by_role("textbox", name="End").fill("2")
        expect(page.locator(".fit")).to_contain_text("Does not fit")
        button(page, "Save").click()
        button(page, "Download the described film").click()
        expect(page.locator("#problem")).to_contain_text("No film was made. 0 of 1 description")

        button(page, "Edit the description at 0:00").click()
        page.keyboard.insert_text("A woman opens the window.")
        expect(page.locator(".fit")).to_contain_text("Fits. It takes 1.")
        page.locator(".editing").get_by_text("Hear").click()
        page.wait_for_function("() => played.at(-1)?.text === 'A woman opens the window.'")
        assert_accessible(page)
        button(page, "Save").click()
        page.get_by_role("slider", name="Timeline").press("ArrowDown")
        expect(page.locator("#position")).to_have_text(re.compile(r"0:0[45]"))
        page.keyboard.press("l")
        page.keyboard.press("a")
        page.keyboard.type("Snow covers the garden.\n")
        expect(page.locator("#spoken")).to_have_text("2 descriptions will be spoken.")
        expect(page.locator("#cues-lane .voice")).to_have_count(2)
        with page.expect_download() as download:
            button(page, "Download the described film").click()
        assert download.value.suggested_filename == f"{screen}.described.mp4"
        sound = heard(download.value.path()).mean(0)

        with page.expect_request(re.compile("/plan.*voice=en_US-john-medium")):
            page.route("**/plan*", lambda route: route.fulfill(json=[]))  # or that voice would be downloaded
            page.get_by_label("Voice").select_option("en_US-john-medium")
    words = whisper()(retimed(sound, RATE, 16_000), generate_kwargs={"language": "en"})["text"].lower()
    assert re.search("woman opens the window.*tell me what you saw.*snow cover.* the garden", words), words


@needs_chromium
def test_a_format_that_the_browser_cannot_play_is_heard_in_the_described_film(site, browser):
    video = site.add_file(Path(shutil.copy(AWKWARD / "mpeg4.avi", "old.avi")), segments=60)
    correct(site, video, "Rain.", start=0, end=60)
    with tab(browser, site.address) as page:
        page.goto(f"#watch?video={video}")
        expect(page.get_by_role("img", name="A frame of old")).to_be_visible()
        page.get_by_label("Speak the descriptions").check()
        seek(page, 1)
        expect(page.locator("#watch-player video")).to_have_attribute("src", re.compile("narration/file"))


@cache
def whisper():
    from transformers import pipeline

    return pipeline("automatic-speech-recognition", "openai/whisper-tiny", device="cpu")
