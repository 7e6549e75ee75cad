"""Decode and crop videos as `extract` does, with no backbone: the most that a GPU could be fed. For speed.py."""

import sys
import tempfile
from pathlib import Path

from vidcap.configs.recipe import Preprocessing, Sampling
from vidcap.media.jobs import Form
from vidcap.pipeline.decoding import Decoding, settle, stream_frames
from vidcap.workspace.catalogue import Clip
from vidcap.workspace.workdir import Workdir

if __name__ == "__main__":
    clips = [Clip(name, Path(name), str(number)) for number, name in enumerate(sys.argv[1:])]
    form = Form(Preprocessing((224, 224), 0.95, "center", "bicubic", (0, 0, 0), (1, 1, 1)), 8)
    with tempfile.TemporaryDirectory() as folder:
        events = stream_frames(clips, Workdir(Path(folder)), Sampling(), Decoding(), form)
        sys.exit(bool(settle(clips, events, "Decoding")))
