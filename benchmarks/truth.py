"""How often captions are true, by a judge who sees their clips' frames and not who wrote them.

blind FILE...  Shuffle `caption --format jsonl` outputs into one, for the judge. Each file's name is its system's.
tally          Add up verdicts.csv, which has a row for each line of those files. Its verdicts are model-labelled.

A caption is `true` if no word of it is contradicted by the frames or needs more than they show. It also `tells` what
happens if it names the main subject and what that does, or the scene if nothing happens.
"""

import argparse
import csv
import json
import random
from collections import defaultdict
from pathlib import Path

VERDICTS = Path(__file__).with_name("verdicts.csv")


def blind(files: list[Path]) -> None:
    rows = [json.loads(line) for file in files for line in file.read_text(encoding="utf-8").splitlines()]
    random.Random(0).shuffle(rows)
    for row in rows:
        print(json.dumps({field: row.get(field) for field in ("path", "start", "end", "caption")}))


def tally() -> None:
    systems = defaultdict(list)
    for row in csv.DictReader(VERDICTS.read_text(encoding="utf-8").splitlines()):
        systems[row["system"]].append(row)
    print(f"{'':12}captions  nothing false  also tells  invents a person")
    for system, rows in systems.items():
        true, tells, invents = (sum(row[name] == "1" for row in rows) for name in ("true", "tells", "invents"))
        print(f"{system:12}{len(rows):8}{true / len(rows):15.0%}{tells / len(rows):12.0%}{invents:18}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["blind", "tally"])
    parser.add_argument("files", type=Path, nargs="*")
    options = parser.parse_args()
    blind(options.files) if options.what == "blind" else tally()
