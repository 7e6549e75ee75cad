"""Uploads, long work and setbacks in real Chromium, on a wide screen and on a phone's."""

import json
import re
import shutil
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.server.browsing import assert_accessible, button, drop, needs_chromium, tab
from tests.server.site import Site, new_video
from tests.support import AWKWARD
from tests.support.colours import COLOURS, colour_video
from tests.support.server import serving
from vidcap.files import file_digest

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
    expect(page.locator("#work summary")).to_have_text("2 finished, 1 failed")
    expect(page.locator("#jobs [role=alert]")).to_contain_text("not a video")
    page.keyboard.type("ght")
    assert (page.url, page.get_by_role("textbox").input_value()) == (watching, "half a thought")
    assert_accessible(page)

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
    site.answers.release()  # for the side-by-side view, which gets its turn between two segments
    page.goto(f"#watch?video={video}")
    button(page, "Edit the description at 0:02").click()
    page.keyboard.type("a zebra")
    site.answers.release()
    expect(button(page, "Jump to 0:04")).to_be_visible()
    page.keyboard.type(" grazes\n")
    expect(page.locator("#lines li").nth(1)).to_contain_text("a zebra grazes corrected")
    button(page, "Stop the work on long").click()
    expect(page.locator("#work")).to_be_hidden()
    expect(button(page, "Describe each shot")).to_be_visible()


def test_an_upload_is_found_by_sight_at_its_frame_while_the_model_is_held_up(page, site, screen):
    colour = {"desktop": "red", "phone": "blue"}[screen]
    page.goto("")
    site.hold()
    drop(page, film := colour_video(Path(f"{screen}.mp4"), ("white", 4), (colour, 2), ("white", 2)))
    site.wait_for(file_digest(film), title="Indexing for search", state="done")
    page.get_by_role("searchbox").fill(f"a {colour} wall")
    button(page, "Search").click()
    hit = page.locator("#cards a").first
    expect(hit).to_have_text(f"{screen}, at 0:04")
    expect(page.locator("#summary")).to_contain_text("good result")
    frame = Image.open(BytesIO(page.request.get(hit.locator("img").get_attribute("src")).body()))
    assert frame.getpixel((20, 20)) == pytest.approx(COLOURS[colour], abs=12)
    assert site.client.get("api/search", params={"q": colour}).json()[0]["good"]

    page.get_by_role("searchbox").fill("a woman")
    button(page, "Search").click()
    expect(page.locator("#summary")).to_contain_text("No good match")
    expect(hit).to_contain_text("weak match")
    assert_accessible(page)
    site.wait_for(file_digest(film), title="Describing", state="running")


def test_back_returns_to_the_same_place(page, site, screen):
    for number in range(30):
        site.add(f"a {screen} {number:02}.mp4", 0.4)
    page.route("**/still*", lambda route: route.abort())
    page.goto("")
    card = page.get_by_role("link", name=f"a {screen} 28")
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
