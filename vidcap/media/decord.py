"""Read a short, plain clip with decord, in one go."""

from collections.abc import Iterator
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

from vidcap.errors import VideoError
from vidcap.media.pyav.probe import Probe
from vidcap.media.sampling import Frame

# decord returns all samples in one array, and shows no sign of life until then.
_MOST_SAMPLED_PIXELS = 100_000_000
_MOST_DECODED_PIXELS = 1_000_000_000


def objection(probe: Probe, times: list[Fraction]) -> str | None:
    """Why decord should not read this video, if there is a reason."""
    if find_spec("decord") is None:
        return "it is not installed (it has wheels for x86-64 Linux only)"
    if probe.oddity:
        return f"it may misread {probe.oddity}"
    if probe.pixels * len(times) > _MOST_SAMPLED_PIXELS or probe.pixels * len(probe.stamps) > _MOST_DECODED_PIXELS:
        return "the video is too long to read in one go"
    return None


def read(path: Path, probe: Probe, times: list[Fraction]) -> Iterator[Frame]:
    import decord

    numbers = probe.numbers(times).tolist()
    try:
        # As an open file, since decord takes only UTF-8 names. The reader is not kept: an idle one goes on decoding.
        with path.open("rb") as file:
            batch = decord.VideoReader(file, num_threads=1, fault_tol=0).get_batch(numbers).asnumpy()
    except (decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError) as error:
        raise VideoError("decord could not read it, so it may be damaged. `--decoder pyav` says more.") from error
    for time, rgb in zip(times, batch, strict=True):
        yield Frame(float(time), rgb)
