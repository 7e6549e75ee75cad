"""The whole pipeline, on clips that it draws itself."""

import logging
from dataclasses import dataclass

from vidcap.configs.pretrained import DEMO_BACKBONE
from vidcap.console import progress
from vidcap.errors import VidcapError
from vidcap.files import write_bytes
from vidcap.media.pyav import write_video
from vidcap.media.synthetic import FPS, scenes
from vidcap.pipeline.commands.evaluate import Evaluation, evaluate
from vidcap.pipeline.commands.extract import extract
from vidcap.pipeline.commands.train import train
from vidcap.text.formats import csv_text
from vidcap.workspace import Workdir

log = logging.getLogger(__name__)
SIZES = {"train": 120, "val": 15, "test": 30}
# The clips are few and clean: smaller batches and little dropout suit them.
SETTINGS = {
    "train.epochs": 6,
    "train.min_epoch_steps": 50,
    "train.batch_clips": 16,
    "train.feature_dropout": 0.1,
    "decoder.dropout": 0.1,
}


@dataclass(frozen=True)
class Demo:
    truth: dict[str, str]  # of the unseen clips, by id
    result: Evaluation
    workdir: Workdir


def draw_clips(workdir: Workdir) -> dict[str, str]:
    """Write the clips and a captions.csv under `workdir`/videos. Returns each test clip's caption."""
    folder, rows = workdir.root / "videos", []
    splits = [split for split, size in SIZES.items() for _ in range(size)]
    with progress("Drawing", len(splits), "clips") as advance:
        for number, (split, scene) in enumerate(zip(splits, scenes(), strict=False)):
            path = folder / f"generated-{number:03d}.mp4"
            if not path.exists():
                write_video(path, scene.frames(), FPS)
            rows.append((path.name, scene.caption, split, scene.events[0].colour))
            advance(1)
    write_bytes(folder / "captions.csv", csv_text([("video", "caption", "split", "category"), *rows]).encode())
    return {name.removesuffix(".mp4"): caption for name, caption, split, _ in rows if split == "test"}


def demo(workdir: Workdir) -> Demo:
    """Works in a folder of its own, so that it never becomes the user's latest run."""
    own = Workdir(workdir.demo)
    log.info("Generating %d clips of coloured shapes in %s.", sum(SIZES.values()), own.root / "videos")
    truth = draw_clips(own)
    if extract(own.root / "videos", backbone=DEMO_BACKBONE, workdir=own.root).failed:
        raise VidcapError(f"{own.root}: some of the generated clips cannot be read. Delete this folder and run again.")
    trained = train(own.root / "videos" / "captions.csv", settings=SETTINGS, workdir=own.root)
    return Demo(truth, evaluate(trained.name, split="test", workdir=own.root), own)
