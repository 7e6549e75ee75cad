"""Correcting in real Chromium, on a wide screen and on a phone's."""

import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.server.browsing import assert_accessible, button, needs_chromium, seek, tab

pytestmark = needs_chromium
WHOLE = "the description of the whole video"


@pytest.fixture
def page(site, browser, screen):
    with tab(browser, site.address, screen) as page:
        yield page


def edit(page, which, text):
    button(page, f"Edit {which}").click()
    page.get_by_role("textbox", name="Description").fill(text)


def downloaded(page, kind):
    with page.expect_download() as download:
        page.get_by_role("link", name=f"Download as {kind}").click()
    assert download.value.suggested_filename.endswith(f".{kind.lower()}")
    return Path(download.value.path()).read_text()


def test_a_clips_correction_is_downloaded_outlasts_cutting_and_is_undone(page, site):
    page.goto(f"#watch?video={site.add('clip.mp4', 3)}")
    expect(page.locator("#whole")).to_contain_text("Picture")
    own = page.inner_text("#whole .text")
    text = "=A zebra & its foal " + "graze and walk on " * 8 + "slowly"
    edit(page, WHOLE, text)
    assert page.get_by_role("textbox").evaluate("field => field.scrollHeight <= field.clientHeight")
    button(page, "Save").dblclick()
    expect(page.locator("#now")).to_have_text(text)
    assert downloaded(page, "VTT") == f"WEBVTT\n\n00:00:00.000 --> 00:00:03.000\n{text.replace('&', '&amp;')}\n\n"
    assert downloaded(page, "SRT").startswith("1\n00:00:00,000 --> 00:00:03,000\n=A zebra")
    assert [row["caption"] for row in csv.DictReader(downloaded(page, "CSV").splitlines())] == [f"'{text}"]

    button(page, "Describe each shot").click()
    expect(page.locator("#lines li").first).to_contain_text(text)
    expect(page.locator("#whole")).to_contain_text(text)
    expect(page.get_by_role("row", name="mock")).to_contain_text(own)
    button(page, "Undo the correction of the whole video").click()
    expect(page.locator("#whole .text")).to_have_text(own)
    expect(page.locator("#lines")).not_to_contain_text("zebra")


def test_a_cue_is_moved_and_a_films_card_is_edited(page, site, screen):
    page.goto(f"#watch?video={site.add(f'a film on a {screen}.mp4', 6, segments=2)}")
    before = downloaded(page, "SRT")
    edit(page, "the description at 0:02", "a zebra grazes")
    for end, complaint in (("soon", "from 0:00 to 0:06"), ("0:07", "from 0:00 to 0:06"), ("1", "after the start")):
        page.get_by_role("textbox", name="End").fill(end)
        button(page, "Save").click()
        expect(page.locator("#problem")).to_contain_text(complaint)
    assert_accessible(page)
    seek(page, 4.5)
    button(page, "End here").click()
    page.get_by_role("textbox", name="Start").fill("0:03,25")
    button(page, "Save").click()
    expect(button(page, "Edit the description at 0:03")).to_be_focused()
    cues = downloaded(page, "VTT")
    assert cues.count("-->") == 3 and "03.250 --> 00:00:04.500\na zebra grazes\n\n00:00:04.000 --> " in cues
    button(page, "Undo the correction at 0:03").click()
    expect(button(page, "Jump to 0:02")).to_be_visible()
    assert downloaded(page, "SRT") == before

    edit(page, WHOLE, "a day at the zoo")
    page.keyboard.press("Enter")
    expect(page.locator("#whole .tag")).to_be_visible()
    page.get_by_role("link", name="Library").click()
    expect(page.get_by_role("link", name=f"a film on a {screen}")).to_contain_text("a day at the zoo")


def test_a_script_takes_a_new_draft_only_when_asked(page, site):
    page.goto(f"#watch?video={(film := site.add('film.mp4', 6, segments=2))}")
    edit(page, "the description at 0:02", "a zebra grazes")
    button(page, "Save").click()
    expect(page.locator("#lines .tag")).to_be_visible()
    before = downloaded(page, "SRT")
    site.wait_for(film, job=site.client.post(f"api/videos/{film}/describe?segments=3").json()["job"], state="done")
    page.reload()
    assert downloaded(page, "SRT") == before
    button(page, "Draft again around my cues").click()
    expect(page.locator("#status")).to_contain_text("back around your own")
    after = downloaded(page, "SRT")
    assert after != before and after.count("-->") == 3 and "02,000 --> 00:00:04,000\na zebra grazes" in after


def test_the_list_of_cues_follows_the_video(page, site):
    page.goto(f"#watch?video={site.add('film.mp4', 16, segments=1)}&t=15")
    current = page.locator("#lines [aria-current]")
    inside = """cue => {
        const [own, list] = [cue, cue.parentNode].map(element => element.getBoundingClientRect());
        return list.top - 1 <= own.top && own.bottom <= list.bottom + 1;
    }"""
    expect(current).to_contain_text("0:15")
    assert current.evaluate(inside) and page.locator("#lines").evaluate("list => list.scrollTop") > 0
    page.locator("video").evaluate("video => video.currentTime = 1.5")
    expect(current).to_contain_text("0:01")
    assert current.evaluate(inside) and page.evaluate("scrollY") == 0
