"""Whether a tuned `vlm` learns direction and order, on generated clips whose captions differ in nothing else.

A square moves one of four ways, or two shapes follow each other. Any clip played backwards is as likely a clip of the
opposite caption, so no single frame tells the answer. Clips and work are kept in $VIDCAP_WORKDIR's folder.
"""

import argparse
import json
import random
import time
from collections import Counter
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import vidcap
from vidcap.cli import keep_freed_memory
from vidcap.configs.loading import parse_settings
from vidcap.console import show_messages
from vidcap.media.pyav import write_video
from vidcap.workspace import Workdir

SIDE, FPS = 256, 10
MOVES = {
    "A red square moves left.": (-1, 0),
    "A red square moves right.": (1, 0),
    "A red square moves up.": (0, -1),
    "A red square moves down.": (0, 1),
}
ORDERS = {
    "A circle appears, then a square.": ("circle", "square"),
    "A square appears, then a circle.": ("square", "circle"),
}


def picture(shape: str, colour: str, centre: np.ndarray, radius: float, grey: int) -> np.ndarray:
    """`centre` and `radius` are shares of the side."""
    image = Image.new("RGB", (SIDE, SIDE), (grey,) * 3)
    pen = ImageDraw.Draw(image)
    draw = pen.ellipse if shape == "circle" else pen.rectangle
    draw([*SIDE * (centre - radius), *SIDE * (centre + radius)], colour)
    return np.asarray(image)


def frames_of(caption: str, luck: random.Random) -> Iterator[np.ndarray]:
    """One to three seconds."""
    count, radius, grey = luck.randint(FPS, 3 * FPS), luck.uniform(0.06, 0.1), luck.randint(200, 255)
    first, second = (np.array([luck.uniform(0.3, 0.7), luck.uniform(0.3, 0.7)]) for _ in range(2))
    distance = luck.uniform(0.3, 0.4)
    for share in np.linspace(-0.5, 0.5, count):
        if caption in MOVES:
            yield picture("square", "red", first + share * distance * np.array(MOVES[caption]), radius, grey)
        else:
            yield picture(ORDERS[caption][int(share > 0)], "blue", second if share > 0 else first, radius, grey)


def generate(folder: Path, clips: int) -> dict[str, str]:
    """Videos with a caption beside each, which follow from the folder's name. Returns the captions by id."""
    luck, captions = random.Random(folder.name), {}
    for number, caption in enumerate(islice(cycle([*MOVES, *ORDERS]), clips)):
        write_video(video := folder / f"{number:03}.mp4", frames_of(caption, luck), FPS)
        video.with_suffix(".txt").write_text(caption, encoding="utf-8")
        captions[video.stem] = caption
    return captions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clips", type=int, default=60, help="to train on")
    parser.add_argument("--unseen", type=int, default=48, help="clips to score")
    parser.add_argument("--split", default="test", choices=["validate", "test"])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    keep_freed_memory()
    show_messages()
    folder = Workdir.at(None).root.with_name("movement")
    training, unseen = folder / f"{options.clips}/train", folder / f"{options.unseen}/{options.split}"
    generate(training, options.clips)
    truth, started = generate(unseen, options.unseen), time.monotonic()
    run = vidcap.train(paths=training, config="vlm", settings=parse_settings(options.set))
    facts = {"data": "generated", "run": run.name, "minutes": (time.monotonic() - started) / 60}
    rows = vidcap.load(run.checkpoint).caption_all(unseen).captions
    wrong = Counter(f"{truth[row.id]} -> {row.caption}" for row in rows if row.caption != truth[row.id])
    print(json.dumps(facts | {"right": len(rows) - wrong.total(), "of": len(truth), "wrong": wrong}))


if __name__ == "__main__":
    main()
