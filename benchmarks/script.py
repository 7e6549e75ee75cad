"""What a long script costs, beside a short one. The films are generated, and their drafts come from a mock model.

python benchmarks/script.py [ROUNDS]

It needs the `dev` extra and Chromium, and is run from the repository's root.
"""

import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import race

sys.path.append(str(Path(__file__).parent.parent))  # for the tests' server, mock and browser

from tests.server.browsing import chromium, tab
from tests.support.chat_server import ChatServer
from tests.support.server import serving
from vidcap.files import file_digest
from vidcap.media.pyav import write_video
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.captioning.loading import choose
from vidcap.text.cues import Cue
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue, Clip

SIZES = 20, 2000
SECONDS = 3  # of each cue
# Each resolves with the milliseconds from a press to the first frame that shows what it did.
TIMED = """async (press, done) => {
    const frame = () => new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
    await frame();
    const started = performance.now();
    press();
    while (!done()) await new Promise((resume) => setTimeout(resume, 1));
    await frame();
    return performance.now() - started;
}"""
ROW = "document.querySelector('#lines [aria-current]')"
OPEN = f"() => ({TIMED})(() => {ROW}.querySelector('.actions :last-child').click(), () => document.forms.length > 2)"
SAVE = f"""(words) => ({TIMED})(
    () => Object.assign(document.querySelector('#lines textarea'), {{value: words}}).form.requestSubmit(),
    () => {ROW}?.textContent.includes(words))"""
JUMP = f"""(key) => {{
    const before = {ROW};
    const press = () => document.getElementById('timeline').dispatchEvent(new KeyboardEvent('keydown', {{key}}));
    return ({TIMED})(press, () => {ROW} && {ROW} !== before);
}}"""


def drafted(cues: int, descriptions: Descriptions) -> str:
    """A film with so many cues joins the library. Returns its digest."""
    path = descriptions.workdir.root.parent / f"{cues}.mp4"
    write_video(path, (np.full((64, 64, 3), number % 256, np.uint8) for number in range(SECONDS * cues)), 1)
    clip = Clip(path.stem, path, file_digest(path))
    lines = [Cue(SECONDS * n, SECONDS * (n + 1), f"A person walks past door number {n}.") for n in range(cues)]
    descriptions._cache.add_cues(clip.digest, float(SECONDS), lines)
    Catalogue(descriptions.workdir).add_captioned([clip], float(SECONDS))
    return clip.digest


def saver(client, video: str):
    """Each call rewrites another cue."""
    details = client.get(f"api/videos/{video}/details").json()
    ids, version = itertools.cycle(cue["id"] for cue in details["cues"]), details["version"]

    def save() -> None:
        nonlocal version
        edit = {
            "action": "edit",
            "version": version,
            "cue": next(ids),
            "caption": f"These are words of edit {version}.",
        }
        version = client.post(f"api/videos/{video}/script", json=edit).raise_for_status().json()["version"]

    return save


def in_the_page(address: str, videos: dict[int, str], rounds: int) -> None:
    with chromium() as browser, tab(browser, address) as short, tab(browser, address) as long:
        pages, times = dict(zip(SIZES, (short, long), strict=True)), {}
        for size, page in pages.items():
            page.goto("")
            started = time.perf_counter()
            page.goto(f"#watch?video={videos[size]}")
            page.wait_for_selector("#lines [aria-current]")
            times["opening the video", size] = [1000 * (time.perf_counter() - started)]
        for number, (size, page) in itertools.product(range(rounds), pages.items()):
            times.setdefault(("a jump to the other end", size), []).append(
                page.evaluate(JUMP, ("End", "Home")[number % 2])
            )
            times.setdefault(("opening a cue", size), []).append(page.evaluate(OPEN))
            times.setdefault(("a save", size), []).append(page.evaluate(SAVE, f"New words, round {number}."))
    for name in dict.fromkeys(name for name, _ in times):
        few, many = (statistics.median(times[name, size]) for size in SIZES)
        print(f"  {name}: {few:.0f} ms with {SIZES[0]} cues, {many:.0f} ms with {SIZES[1]:,}, {many / few:.2f} times")


def main(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, ChatServer() as model:
        workdir = Workdir(Path(folder, "work"))
        descriptions = Descriptions(choose("mock", workdir, server=model.url).describer, workdir)
        videos = {size: drafted(size, descriptions) for size in SIZES}
        with serving(workdir.root, "--server", model.url, "--model", "mock") as client:
            client.headers["Connection"] = "close"  # or TCP's delayed acknowledgements would hide the difference
            savers = {f"{size:,} cues": saver(client, video) for size, video in videos.items()}
            print("The first save, which takes the draft into the script:")
            race(savers, 1)
            print("Later saves:")
            race(savers, 5 * rounds)
            print("In the page, to the frame that shows it:")
            in_the_page(str(client.base_url), videos, rounds)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
