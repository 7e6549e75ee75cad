"""Search by sight, on the MSR-VTT subset. `recall` and `good` index into $VIDCAP_WORKDIR, so keep that folder.

recall   text-to-video recall over a split, with reference captions as queries
film     how often the first hit lies in the right clip, in a ten-minute film of 40 test clips
good     how often `good` is right, in libraries of 15 clips
speed    `vidcap index` against a plain decord and transformers loop, as whole processes, on 720p footage
scale    a warm query's time over 1,000 hours of generated vectors, against that over one hour
"""

import argparse
import multiprocessing
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from subset import Subset, parse

import vidcap
from vidcap.configs.pretrained import SIGLIP
from vidcap.configs.recipe import Sampling
from vidcap.data.store import Features
from vidcap.media.pyav import write_video
from vidcap.media.video import sample_video
from vidcap.pipeline.searching import Searcher
from vidcap.pipeline.searching.sight import Sight
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue, Clip, Entry

# Written by a model. One counts as absent from a library if no reference caption there has its starred word.
ABSENT = """\
a *giraffe eats leaves from a tall tree
*penguins waddle across the ice
a *tractor ploughs a muddy field
someone takes a *pizza out of an oven
a girl practises the *violin
a medieval *castle on a hill
a *volcano erupts at night
a woman with a red *umbrella in the rain
an *astronaut floats outside a space station
a herd of *elephants crossing a river
two people playing *chess in a park
a man *surfing a big wave
a *helicopter lands on a roof
a child blows out *candles on a birthday cake
a *shark swims over a coral reef
a *firefighter sprays water on a burning house
*camels walking through the desert
a hot air *balloon rises over a valley
a *dentist examines a patient's teeth
a boy builds a *snowman
a *squirrel is eating a nut
someone is *knitting a scarf
a man is mowing the *lawn
a *train crosses a bridge
a *dog catches a frisbee on the beach
a *cat sleeping on a sofa
a woman is riding a *horse
a man plays the *piano
*fireworks explode over a harbour
a man hits a *golf ball
a *potter shapes clay on a wheel
a *lighthouse in a storm
people are *bowling
a *panda chews bamboo
a person is *ironing a shirt
a *skateboarder jumps down some stairs
a *baby takes a bath
*sheep grazing on a hillside
a man is *fishing from a boat
a *ballerina dancing on a stage
""".splitlines()


def indexed(paths: list[Path], workdir: Workdir, only: str | None = "sight") -> list[Entry]:
    assert not vidcap.index(paths, only=only, workdir=workdir.root).failed
    wanted = set(paths)
    return [video for video in Catalogue(workdir).library() if video.clip.path in wanted]


def recall(subset: Subset, options: argparse.Namespace, folder: Path) -> None:
    """Ten rows count as ten, even if several are of one clip. Each clip's queries are drawn at random."""
    rng = random.Random(0)
    for captions in subset.references.values():
        rng.shuffle(captions)
    searcher = Searcher(workdir := Workdir.at(None))
    searcher.refresh(videos := indexed(subset.clips(options.split)[: options.first], workdir, options.only))
    right = np.zeros((len(videos), options.queries, 10), bool)
    for number in range(options.queries):
        for place, video in enumerate(videos):
            hits = searcher.query(subset.references[video.clip.id][number], 10)
            right[place, number, : len(hits)] = [hit.id == video.clip.id for hit in hits]
        shares = {top: 100 * right[:, : number + 1, :top].any(2).mean(1) for top in (1, 5, 10)}
        figures = (f"R@{top} {own.mean():.1f} ± {own.std() / len(own) ** 0.5:.1f}" for top, own in shares.items())
        print(f"{len(videos)} clips, {number + 1} queries each:", *figures, flush=True)


def film(subset: Subset, options: argparse.Namespace, folder: Path) -> None:
    clips, joins = subset.clips("test")[:40], [0.0]

    def frames():
        for clip in clips:
            own = [frame.rgb for frame in sample_video(clip, Sampling()).frames]
            yield from (np.asarray(Image.fromarray(rgb).resize((320, 240))) for rgb in own)
            joins.append(joins[-1] + len(own) / 3)

    write_video(folder / "joined.mp4", frames(), 3)
    searcher = Searcher(workdir := Workdir(folder / "work"))
    searcher.refresh(indexed([folder / "joined.mp4"], workdir))
    right, lengths = [], []
    for clip, start, end in zip(clips, joins, joins[1:], strict=False):
        for text in subset.references[clip.stem][: options.queries]:
            (hit,) = searcher.query(text, 1)
            right.append([start <= time < end for time in ((hit.start + hit.end) / 2, hit.start + 1e-3)])
            lengths.append(hit.end - hit.start)
    middle, first = 100 * np.mean(right, 0)
    print(f"{joins[-1]:.0f} s, {len(right)} queries. The first hit's middle is in the right clip for {middle:.1f}%,")
    print(f"and its start for {first:.1f}%. The median hit lasts {np.median(lengths):.0f} s.")


def good(subset: Subset, options: argparse.Namespace, folder: Path) -> None:
    searcher, rng, present, absent = Searcher(workdir := Workdir.at(None)), random.Random(0), [], []
    videos = indexed(subset.clips(options.split), workdir)
    rng.shuffle(videos)
    for library in (videos[at : at + 15] for at in range(0, 150, 15)):
        searcher.refresh(library)
        captions = [subset.references[video.clip.id] for video in library]
        said = " ".join(text for own in captions for text in own)
        others = [text.replace("*", "") for text in ABSENT if re.search(r"\*(\w+)", text)[1] not in said]
        present += [searcher.query(own[0], 1)[0].good for own in captions]
        absent += [not searcher.query(text, 1)[0].good for text in rng.sample(others, 15)]
    print(f"A good match for {np.mean(present):.1%} of {len(present)} reference captions.")
    print(f"None for {np.mean(absent):.1%} of {len(absent)} sentences about absent things.")


def speed(subset: Subset, options: argparse.Namespace, folder: Path) -> None:
    """Without `--video`, the footage is MSVD's clips, joined and scaled up."""
    video = options.video or folder / "720p.mp4"
    if not options.video:
        clips = sorted(subset.folder.parent.glob("msvd/videos/*.avi")) * 99
        frames = (frame.rgb for clip in clips for frame in sample_video(clip, Sampling(30)).frames)
        kept = zip(range(30 * options.seconds), frames, strict=False)
        encoder = "ffmpeg -v error -f rawvideo -pix_fmt rgb24 -s 640x360 -r 30 -i - -s 1280x720 -pix_fmt yuv420p"
        with subprocess.Popen([*encoder.split(), "-preset", "veryfast", video], stdin=subprocess.PIPE) as ffmpeg:
            ffmpeg.stdin.writelines(Image.fromarray(rgb).resize((640, 360)).tobytes() for _, rgb in kept)
    work, seconds = Workdir(folder / "work"), sample_video(video, Sampling()).seconds
    ours = [sys.executable, "-m", "vidcap", "--workdir", work.root, "index", video, "--only", "sight"]
    plain = [sys.executable, Path(__file__).with_name("usual_index.py"), SIGLIP, video]
    times = {}
    environment = os.environ | {"VIDCAP_CACHE": str(folder / "cache")}
    for name, command in {"vidcap, preparing the model": ours, "the plain loop": plain, "vidcap": ours}.items():
        for stored in (work.features, work.index):
            shutil.rmtree(stored, ignore_errors=True)
        before = os.times()
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        spent = np.subtract(os.times(), before)
        times[name] = spent[4], spent[2] + spent[3]
    for name, (wall, processor) in times.items():
        ratios = np.divide(times["the plain loop"], (wall, processor))
        print(f"{name}: {wall:.1f} s for {seconds:.0f} s of video, {seconds / wall:.1f} times real time and", end=" ")
        print(f"{ratios[0]:.2f} times the loop's speed ({ratios[1]:.2f} by processor time)")


def scale(subset: Subset, options: argparse.Namespace, folder: Path) -> None:
    """Each video is an hour of 5-second shots, in which no frame repeats."""
    rng, texts = np.random.default_rng(0), [own[0] for own in list(subset.references.values())[:40]]
    hour = rng.standard_normal((720, 768), np.float32).repeat(5, 0) + 0.3 * rng.standard_normal((3600, 768), np.float32)
    sizes = {hours: Workdir(folder / str(hours)) for hours in (1, options.hours)}
    for hours, workdir in sizes.items():
        signs = rng.choice(np.float32([-1, 1]), (hours, 768))
        Sight(workdir).index.add((str(n), Features(hour * signs[n], np.arange(3600.0), "", 3600)) for n in range(hours))
        Sight(workdir).of_text("so that the text tower is exported")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        fresh.submit(time_queries, sizes, texts).result()


def time_queries(sizes: dict[int, Workdir], texts: list[str]) -> None:
    searchers, times, memory = {hours: Searcher(workdir) for hours, workdir in sizes.items()}, [], 0
    for hours, searcher in searchers.items():
        searcher.refresh([Entry(Clip(str(n), Path(), str(n)), None, True, False) for n in range(hours)])
        searcher.query("to load the text tower", 10)
    for text in texts:
        for searcher in searchers.values():
            before = time.perf_counter(), time.process_time()
            assert len(searcher.query(text, 10)) == 10
            times.append(np.subtract((time.perf_counter(), time.process_time()), before))
            memory = max(memory, psutil.Process().memory_info().rss)
    small, large = 1000 * np.median(np.reshape(times, (len(texts), 2, 2)), 0)
    print(f"Median of {len(texts)} queries: {small[0]:.0f} ms over an hour, {large[0]:.0f} ms over {max(sizes):,}.")
    print(
        f"Ratio {large[0] / small[0]:.2f} ({large[1] / small[1]:.2f} by processor time). Memory {memory / 1e9:.2f} GB."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["recall", "film", "good", "speed", "scale"])
    parser.add_argument("--split", default="test", help="recall, good: choose settings on `validate`")
    parser.add_argument("--queries", type=int, default=5, help="recall, film: how many for each clip")
    parser.add_argument("--only", help="recall: as for `index`, in a working folder that has no more")
    parser.add_argument("--first", type=int, help="recall: only so many of the clips")
    parser.add_argument("--video", type=Path, help="speed: your own footage")
    parser.add_argument("--seconds", type=int, default=240, help="speed: how long the joined footage is")
    parser.add_argument("--hours", type=int, default=1000, help="scale: the larger library's size")
    options, subset = parse(parser)
    with tempfile.TemporaryDirectory() as scratch:
        globals()[options.what](subset, options, Path(scratch))
