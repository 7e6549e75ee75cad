"""Writing a script in real Chromium, on a wide screen and on a phone's."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.browsing import assert_accessible, button, needs_chromium, seek, tab

pytestmark = needs_chromium


@pytest.fixture
def page(site, browser, screen):
    with tab(browser, site.address, screen) as page:
        yield page


def expect_times(page, *times):
    expect(page.locator("#lines .time")).to_have_text([each.replace("-", "\u2013") for each in times])


def rewrite(page, at, **fields):
    button(page, f"Edit the description at {at}").click()
    for name, text in fields.items():
        page.get_by_role("textbox", name=name).fill(text)
    button(page, "Save").click()


def test_cues_are_added_split_merged_deleted_and_undone_by_keys_and_by_buttons(page, site, screen):
    def do(key, name):
        page.keyboard.press(key) if screen == "desktop" else page.locator("#commands").get_by_text(name).tap()

    page.goto(f"#watch?video={(film := site.add('film.mp4', 6, segments=3))}&t=1")
    expect_times(page, "0:00-0:03", "0:03-0:06")
    before = site.client.get(f"api/videos/{film}").json()
    do("s", "Split")
    expect_times(page, "0:00-0:01", "0:01-0:03", "0:03-0:06")
    do("m", "Merge")
    expect_times(page, "0:00-0:01", "0:01-0:06")
    do("Delete", "Delete")
    expect_times(page, "0:00-0:01")
    do("a", "Add a cue")
    page.keyboard.type("a small dam\n")
    expect_times(page, "0:00-0:01", "0:01-0:05")
    expect(button(page, "Edit the description at 0:01")).to_be_focused()
    assert_accessible(page)
    do("Control+z", "Undo")
    do("Control+z", "Undo")
    expect_times(page, "0:00-0:01", "0:01-0:06")
    do("Control+Shift+z", "Redo")
    expect_times(page, "0:00-0:01")
    page.reload()
    for times in (["0:00-0:01", "0:01-0:06"], ["0:00-0:01", "0:01-0:03", "0:03-0:06"], ["0:00-0:03", "0:03-0:06"]):
        expect(page.locator("#undo")).to_have_attribute("aria-disabled", "false")
        do("Control+z", "Undo")
        expect_times(page, *times)
    assert site.client.get(f"api/videos/{film}").json() == before


def test_an_edit_costs_no_other_cue_and_a_second_tab_puts_back_no_old_words(page, site, browser, screen):
    page.goto(address := f"#watch?video={site.add('film.mp4', 9, segments=3)}")
    with tab(browser, site.address, screen) as second:
        second.goto(address)
        button(second, "Edit the description at 0:03").click()
        second.get_by_role("textbox", name="End").fill("0:05")
        rewrite(page, "0:03", Description="A zebra grazes.")
        expect(page.locator("#lines")).to_contain_text("zebra")
        button(second, "Save").click()
        expect(second.locator(".conflict")).to_contain_text("now says “A zebra grazes.”")
        button(second, "Save").click()
        expect(second.locator("#lines li").nth(1)).to_contain_text("0:03\u20130:05A zebra grazes.")

    rewrite(page, "0:00", End="0:09")
    expect(page.locator("#status")).to_contain_text("It overlaps 2 other cues, which did not change")
    expect_times(page, "0:00-0:09", "0:03-0:05", "0:06-0:09")
    expect(page.locator("#lines .tag", has_text="overlaps")).to_have_count(3)
    expect(page.locator("#lines")).to_contain_text("A zebra grazes.")


def test_words_and_the_time_outlast_leaving_and_the_picture_stays_in_view(page, site):
    page.goto(f"#watch?video={site.add('film.mp4', 12, segments=1)}")
    expect(page.get_by_role("link", name="Download as VTT")).to_be_visible()
    page.locator("#watch-view h1").focus()
    page.keyboard.press("Tab")
    expect(button(page, "Download the described film")).to_be_focused()

    seek(page, 10.5)
    expect(page).to_have_url(re.compile(r"t=10\.5$"))
    button(page, "Edit the description at 0:10").click()
    page.keyboard.type("half a thought")
    words = page.get_by_role("textbox", name="Description")
    uncovered = """element => {
        const {x, y, width, height} = element.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) === element;
    }"""
    for part in (page.locator("video"), words, button(page, "Save")):
        expect(part).to_be_in_viewport(ratio=0.99)
        assert part.evaluate(uncovered)
    page.get_by_role("link", name="Library").click()
    page.go_back()
    expect(words).to_have_value("half a thought")
    page.reload()
    expect(words).to_have_value("half a thought")
    expect(page.locator("video")).to_have_js_property("currentTime", 10.5)
    button(page, "Cancel").click()
    page.reload()
    expect(page.locator("#lines .time")).to_have_count(12)


def test_a_long_script_is_shown_a_part_at_a_time(site, browser):
    film = site.add("film.mp4", 12)
    for number in range(120):
        cue = {"start": number / 10, "end": (number + 1) / 10, "caption": f"Line {number}."}
        site.client.post(f"api/videos/{film}/script", json={"action": "add", "version": number} | cue)
    with tab(browser, site.address) as page:
        page.goto(f"#watch?video={film}&t=11")
        expect(page.locator("#part")).to_have_text("101\u2013120 of 120 cues")
        button(page, "Earlier").click()
        page.locator("#lines li").last.get_by_text("Edit").focus()
        page.keyboard.press("ArrowDown")
        expect(page.locator("#lines [aria-current]")).to_contain_text("Line 100.")


def test_looking_changes_nothing_and_rating_counts_skips_undoes_and_ends(page, site):
    film, _ = site.add("film.mp4", 4, segments=2), site.add("new.mp4")
    site.client.post("api/corrections", json={"video": film, "caption": "A zebra grazes.", "start": 0, "end": 2})
    before = [site.client.get(path).json() for path in ("api/videos", f"api/videos/{film}/details")]
    page.goto(f"#watch?video={film}")
    expect(page.get_by_role("row", name="mock")).to_contain_text("Picture")

    def rate(tally):
        page.get_by_role("radio", name="A lot").check()
        button(page, "Save and go on").click()
        expect(page.locator("#tally")).to_have_text(tally)

    page.get_by_role("link", name="Rate").click()
    expect(page.locator("#tally")).to_have_text("0 of 2 captions rated")
    first = page.inner_text("#candidate")
    button(page, "Skip").click()
    expect(page.locator("#candidate")).not_to_have_text(first)
    rate("1 of 2 captions rated")
    rate("2 of 2 captions rated")
    expect(page.get_by_text("Every caption is rated")).to_be_focused()
    assert_accessible(page)
    button(page, "Undo the last rating").click()
    expect(page.locator("#candidate")).to_have_text(first)
    expect(page.locator("#tally")).to_have_text("1 of 2 captions rated")
    assert [site.client.get(path).json() for path in ("api/videos", f"api/videos/{film}/details")] == before
    assert before[0]["videos"][0]["caption"] == "A zebra grazes."
