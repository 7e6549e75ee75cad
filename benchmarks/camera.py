"""Camera movement: how many of 60 known moves over real footage are named rightly.

A window moves over a playing clip from a fixed camera. What it shows is encoded as H.264 and read back as vidcap reads
any video. The length, speed, shape and size vary, and some get black bars, a logo and subtitles, darkness or noise.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from vidcap.configs.recipe import Sampling
from vidcap.extractors.camera import FORM, camera_movement
from vidcap.media.images import fit
from vidcap.media.video import sample_video

# Clips of one shot from a fixed camera. They are model-labelled, from their frames and not by the measurement.
SOURCES = {
    "design": """
        1NMpoAqzJfY.25.mp4 3-u9uaSNUcg.30.mp4 489O6JiJ8Qk.14.mp4 ITKgZZcTpzE.5.mp4 JGmMJ5pZl4Y.21.mp4
        04Gt01vatkk_248_265.mp4 8MVo7fje_oE_125_130.mp4 e-j59PqJjSM_405_416.mp4 e-j59PqJjSM_50_98.mp4
        mtrCf667KDk_134_176.mp4 n016q1w8Q30_2_11.mp4 tJHUH9tpqPg_113_118.mp4
    """.split(),
    "report": """
        O0SyjEJIIp0.3.mp4 charades_3MSZA.mp4 hmdb_shoot_bow.avi hmdb_swing_baseball.avi nfgMVXJskqM.1.mp4
        playing_guitar.mp4 rubber_duck.mp4 ssv2_204782.mp4 ucf_v_Basketball_g01_c01.avi yoga.mp4
    """.split(),
}
# How the window goes, in its width, its height and the logarithm of the magnification.
MOVES = {
    "pans left": (-1, 0, 0),
    "pans right": (1, 0, 0),
    "tilts up": (0, -1, 0),
    "tilts down": (0, 1, 0),
    "zooms in": (0, 0, 1),
    "zooms out": (0, 0, -1),
}
KINDS = [*MOVES] * 6 + ["is static"] * 15 + ["is hand-held"] * 9
SIZES = [(640, 360), (640, 360), (480, 360), (426, 240), (270, 480), (160, 90)]
FPS = 24


def window_path(kind: str, rng: np.random.Generator) -> np.ndarray:
    """(frames, 3), as in MOVES. A move covers 0.1 to 0.9 of the picture, at up to half of it a second."""
    times = np.arange(0, rng.uniform(3, 8), 1 / FPS)
    if kind == "is static":
        return np.zeros((len(times), 3))
    if kind == "is hand-held":
        hertz, phases = rng.uniform(0.3, 4, (6, 2)), rng.uniform(0, 2 * np.pi, (6, 2))
        sway = (np.sin(2 * np.pi * hertz * times[:, None, None] + phases) / hertz).sum(1)
        return np.pad(sway / sway.std(0) * rng.uniform(0.004, 0.02), ((0, 0), (0, 1)))
    length = np.exp(rng.uniform(np.log(0.1), np.log(0.9)))
    done = times / times[-1]
    paces = [done, done**2 * (3 - 2 * done), np.clip((times - 0.5) / max(1, 2 * length), 0, 1)]  # even, eased, fast
    return np.outer(length * paces[rng.integers(3)], MOVES[kind])


def playing(source: Path, count: int) -> list[np.ndarray]:
    """A clip that is too short plays backwards from its end."""
    sampled = sample_video(source, Sampling(FPS), "pyav").frames
    frames = [frame.rgb for frame in islice(sampled, count)]
    loop = frames + frames[-2:0:-1]
    return [loop[number % len(loop)] for number in range(count)]


def filmed(frames: list[np.ndarray], path: np.ndarray, size: tuple[int, int]) -> Iterator[np.ndarray]:
    """Through the largest window that stays inside the source."""
    source = np.array(frames[0].shape[1::-1])
    spans = np.exp(-path[:, 2:]) * size
    corners = path[:, :2] * size - spans / 2
    low, high = corners.min(0), (corners + spans).max(0)
    scale = ((source - 2) / (high - low)).min()
    for frame, corner, span in zip(frames, corners, spans, strict=True):
        (left, top), step = (corner - (low + high) / 2) * scale + source / 2, scale * span[0] / size[0]
        smooth = cv2.GaussianBlur(frame, (0, 0), step / 3) if step > 1.5 else frame
        matrix = np.array([[step, 0, left], [0, step, top]])
        yield cv2.warpAffine(smooth, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def spoiled(frame: np.ndarray, how: str) -> np.ndarray:
    height, width = frame.shape[:2]
    if how == "bars":
        frame[: height // 8] = frame[-height // 8 :] = 0
    elif how == "titles":
        for text, x, y in (("NEWS 24", 0.75, 0.1), ("These words stay where they are", 0.1, 0.9)):
            for colour, weight in (((0, 0, 0), 2 + width // 200), ((255, 255, 255), 1 + width // 400)):
                cv2.putText(frame, text, (int(x * width), int(y * height)), 0, width / 700, colour, weight, cv2.LINE_AA)
    elif how == "dark":
        return frame // 6
    elif how == "noise":
        return cv2.add(frame, cv2.randn(np.empty(frame.shape, np.int16), (0,) * 3, (10,) * 3), dtype=cv2.CV_8U)
    return frame


def make(file: Path, source: Path, kind: str, rng: np.random.Generator) -> str:
    """Write a clip, and say what is in it."""
    path, size = window_path(kind, rng), SIZES[rng.integers(len(SIZES))]
    how = rng.choice(["clean", "clean", "bars", "titles", "dark", "noise"])
    with av.open(file, "w") as video:
        stream = video.add_stream("libx264", FPS, {"preset": "superfast", "crf": "25", "threads": "1"})
        stream.width, stream.height = size
        for frame in filmed(playing(source, len(path)), path, size):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(spoiled(frame, how), "rgb24")))
        video.mux(stream.encode())
    return f"{source.name}, {size[0]}x{size[1]}, {how}, by {np.ptp(path, axis=0).max():.2f} in {len(path) / FPS:.1f} s"


def measure(sources: list[Path], seed: int, folder: Path) -> None:
    rng, tally = np.random.default_rng(seed), Counter()
    cv2.setRNGSeed(seed)
    seconds = count = 0
    for number, (kind, turn) in enumerate(zip(KINDS, rng.permutation(len(KINDS)), strict=True)):
        file = folder / f"{number:02} {kind}.mp4"
        made = make(file, sources[turn % len(sources)], kind, rng)
        times, frames = zip(*((f.time, fit(f.rgb, FORM)) for f in sample_video(file, Sampling()).frames), strict=True)
        started = time.process_time()
        said = camera_movement(frames, times)
        seconds, count = seconds + time.process_time() - started, count + len(frames)
        outcome = "right" if said == f"The camera {kind}." else "wrong" if said else "silent"
        tally.update([(kind, outcome), ("all", outcome)])
        if outcome != "right":
            print(f"{file.stem} ({made}): {said}", flush=True)
    print(f"{'':14}right silent  wrong")
    for kind in [*dict.fromkeys(KINDS), "all"]:
        print(f"{kind:12}" + "".join(f"{tally[kind, outcome]:7}" for outcome in ("right", "silent", "wrong")))
    print(f"{30 * seconds / count:.2f} s of one core for ten seconds of video")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="those that hold the source clips")
    parser.add_argument("--sources", choices=[*SOURCES, "all"], default="report", help="`all` takes every file")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the clips that are made")
    options = parser.parse_args()
    found = {file.name: file for folder in options.folders for file in sorted(folder.iterdir())}
    names = SOURCES.get(options.sources, list(found))
    if missing := [name for name in names if name not in found]:
        parser.error(f"these clips are in none of the folders: {', '.join(missing)}")
    with tempfile.TemporaryDirectory() as scratch:
        (options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        measure([found[name] for name in names], options.seed, options.keep or Path(scratch))
