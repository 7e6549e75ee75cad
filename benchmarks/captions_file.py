"""CPU time and peak memory of `vidcap data show --jsonl` on large generated captions files.

python benchmarks/captions_file.py [--megabytes 100] [--layout csv] [CHECKOUT...]

Given several checkouts of vidcap, it runs them in turn on each file, so that a busy machine slows them alike.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

WORDS = "a the man woman dog child is slices runs plays with near onion guitar ball park kitchen slowly red two".split()
CAPTIONS_A_CLIP = 20  # as in MSR-VTT
# What comes first, a row, and what comes last.
LAYOUTS = {
    "csv": ("video,caption\n", "clip{clip}.mp4,{caption}\n", ""),
    "segments.csv": ("video,start,end,caption\n", "clip{clip}.mp4,{row}.5,{row}.9,{caption}\n", ""),
    "txt": ("", "clip{clip} {caption}\n", ""),
    "jsonl": ("", '{{"video": "clip{clip}.mp4", "caption": "{caption}"}}\n', ""),
    "json": (
        '{"videos": [], "sentences": [',
        '{{"video_id": "clip{clip}", "caption": "{caption}"}},',
        '{"video_id": "last", "caption": "the end"}]}',
    ),
}


def generated(layout: str, megabytes: float) -> Iterator[str]:
    first, line, last = LAYOUTS[layout]
    chance, size, number = random.Random(0), 0, 0
    yield first
    while size < megabytes * 1e6:
        clip, row = divmod(number, CAPTIONS_A_CLIP)
        yield (text := line.format(clip=clip, row=row, caption=" ".join(chance.choices(WORDS, k=9))))
        size, number = size + len(text), number + 1
    yield last


def measure(checkout: Path, file: Path) -> str:
    command = [sys.executable, "-m", "vidcap", "data", "show", file.name, "--jsonl"]
    environment = os.environ | {"PYTHONPATH": str(checkout.absolute())}
    child = subprocess.Popen(command, cwd=file.parent, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return "failed" if status else f"{usage.ru_utime + usage.ru_stime:.1f} s\t{peak:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="*", type=Path, default=[Path(__file__).parents[1]])
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--layout", action="append", choices=LAYOUTS)
    arguments = parser.parse_args()
    for layout in arguments.layout or LAYOUTS:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, f"generated.{layout}")
            with file.open("w") as out:
                out.writelines(generated(layout, arguments.megabytes))
            for checkout in arguments.checkouts:
                print(layout, checkout, measure(checkout, file), sep="\t", flush=True)


if __name__ == "__main__":
    main()
