"""Choose a decoder for a file and sample its frames."""

from pathlib import Path

from vidcap.configs.recipe import Sampling
from vidcap.errors import VideoError
from vidcap.media import decord, sequence
from vidcap.media.pyav.probe import probe
from vidcap.media.pyav.read import read
from vidcap.media.sampling import Beat, Sampled, instants


def sample_video(path: Path, sampling: Sampling, decoder: str = "auto", beat: Beat = lambda: None) -> Sampled:
    """The frame on screen at each sampling instant."""
    if path.is_dir():
        return sequence.read(path, sampling)
    found = probe(path, beat)
    times = instants(found.duration, sampling)
    objection = decord.objection(found, times)
    if decoder == "decord" and objection:
        raise VideoError(f"decord is refused: {objection}. Use `--decoder auto`.")
    if decoder == "pyav" or objection:
        return Sampled("pyav", read(path, found, times, beat), found.length)
    return Sampled("decord", decord.read(path, found, times), found.length)
