"""Shots and training sets. `cuts` and `speed` need PySceneDetect: pip install --no-deps scenedetect

cuts     vidcap's shot finding and PySceneDetect's, on the joined film and on the --films that cuts.json lists
set      what is right and wrong in a set that is cut from the joined film
speed    `clips --no-captions` against PySceneDetect and an ffmpeg call for each clip
memory   the peak over 10 and 100 minutes of small frames
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import av
import numpy as np
import psutil
from film import FPS, LATER, film_in
from scipy.optimize import linear_sum_assignment
from timing import VIDCAP, process, race

import vidcap
from vidcap.media.pyav.excerpt_sound import AAC, RATE
from vidcap.media.pyav.excerpts import X264
from vidcap.pipeline.footage import one_clip
from vidcap.pipeline.footage.shots import survey_of
from vidcap.workspace import Workdir

_NEAR = 0.5  # seconds
_LABELS = json.loads(Path(__file__).with_name("cuts.json").read_text())


def cuts(film: Path, shots: list[dict], options: argparse.Namespace, scratch: Path) -> None:
    import scenedetect

    def ours(path: Path) -> list[float]:
        survey = survey_of(one_clip(path, Workdir(scratch)), Workdir(scratch))
        return [survey.times[shot.start] for shot in survey.shots[1:]]

    def theirs(path: Path, kind) -> list[float]:
        return [start.seconds for start, _ in scenedetect.detect(str(path), kind())[1:]]

    # A change has its first and last time and, if it is a hard cut, how near is the same frame.
    changes = [(each["start"] / FPS, each["first"] / FPS, 0.5 / FPS * (each["join"] == "cut")) for each in shots[1:]]
    groups = {"joined film": {film: changes + [(at / FPS, at / FPS, 0) for at in _inside(shots)]}}
    if options.films:
        groups["cuts.json"] = {
            options.films / name: [(at, at, 0.015 * (at not in _LABELS["gradual"].get(name, []))) for at in times]
            for name, times in _LABELS["films"].items()
        }
    kinds = (scenedetect.ContentDetector, scenedetect.AdaptiveDetector)
    methods = {"vidcap": ours} | {kind.__name__: partial(theirs, kind=kind) for kind in kinds}
    for group, films in groups.items():
        for method, find in methods.items():
            total = sum((_scored(truth, find(path)) for path, truth in films.items()), Counter())
            print(
                f"{group}, {method}: {total['right']} of {total['known']} found, {total['found'] - total['right']} "
                f"false, F1 {2 * total['right'] / (total['known'] + total['found']):.3f}; "
                f"{total['exact']} of {total['hard']} hard cuts on the exact frame",
                flush=True,
            )


def _inside(shots: list[dict]) -> list[int]:
    """The frames at which a source clip has a change of its own."""
    return [
        frame
        for shot in shots
        if shot["fault"] not in ("blank", "freeze")
        for at in _LABELS["inside"].get(shot["clip"], [])
        if shot["first"]
        < (frame := shot["start"] + round(at * FPS) - LATER * (shot["fault"] == "duplicate"))
        < shot["last"]
    ]


def _scored(truth: list[tuple[float, float, float]], found: list[float]) -> Counter:
    """Each change counts once."""
    firsts, lasts, exact = np.array(truth).reshape(-1, 3).T
    off = np.maximum(np.subtract.outer(firsts, found), -np.subtract.outer(lasts, found)).clip(0)
    pairs = [pair for pair in zip(*linear_sum_assignment(off + 1e6 * (off > _NEAR)), strict=True) if off[pair] <= _NEAR]
    hard = [off[pair] < exact[pair[0]] for pair in pairs if exact[pair[0]]]
    return Counter(known=len(truth), found=len(found), right=len(pairs), hard=len(hard), exact=sum(hard))


def set_(film: Path, shots: list[dict], options: argparse.Namespace, scratch: Path) -> None:
    made = vidcap.clips(film, scratch / "set", length=17, fps=16, size="320x192", captions=False, workdir=scratch)
    counts, originals = Counter(clips=len(made.clips)), set()
    for row in _rows(scratch / "set"):
        first, last = round(row["start"] * FPS), round((row["end"] - 1 / 16) * FPS)
        own = [shot for shot in shots if shot["first"] <= last and first < shot["last"]]
        inside = len(own) == 1 and own[0]["first"] <= first and last < own[0]["last"]
        counts["cross a change of shot"] += len(own) != 1 or any(first < at <= last for at in _inside(shots))
        counts["have frames of a fade or dissolve"] += len(own) == 1 and not inside
        for shot in own:
            if not shot["fault"]:
                originals.add(shot["clip"])
            elif shot["fault"] == "duplicate" and shot["clip"] not in originals:
                counts["are of a planted duplicate whose original gave no clip"] += 1
            else:
                counts[f"are of a planted {shot['fault']}"] += 1
        with av.open(str(scratch / "set" / row["file_name"])) as container:
            sizes = [(frame.width, frame.height) for frame in container.decode(video=0)]
            counts["have another shape"] += sizes != [(320, 192)] * 17 or container.streams.video[0].average_rate != 16
    for each in made.rejected:
        shot = next((shot for shot in shots if (each.start + each.end) / 2 * FPS < shot["last"]), shots[-1])
        counts[f"left out as {each.reason}, not planted"] += not shot["fault"]
    print(made, f"Planted: {Counter(filter(None, (shot['fault'] for shot in shots)))}", sep="\n")
    print(*(f"{number} {what}" for what, number in counts.items()), sep="\n")


def _rows(folder: Path) -> list[dict]:
    return [json.loads(line) for line in (folder / "metadata.jsonl").read_text().splitlines()]


def speed(film: Path, shots: list[dict], options: argparse.Namespace, scratch: Path) -> None:
    """Both start from nothing, and write the same clips."""
    folder = scratch / "own/set"
    command = "clips", film, "-o", folder, "--for", "wan", "--length", options.length, "--no-captions"

    def ours() -> None:
        shutil.rmtree(folder.parent, ignore_errors=True)
        process(*VIDCAP, "--workdir", folder.parent, *command)()

    def usual() -> None:
        find = "import sys, scenedetect as s; s.detect(sys.argv[1], s.ContentDetector())"
        process(sys.executable, "-c", find, film)()
        for row in _rows(folder):
            process(
                *("ffmpeg", "-y", "-ss", row["start"], "-t", row["end"] - row["start"], "-i", film),
                *("-vf", "fps=16,crop=640:352", "-frames:v", options.length, "-movflags", "+faststart"),
                *("-c:v", "libx264", "-preset", X264["preset"], "-crf", X264["crf"]),
                *("-c:a", "aac", "-aac_coder", AAC["aac_coder"], "-b:a", AAC["b"], "-ar", RATE),
                scratch / row["file_name"],
            )()

    race({"vidcap": ours, "PySceneDetect and ffmpeg": usual}, options.rounds)
    print(f"{len(_rows(folder))} clips of {options.length} frames")


def memory(film: Path, shots: list[dict], options: argparse.Namespace, scratch: Path) -> None:
    """The film is looped, and its duplicates are kept, so that the clips grow with it."""
    small = scratch / "small.mp4"
    process("ffmpeg", "-i", film, "-vf", "scale=128:72", "-preset", "ultrafast", "-g", 100, "-c:a", "copy", small)()
    for minutes in (10, 100):
        long, folder, peak = scratch / f"{minutes}.mp4", scratch / f"set-{minutes}", 0
        process("ffmpeg", "-stream_loop", -1, "-i", small, "-t", 60 * minutes, "-c", "copy", long)()
        command = "clips", long, "-o", folder, "--for", "wan", "--keep", "duplicate", "--no-captions"
        with psutil.Popen([*VIDCAP, "--workdir", scratch, *command], stdout=subprocess.DEVNULL) as run:
            while run.poll() is None:
                with suppress(psutil.Error):
                    peak = max(peak, sum(each.memory_info().rss for each in [run, *run.children(True)]))
                time.sleep(0.1)
        print(f"{minutes} minutes, {len(_rows(folder))} clips: {peak / 1e6:.0f} MB in all processes", flush=True)


if __name__ == "__main__":
    measures = {"cuts": cuts, "set": set_, "speed": speed, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=measures)
    parser.add_argument("folder", type=Path, help="where the joined film is, or is to be made")
    parser.add_argument("--sources", type=Path, nargs="+", default=[], help="folders of real clips to make it from")
    parser.add_argument("--films", type=Path, help="cuts: the folder that holds those of cuts.json")
    parser.add_argument("--length", type=int, default=81, help="speed: frames of each clip")
    parser.add_argument("--rounds", type=int, default=3, help="speed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        measures[options.what](*film_in(options.folder, options.sources), options, Path(temporary))
