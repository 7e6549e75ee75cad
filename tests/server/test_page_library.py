"""Uploads, long work and setbacks in real Chromium, on a wide screen and on a phone's."""

import json
import re
import shutil
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import vidcap
from tests.server.browsing import SCREENS, assert_accessible, button, drop, needs_chromium, tab
from tests.server.site import Site, new_video
from tests.support import AWKWARD
from tests.support.colours import COLOURS, colour_video
from tests.support.server import serving
from tests.support.words import RATE, recording, subtitles
from vidcap.configs.recipe import Sampling
from vidcap.files import file_digest
from vidcap.media.video import sample_video

pytestmark = needs_chromium


@pytest.fixture
def page(site, browser, screen):
    with tab(browser, site.address, screen) as page:
        yield page


def test_every_dropped_file_is_added_while_typing_goes_on_and_can_be_removed(page, site, screen):
    page.goto(watching := f"{site.address}#watch?video={site.add('own.mp4')}")
    expect(page.locator("#whole")).to_contain_text("Picture")
    expect(button(page, "Remove")).to_be_hidden()
    button(page, "Edit").click()
    page.keyboard.type("half a thou")
    drop(page, new_video(f"first {screen}.mp4"), AWKWARD / "text.mp4", new_video(f"second {screen}.mp4"))
    expect(page.locator("#work summary")).to_have_text("1 failed, 2 finished")
    expect(page.locator("#jobs li").first).to_contain_text("text.mp4")
    expect(page.locator("#jobs [role=alert]")).to_contain_text("not a video")
    page.keyboard.type("ght")
    assert (page.url, page.get_by_role("textbox").input_value()) == (watching, "half a thought")
    assert_accessible(page)

    drop(page, Path(shutil.copy(f"second {screen}.mp4", "again.mp4")))
    expect(page.locator("#jobs li").last).to_contain_text(f"again.mp4 Already in the library, as “second {screen}”")
    expect(page.locator("#jobs li")).to_have_count(3)

    page.get_by_role("link", name=f"Open first {screen}").click()
    expect(page.locator("#jobs")).to_be_hidden()
    page.locator("#work summary").click()
    button(page, "Clear").click()
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Remove this upload").click()
    expect(page.get_by_role("link", name=f"second {screen}")).to_contain_text("Picture")
    expect(page.get_by_role("link", name=f"first {screen}")).to_have_count(0)
    assert [path.stem for path in site.work.glob(f"uploads/*/* {screen}.mp4")] == [f"second {screen}"]


def test_long_work_shows_its_progress_keeps_an_edit_and_can_be_stopped(page, site):
    video = site.add("long.mp4", 12)
    site.hold(after=3)
    site.client.post(f"api/videos/{video}/describe?segments=2").raise_for_status()
    page.goto("")
    expect(page.get_by_role("progressbar", name="long")).to_have_attribute("value", "0.5")
    page.goto(f"#watch?video={video}")
    button(page, "Edit the description at 0:02").click()
    page.keyboard.type("a zebra")
    site.answers.release()
    expect(button(page, "Jump to 0:04")).to_be_visible()
    page.keyboard.type(" grazes\n")
    expect(page.locator("#lines li").nth(1)).to_contain_text("a zebra grazes corrected")
    button(page, "Stop the work on long").click()
    expect(page.locator("#jobs")).to_contain_text("Stopping")
    site.answers.release()  # for the shot in hand, and no other
    expect(page.locator("#work")).to_be_hidden()
    expect(button(page, "Describe each shot")).to_be_visible()


def test_search_answers_at_once_and_shows_an_upload_as_soon_as_it_is_indexed(page, site, screen):
    colour = {"desktop": "red", "phone": "blue"}[screen]
    site.hold()
    page.goto(f"#library?q=a {colour} wall")
    expect(page.locator("#summary")).to_contain_text("Nothing that is indexed so far")
    drop(page, film := colour_video(Path(f"{screen}.mp4"), ("white", 4), (colour, 2), ("white", 2)))
    hit = page.locator("#cards a").first
    expect(hit).to_have_text(f"Seen {screen}, at 0:04")
    expect(page.locator("#summary")).to_contain_text("1 good result")
    expect(page.locator("#coming")).to_contain_text("1 file by description")
    expect(page.locator("#jobs li")).to_have_count(1)
    frame = Image.open(BytesIO(page.request.get(hit.locator("img").get_attribute("src")).body()))
    assert frame.getpixel((20, 20)) == pytest.approx(COLOURS[colour], abs=12)
    assert site.client.get("api/search", params={"q": colour}).json()[0]["good"]
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the moment at 0:04").click()
    assert download.value.suggested_filename == f"{screen}-4s.mp4"
    saved = [frame.rgb[20, 20] for frame in sample_video(Path(download.value.path()), Sampling(2)).frames]
    assert np.abs(np.array(saved) - [COLOURS[name] for name in ("white", *[colour] * 4, "white")]).max() < 12

    weak, width = page.locator("#weak-hits img").first, hit.locator("img").bounding_box()["width"]
    expect(weak).to_be_hidden()
    page.get_by_role("searchbox").fill("a woman")
    button(page, "Search").click()
    expect(page.locator("#summary")).to_contain_text("No good match")
    expect(page.locator("#weak-hits li").first).to_contain_text("weak match")
    assert weak.bounding_box()["width"] < 0.6 * width
    assert_accessible(page)
    site.wait_for(file_digest(film), title="Describing", state="running")
    button(page, f"Stop the work on {screen}").click()
    expect(page.locator("#coming")).to_be_hidden()
    expect(weak).to_be_visible()


def test_cards_queue_nothing_and_all_are_described_with_those_in_view_first(page, site, screen):
    def described():
        return {card["id"] for card in site.client.get("api/videos").json()["videos"] if card["caption"]}

    videos = [site.add(f"{number:02}.mp4", 0.4) for number in range(20)]
    page.route("**/still*", lambda route: route.abort())
    refused = []
    page.on("response", lambda response: response.status >= 500 and refused.append(response.url))
    site.hold()
    for number, video in enumerate(videos[:4]):
        page.goto(f"#watch?video={video}")
        expect(page.get_by_role("heading", name=f"{number:02}")).to_be_visible()
    page.get_by_role("link", name="Library").click()
    expect(page.locator("#summary")).to_have_text("20 videos, none described yet")
    expect(page.locator("#work summary")).to_have_text("1 in progress")

    button(page, "Describe all").click()
    expect(page.locator("#work summary")).to_have_text("20 in progress")
    expect(button(page, "Describe all")).to_be_hidden()
    assert_accessible(page)
    page.get_by_role("link", name="on its way 19").click()
    expect(page.locator("#whole")).to_contain_text("Describing")
    site.answers.release(2)
    expect(page.locator("#whole")).to_contain_text("Picture")
    assert described() == {"00", "19"}
    page.go_back()
    expect(page.locator("#summary")).to_have_text("20 videos, 2 described by mock")

    site.wait_for(videos[1], state="running")
    with page.expect_response(lambda response: videos[18] in (response.request.post_data or "")):
        page.evaluate("scrollTo(0, 0)")
        page.set_viewport_size(page.viewport_size | {"height": 300})
        page.get_by_role("link", name="on its way 18").scroll_into_view_if_needed()
    site.answers.release(2)
    expect(page.locator("#summary")).to_contain_text("4 described")
    assert max(described() - {"19"}) >= "08"

    button(page, "Stop all").click()
    expect(page.locator("#work summary")).to_have_text("1 in progress")
    site.release()
    expect(page.locator("#work")).to_be_hidden()
    expect(page.locator("#summary")).to_contain_text("5 described")
    expect(page.locator("#cards li", has_text="Not described yet")).to_have_count(15)
    assert refused == []


def test_words_are_quoted_and_lead_to_their_place_in_a_long_transcript_or_a_sound_file(page, site, screen):
    site.add_file(film := new_video("talk.mp4", 12), segments=6)
    page.goto("#library?q=the purple lighthouse")
    expect(page.locator("#summary")).to_contain_text("No good match")
    early = [(number / 16, (number + 1) / 16, f"Line {number}.") for number in range(130)]
    subtitles("talk.srt", *early, (9, 10, "<We> saw the purple lighthouse."), (11, 12, "Good night."))
    vidcap.index(film, only="speech", workdir=site.work)
    hit = page.locator("#cards a").first
    expect(hit).to_contain_text("Said")
    expect(hit.locator("q")).to_contain_text("saw the purple lighthouse")
    hit.click()
    current = page.locator("#said [aria-current]")
    expect(current).to_contain_text("lighthouse")
    assert page.locator("#said li").count() <= 60
    button(page, "Good night").click()
    expect(page.locator("video")).to_have_js_property("currentTime", 11)
    page.keyboard.press("Home")
    expect(current.get_by_role("button")).to_be_focused()
    expect(current).to_contain_text("Line 0.")
    assert_accessible(page)

    radio = recording("radio.wav", np.full(RATE * 6, {"desktop": 0.01, "phone": 0.02}[screen]))
    subtitles("radio.srt", (0, 2, "Here is the news."), (4, 5, "An orange walrus has escaped."))
    vidcap.index(radio, workdir=site.work)
    page.get_by_role("link", name="Library").click()
    expect(page.locator("#summary")).to_have_text("1 video, 1 described by mock · 1 sound file")
    expect(page.get_by_role("link", name="radio")).to_contain_text("A sound recording")
    expect(button(page, "Describe all")).to_be_hidden()
    page.goto("#library?q=an orange walrus")
    expect(hit).to_contain_text("radio, at 0:04")
    with av.open(BytesIO(page.request.get(page.locator("#cards .save").get_attribute("href")).body())) as moment:
        assert moment.duration / 1e6 == pytest.approx(2, abs=0.1)
    hit.click()
    button(page, "Here is the news").click()
    expect(page.locator("audio")).to_have_js_property("duration", 6)
    expect(page.locator("audio")).to_have_js_property("currentTime", 0)
    expect(page.locator("#script")).to_be_hidden()
    assert_accessible(page)
    address = f"api/videos/{file_digest(radio)}"
    for refusal in (site.client.post(f"{address}/describe"), site.client.get(f"{address}/still")):
        assert refusal.status_code == 422 and "sound file" in refusal.text


def test_a_watched_folder_is_followed_and_work_goes_on_after_a_restart(browser, chat_server, colour_sight, work):
    def cards(*names, among="#cards"):
        for page in pages:
            expect(page.locator(f"{among} li .quiet")).to_have_text(list(names))

    flags = "--server", chat_server.url, "--model", "mock"
    colour_video(Path("drive/videos/a.mp4"), ("red", 1))
    with ExitStack() as first, ExitStack() as others:
        site = Site(first.enter_context(serving(work, "drive/videos", *flags)), work, chat_server)
        pages = [others.enter_context(tab(browser, site.address, screen)) for screen in SCREENS]
        for page in pages:
            page.goto("")
        cards("a")
        colour_video(Path("drive/videos/trip/b.mp4"), ("green", 1))
        colour_video(Path("drive/videos/old/c.mp4"), ("blue", 1))
        shutil.copy(AWKWARD / "text.mp4", "drive/videos")
        cards("a", "old/c", "trip/b")
        assert not site.until(at_work=0, failed=1)["unindexed"] and not chat_server.requests
        steps = [job["makes"] for job in site.client.get("api/jobs").json() if job["id"] == "a"]
        assert steps == ["sight", "speech", "text"]
        assert site.client.get("api/search?q=green").json()[0]["id"] == "trip/b"
        expect(pages[1].locator("#jobs li")).to_contain_text([re.compile("text.*not a video")])

        Path("drive/videos/a.mp4").rename("drive/videos/trip/z.mp4")
        Path("drive/videos/text.mp4").unlink()
        shutil.rmtree("drive/videos/old")
        cards("trip/b", "trip/z")
        site.until(absences=[], failed=0, at_work=0)

        site.hold()
        button(pages[1], "Describe all").click()
        site.until(at_work=2)
        Path("drive").rename("unplugged")
        cards("trip/b", "trip/z", among="#away")
        expect(pages[1].locator("#away li").first).to_contain_text("Out of reach")
        assert_accessible(pages[1])
        first.close()
        site.release()

        others.enter_context(serving(work, *flags, "--port", str(site.client.base_url.port)))
        Path("unplugged").rename("drive")
        for page in pages:
            expect(page.locator("#summary")).to_have_text("2 videos, 2 described by mock")
            expect(page.locator("#away")).to_be_hidden()


def test_back_returns_to_the_same_place(page, site, screen):
    for number in range(30):
        site.add(f"a {screen} {number:02}.mp4", 0.4)
    page.route("**/still*", lambda route: route.abort())
    page.goto("")
    card = page.locator("#cards").get_by_role("link", name=f"a {screen} 28")
    expect(button(page, "Show more")).to_be_visible()
    while not card.count():
        shown = page.locator("#cards li").count()
        button(page, "Show more").click()
        expect(page.locator("#cards li")).not_to_have_count(shown)
    card.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    card.click()
    expect(page.locator("#whole")).to_contain_text("Picture")
    page.go_back()
    expect(card).to_contain_text("Picture")
    expect(card).to_be_focused()
    assert page.evaluate("scrollY") == pytest.approx(place, abs=30) and place > 500


def test_a_moved_video_is_explained_and_comes_back(page, site, screen):
    site.add(name := f"0 moved on a {screen}.mp4")
    page.route("**/still*", lambda route: route.abort())
    page.goto("")
    card = page.get_by_role("link", name=Path(name).stem)
    expect(card).to_be_visible()
    shutil.move(name, "elsewhere.mp4")
    card.click()
    expect(page.get_by_role("main")).to_contain_text(f"{Path(name).absolute()} was moved or deleted. Put it back")
    assert_accessible(page)
    assert name[:-4] not in site.client.get("api/videos").text
    shutil.move("elsewhere.mp4", name)
    assert name[:-4] in site.client.get("api/videos").text
    button(page, "Try again").click()
    expect(page.locator("video")).to_be_visible()


def test_a_failed_search_can_be_sent_again_and_a_message_closed(page, site):
    asked = []
    page.route("**/api/search*", lambda route: route.fulfill(json=[]) if asked else asked.append(route.abort()))
    page.goto(f"#watch?video={site.add('clip.mp4')}")
    button(page, "Edit").click()
    page.keyboard.type("?!\n")
    expect(page.locator("#problem")).to_contain_text("at least one word")
    page.locator("#problem").get_by_role("button", name="Close").click()
    expect(page.locator("#problem")).to_be_empty()

    page.get_by_role("searchbox").fill("a dog")
    button(page, "Search").click()
    expect(page.locator("#cause")).to_be_visible()
    button(page, "Search").click()
    expect(page.get_by_role("heading", name="Results for “a dog”")).to_be_visible()


def test_the_token_is_asked_for_and_rating_outlasts_a_restart_and_a_double_click(browser, screen, chat_server, work):
    def flags(model):
        return "--server", chat_server.url, "--model", model, "--token", "sésame"

    def rate():
        page.get_by_role("radio", name="A lot").check()
        button(page, "Save and go on").dblclick(delay=80)

    with ExitStack() as first, ExitStack() as others:
        client = first.enter_context(serving(work, *flags("mock")))
        for name in ("clip.mp4", "other.mp4"):
            Site(client, work, chat_server).add(name)
        page = others.enter_context(tab(browser, f"http://127.0.0.1:{client.base_url.port}/", screen))
        assert page.goto("#rate").status == 401
        page.get_by_label("Token").fill("wrong")
        button(page, "Open").click()
        expect(page.get_by_role("main")).to_contain_text("That token is wrong")
        expect(page.locator(".brand")).to_have_css("font-weight", "800")
        assert_accessible(page)
        page.get_by_label("Token").fill("sésame")
        button(page, "Open").click()
        expect(page.locator("#candidate")).to_contain_text("Picture")

        first.close()
        rate()
        expect(page.locator("#problem")).to_contain_text("does not answer")
        # The same model on one screen, and a new one on the other.
        model, outcome, scores = ("mock", "Saved", [4]) if screen == "desktop" else ("new", "not saved", [])
        others.enter_context(serving(work, *flags(model), "--port", str(client.base_url.port)))
        rate()
        expect(page.get_by_role("status")).to_contain_text(re.compile(f"{outcome}.*Here is the next"))
        rate()
        expect(page.locator("#tally")).to_contain_text(f"{len(scores) + 1} of 2 captions")
        expect(page.locator("#problem")).to_be_empty()
    assert [json.loads(line)["score"] for line in (work / "feedback/ratings.jsonl").open()] == [*scores, 4]
