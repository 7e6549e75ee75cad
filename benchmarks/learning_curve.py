"""CIDEr on the subset's test clips against the number of training clips, for presets such as `vlm` and `best`.

Each run gets a random draw of the training clips and a captions file without splits, as a user would have. `all` is
the whole subset with its own splits. Work is kept in $VIDCAP_WORKDIR, so minutes count extraction only where it is new.
"""

import argparse
import csv
import json
import random
import time
from itertools import product
from pathlib import Path

from subset import Subset, parse

import vidcap
from vidcap.configs.loading import parse_settings
from vidcap.scoring import score
from vidcap.workspace import Workdir


def drawn(subset: Subset, size: str, captions: int, draw: int) -> tuple[list[Path], Path]:
    """The videos and their captions file."""
    if size == "all":
        return subset.clips("train") + subset.clips("validate"), subset.annotations
    luck = random.Random(draw)
    clips = luck.sample(subset.clips("train"), len(subset.clips("train")))[: int(size)]
    file = Workdir.at(None).root / f"draw{draw}-{size}x{captions}.csv"
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", encoding="utf-8", newline="") as table:
        rows = [(clip.name, text) for clip in clips for text in luck.sample(subset.references[clip.stem], captions)]
        csv.writer(table).writerows([("video", "caption"), *rows])
    return clips, file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="+")
    parser.add_argument("--clips", nargs="+", default=["40", "100", "400", "all"])
    parser.add_argument("--captions", type=int, default=20, help="of each clip")
    parser.add_argument("--draws", nargs="+", type=int, default=[0])
    parser.add_argument("--split", default="test", choices=["validate", "test"])
    parser.add_argument("--first", type=int, help="score only this many of the split's clips")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options, subset = parse(parser)
    for preset, size, draw in product(options.presets, options.clips, options.draws):
        clips, file = drawn(subset, size, options.captions, draw)
        started = time.monotonic()
        run = vidcap.train(file, paths=clips, config=preset, settings=parse_settings(options.set))
        facts = {"preset": preset, "clips": size, "draw": draw, "minutes": (time.monotonic() - started) / 60}
        rows = vidcap.load(run.checkpoint).caption_all(subset.clips(options.split)[: options.first]).captions
        scores = score({row.id: row.caption for row in rows}, subset.references, java=False).overall
        facts |= {"run": run.name, "cider": scores["cider"], "different": len({row.caption for row in rows})}
        print(json.dumps(facts), flush=True)


if __name__ == "__main__":
    main()
