"""How the page's library answers while it is being described, and with many videos.

python benchmarks/library.py busy [--fast]    200 videos, described by a mock model, or by the real `--fast` one
python benchmarks/library.py large            10,000 videos, in Chromium

The clips are generated, and are indexed by the tests' tiny SigLIP, so a search's idle time is the least that it can be.
It needs the `dev` extra and Chromium, and is run from the repository's root.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import httpx
import numpy as np
import psutil

sys.path.append(str(Path(__file__).parent.parent))  # for the tests' server, mock and browser

import vidcap
from tests.server.browsing import button, chromium, expect, tab
from tests.support import noise_video
from tests.support.chat_server import ChatServer
from tests.support.colours import save_colour_model
from tests.support.server import serving
from vidcap.data.store import Features
from vidcap.pipeline.captioning import Said
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.captioning.loading import choose
from vidcap.pipeline.searching.sight import Sight
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.discovery import find_videos

ROUTES = "api/videos", "api/library", "api/search?q=a+red+wall&top=24&describe=false"
ROUNDS, SECONDS = 3, 4  # idle and busy in turn, for so long each
PAUSE = 0.05  # seconds between requests


def timed(work: Callable[[], object]) -> float:
    """In milliseconds."""
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def sample(client: httpx.Client, times: dict[str, list[float]]) -> None:
    until = time.monotonic() + SECONDS
    while time.monotonic() < until:
        for route in ROUTES:
            times[route].append(timed(lambda route=route: client.get(route).raise_for_status()))
            time.sleep(PAUSE)


def processor_share() -> float:
    """Of one core, that the server and its decoders take over the next second."""

    def used() -> float:
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))

    before = used()
    time.sleep(1)
    return used() - before


def busy(workdir: Workdir, flags: list[str]) -> None:
    for number in range(200):
        noise_video(workdir.root.parent / f"videos/{number:03}.mp4", number)
    vidcap.index(workdir.root.parent / "videos", only="sight", workdir=workdir.root)
    idle, during, stops = defaultdict(list), defaultdict(list), []
    with serving(workdir.root, *flags) as client:

        def overview() -> dict:
            return client.get("api/library").json()

        def stop() -> None:
            client.delete("api/jobs")
            while overview()["at_work"]:
                time.sleep(0.01)

        client.get(f"api/videos/{client.get('api/videos').json()['videos'][0]['video']}", params={"keep": True})
        working = 0.0
        for _ in range(ROUNDS):
            client.get(ROUTES[-1]).raise_for_status()
            sample(client, idle)
            started, before = time.monotonic(), overview()["described"]
            client.post("api/library/describe")
            sample(client, during)
            assert overview()["at_work"], "It ran out of videos to describe."
            stops.append((timed(stop), processor_share(), overview()["described"] - before))
            working += time.monotonic() - started - 1
    for route in ROUTES:
        (rest, rest_95), (work, work_95) = (np.percentile(each[route], [50, 95]) for each in (idle, during))
        print(f"  {route.partition('?')[0]}: {rest:.1f} ms idle, {work:.1f} ms busy, {work / rest:.2f} times", end="")
        print(f" (95th percentiles: {rest_95:.1f} and {work_95:.1f} ms)")
    waits, shares, clips = zip(*stops, strict=True)
    print(f"  A clip takes {1000 * working / sum(clips):.0f} ms, and Stop at most {max(waits):.0f} ms.", end=" ")
    print(f"The server then uses at most {max(shares):.0%} of a core.")


def fill(workdir: Workdir, model: ChatServer, size: int) -> None:
    """Copies of one clip, told apart by their padding. Their frames' vectors are random, and half have captions."""
    folder, rng = workdir.root.parent / "videos", np.random.default_rng(0)
    content = noise_video(first := workdir.root.parent / "first.mp4").read_bytes()
    vidcap.index(first, only="sight", workdir=workdir.root)
    for number in range(size - 1):
        (path := folder / f"{number // 100:02}/{number:05}.mp4").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content + b"\0\0\0\x0cfree" + number.to_bytes(4))
    clips, _ = (catalogue := Catalogue(workdir)).identify(find_videos([folder], workdir.root)[0])
    catalogue.add_indexed(clips)
    catalogue.add_captioned(clips[::2], None)
    frames = ((clip.digest, Features(rng.normal(size=(10, 64)), np.arange(10.0), "", 10)) for clip in clips)
    Sight(workdir).index.add(frames)
    cache = Descriptions(choose("mock", workdir, server=model.url).describer, workdir)._cache
    for number, clip in enumerate(clips[::2]):
        cache.add_said(clip.example, Said(f"A person walks past door number {number % 50}.", 1))


def large(workdir: Workdir, model: ChatServer, flags: list[str], size: int) -> None:
    fill(workdir, model, size)
    times = defaultdict(list)
    with serving(workdir.root, *flags) as client, chromium() as browser, tab(browser, str(client.base_url)) as page:

        def step(name: str, act: Callable[[], object], selector: str, text: str) -> None:
            shown = "([selector, text]) => document.querySelector(selector)?.textContent.includes(text)"
            times[name].append(timed(lambda: (act(), page.wait_for_function(shown, arg=[selector, text]))))

        def browse(when: str, number: int) -> None:
            page.get_by_role("searchbox").fill(f"door number {number}")
            step(f"a search, {when}", lambda: page.keyboard.press("Enter"), "#cards .hit", "door")
            library = page.get_by_role("link", name="Library").click
            step(f"the library, {when}", library, "#cards li:not(.hit)", "")
            step(f"Show more, {when}", button(page, "Show more").click, f"#cards li:nth-child({24 * number + 48})", "")

        page.route("**/still*", lambda route: route.abort())  # a frame costs the same in any library
        step("the first visit after a start", lambda: page.goto(""), "#cards li", "")
        step("the first search, which indexes the captions", lambda: page.goto("#library?q=door"), "#cards .hit", "")
        for number in range(ROUNDS):
            browse("idle", number)
        step("Describe all", button(page, "Describe all").click, "#work summary", "in progress")
        for number in range(ROUNDS, 2 * ROUNDS):
            browse("while describing", number)
        step("Stop all", button(page, "Stop all").click, "#work[hidden]", "")
        expect(page.locator("#summary")).to_contain_text(f"{size:,} videos")
    for name, each in times.items():
        print(f"  {name}: {statistics.median(each):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["busy", "large"])
    parser.add_argument("--fast", action="store_true")
    parser.add_argument("--videos", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ChatServer() as model:
        workdir, mock = Workdir(Path(folder, "work")), ["--server", model.url, "--model", "mock"]
        os.environ["VIDCAP_SEARCH_MODEL"] = str(save_colour_model(Path(folder, "colours")))
        model.answer = lambda number, request: time.sleep(0.05)  # so that 200 last long enough
        if options.what == "busy":
            busy(workdir, ["--fast"] if options.fast else mock)
        else:
            large(workdir, model, mock, options.videos)


if __name__ == "__main__":
    main()
