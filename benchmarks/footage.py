"""Search and the server, with the MSR-VTT subset, and the latest run in $VIDCAP_WORKDIR.

recall   text-to-video recall, with every reference caption as a query
query    a warm query's time over 100,000 generated segments
load     200 uploads from 8 clients, with bad ones among them
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import psutil
from subset import Subset, parse

import vidcap
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.captioning.loading import choose
from vidcap.pipeline.searching import Searcher
from vidcap.pipeline.searching.captions import JOINT_SHARE
from vidcap.pipeline.searching.text_index import Row
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue, Clip, Entry
from vidcap.workspace.discovery import Video
from vidcap.workspace.runs import find_checkpoint


def recall(subset: Subset, options: argparse.Namespace, folder: Path) -> None:
    workdir, paths = Workdir.at(None), subset.clips(options.split)
    searcher = Searcher(Descriptions(choose(None, workdir).describer, workdir))
    clips = Catalogue(workdir).identify([Video(path.stem, path, path.parent) for path in paths])[0]
    searcher.refresh([Entry(clip, None) for clip in clips])
    queries = [(clip.id, text) for clip in clips for text in subset.references[clip.id][: options.queries]]
    for share in (0, 0.2, 0.4, 0.6, 0.8, 1) if options.split == "validate" else (JOINT_SHARE,):
        ranked = [[hit.id == name for hit in searcher.query(text, 10, share)] for name, text in queries]
        recalls = {f"R@{top}": round(100 * np.array(ranked)[:, :top].any(1).mean(), 1) for top in (1, 5, 10)}
        print(json.dumps({"clips": len(clips), "queries": len(queries), "joint share": share, **recalls}), flush=True)


def query(subset: Subset, options: argparse.Namespace, folder: Path) -> None:
    choice = choose(find_checkpoint(None, Workdir.at(None)), Workdir(folder))
    searcher = Searcher(Descriptions(choice.describer, choice.workdir))
    rows = [Row(str(video), 8.0, 8 * n, 8 * n + 8, "generated") for video in range(1000) for n in range(100)]
    searcher.captions.index.add(rows, np.random.default_rng(0).standard_normal((len(rows), 384 + 512), np.float32))
    searcher.refresh([Entry(Clip(str(video), Path(), str(video)), 8.0) for video in range(1000)])
    times = []
    for texts in list(subset.references.values())[:51]:
        started = time.perf_counter()
        searcher.query(texts[0], 10)
        times.append(1000 * (time.perf_counter() - started))
    print(f"{len(rows):,} segments: median {np.median(times[1:]):.0f} ms, worst of 50 {max(times[1:]):.0f} ms")


def load(subset: Subset, options: argparse.Namespace, folder: Path) -> None:
    """Each good upload has other bytes, so none is answered from the cache."""
    model, clips = find_checkpoint(None, Workdir.at(None)), subset.clips("validate")[:10]
    expected = [row.caption for row in vidcap.load(model).caption_all(clips).captions]
    cases = []
    for number in range(200):
        whole = clips[number % 10].read_bytes()
        bad = [(b"", 422), (b"no video", 422), (whole[: len(whole) // 2], 422), (bytes(3_000_000), 413)]
        good = whole + b"\0\0\0\x0cfree" + number.to_bytes(4), 200, expected[number % 10]
        cases.append(good if number < 140 else (*bad[number % 4], "detail"))
    random.Random(0).shuffle(cases)
    command = [sys.executable, "-m", "vidcap", "--workdir", folder, "serve", "--model", model]
    with psutil.Popen([*command, "--port=0", "--max-upload=2"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address, sizes = server.stdout.readline().split()[-1], []

            def ask(case: tuple[bytes, int, str]) -> bool:
                answer = httpx.post(f"{address}api/captions", files={"file": case[0]}, timeout=600, trust_env=False)
                sizes.append(round(server.memory_info().rss / 1e6))
                return answer.status_code == case[1] and f'"{case[2]}"' in answer.text

            with ThreadPoolExecutor(8) as clients:
                right = sum(clients.map(ask, cases))
        finally:
            server.terminate()
    print(f"{right} of {len(cases)} answers are right. The server's MB after each 40: {sizes[39::40]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["recall", "query", "load"])
    parser.add_argument("--split", default="test", help="recall: `validate` tries several joint shares")
    parser.add_argument("--queries", type=int, default=20, help="recall: the most for each clip")
    options, subset = parse(parser)
    with tempfile.TemporaryDirectory() as scratch:
        globals()[options.what](subset, options, Path(scratch))
