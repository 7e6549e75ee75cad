"""Captions with nothing trained: their score and their speed.

score            CIDEr and the share of different captions. It is resumable, as captions are kept in $VIDCAP_WORKDIR.
speed [CHECKOUT] Whole processes on the first test clips, each in a new working folder, in turn with any other checkout.
length           One frame of a generated one-hour video, beside one of a ten-second video.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from subset import ROOT, Subset, parse
from timing import VIDCAP, process, race

import vidcap
from vidcap.scoring import score
from vidcap.text.tokens import words

ENCODERS = {"h264.mp4": "libx264 -preset veryfast", "hevc.mkv": "libx265 -preset ultrafast -x265-params log-level=none"}


def scores(subset: Subset, options: argparse.Namespace) -> None:
    rows = vidcap.load(options.model, fast=options.fast).caption_all(subset.clips(options.split)[: options.clips])
    said = {row.id: row.caption for row in rows.captions}
    overall = {key: value and round(value, 1) for key, value in score(said, subset.references).overall.items()}
    sentences = [tuple(words(caption)) for caption in said.values()]
    facts = {"different": len(set(sentences)) / len(said), "words": statistics.mean(map(len, sentences))}
    print(json.dumps({"clips": len(said), **overall, **facts}))


def caption(*arguments: object, checkout: Path = ROOT, prepared: bool = True) -> Callable[[], None]:
    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            variables = {"PYTHONPATH": checkout.absolute(), "PYTHONSAFEPATH": 1, "VIDCAP_WORKDIR": folder}
            process(*VIDCAP, "caption", *arguments, **variables, **{} if prepared else {"VIDCAP_CACHE": folder})()

    return run


def speeds(clips: list[Path], options: argparse.Namespace) -> None:
    caption(clips[0])()
    for flags in ([], ["--fast"]):
        print(len(clips), "clips", *flags)
        entrants = {"vidcap": caption(*clips, *flags)}
        if options.first:
            entrants["preparing the models too"] = caption(*clips, *flags, prepared=False)
        if options.checkout:
            entrants[str(options.checkout)] = caption(*clips, *flags, checkout=options.checkout)
        race(entrants, options.rounds)


def lengths(rounds: int) -> None:
    for name, encoder in ENCODERS.items():
        with tempfile.TemporaryDirectory() as folder:
            short, long = Path(folder, f"short-{name}"), Path(folder, f"long-{name}")
            source = "-f lavfi -i testsrc2=size=1280x720:rate=30:duration=10 -pix_fmt yuv420p -b:v 2500k -c:v"
            subprocess.run(["ffmpeg", "-v", "error", *source.split(), *encoder.split(), short], check=True)
            subprocess.run(
                ["ffmpeg", "-v", "error", "-stream_loop", "359", "-i", short, "-c", "copy", long], check=True
            )
            race({path.name: caption(path, "--frames", 1) for path in (short, long)}, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["score", "speed", "length"])
    parser.add_argument("checkout", nargs="?", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--fast", action="store_true")
    parser.add_argument("--split", default="test", choices=["validate", "test"])
    parser.add_argument("--clips", type=int, help="(default: all for score, 40 for speed)")
    parser.add_argument("--first", action="store_true", help="speed: also time the very first run, downloads aside")
    parser.add_argument("--rounds", type=int, default=3)
    options, subset = parse(parser, needed="length" not in sys.argv)
    if options.what == "score":
        scores(subset, options)
    elif options.what == "length":
        lengths(options.rounds)
    else:
        speeds(subset.clips("test")[: options.clips or 40], options)


if __name__ == "__main__":
    main()
