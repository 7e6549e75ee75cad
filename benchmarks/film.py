"""Join real clips into a film whose every change of shot is known, with faults planted in it."""

import json
import subprocess
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from vidcap.media.pyav import read, write_video
from vidcap.media.pyav.probe import probe

FPS, SIZE = 25, (640, 360)
_CLIPS, _LONGEST, _SHORTEST = 100, 6, 1.5  # and seconds of each
LATER = 3  # frames by which a duplicate starts after its original
_PLANTED = ("duplicate",) * 10 + ("blank", "freeze", "blur") * 4


def film_in(folder: Path, sources: list[Path]) -> tuple[Path, list[dict]]:
    """It is made once. Each shot has its `join`, the frames that this takes, its own frames, and any `fault`."""
    film, truth = folder / "film.mp4", folder / "film.json"
    if not truth.exists():
        shots, clips = [], [clip for source in sources for clip in sorted(source.iterdir())]
        clips = [clip for clip in clips if probe(clip, lambda: None).length >= _SHORTEST][:_CLIPS]
        write_video(silent := folder / "silent.mp4", _joined(clips, shots), FPS)
        noise = ["-f", "lavfi", "-i", "anoisesrc=c=pink:a=0.1:seed=0", "-ac", "2", "-aac_coder", "fast", "-shortest"]
        subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", silent, *noise, "-c:v", "copy", film], check=True)
        silent.unlink()
        truth.write_text(json.dumps(shots))
    return film, json.loads(truth.read_text())


def _joined(clips: list[Path], shots: list[dict]) -> Iterator[np.ndarray]:
    rng, held, at = np.random.default_rng(0), [], 0
    plan = [(clips[number], None) for number in rng.permutation(len(clips))]
    for fault in _PLANTED:
        place = int(rng.integers(20, len(plan)))
        originals = [clip for clip, other in plan[: place - 2] if not other and (clip, fault) not in plan]
        plan.insert(place, (originals[rng.integers(len(originals))], fault))
    for clip, fault in plan:
        frames = _shot(clip, fault)
        join = str(rng.choice(["cut", "cut", "fade", "dissolve"])) if held else "cut"
        mixed = 0 if join == "cut" else min(int(rng.integers(8, 38)), len(held) // 2, len(frames) // 3)
        yield from held[: len(held) - mixed]
        at += len(held) - mixed
        colour = rng.choice([0, 0, 255])
        for number in range(mixed):
            old, new, share = held[number - mixed].astype(np.float32), frames[number], (number + 1) / (mixed + 1)
            if join == "fade":
                old, new, share = (old, colour, 2 * share) if share < 0.5 else (colour, new, 2 * share - 1)
            yield (old * (1 - share) + new * share).round().astype(np.uint8)
        if shots:
            shots[-1]["last"] = at
        held, has_flash = frames[mixed:], not fault and len(frames) > 4 * FPS and rng.random() < 0.2
        for number in range(len(held) // 3, len(held) // 3 + 2 * has_flash):
            held[number] = np.minimum(held[number], 105) + 150
        shots.append({"clip": clip.name, "fault": fault, "flash": bool(has_flash), "join": join, "start": at})
        shots[-1]["first"] = at = at + mixed
    shots[-1]["last"] = at + len(held)
    yield from held


def _shot(clip: Path, fault: str | None) -> list[np.ndarray]:
    found = probe(clip, lambda: None)
    times = [Fraction(number, FPS) for number in range(int(FPS * min(found.length, 3 if fault else _LONGEST)))]
    if fault == "blank":
        return [np.zeros((*SIZE[::-1], 3), np.uint8)] * (3 * FPS)
    frames = [Image.fromarray(each.rgb) for each in read(clip, found, times, lambda: None)]
    frames = [each if each.size == SIZE else ImageOps.fit(each, SIZE, Image.Resampling.BILINEAR) for each in frames]
    if fault == "duplicate":  # as another copy would be: a little later, smaller and darker
        frames = [each.reduce(2).point(lambda level: 0.9 * level).resize(SIZE) for each in frames[LATER:]]
    elif fault == "freeze":
        frames = [ImageOps.flip(frames[0])] * (3 * FPS)
    elif fault == "blur":
        frames = [ImageOps.flip(each).filter(ImageFilter.BoxBlur(6)) for each in frames]
    return list(map(np.asarray, frames))
