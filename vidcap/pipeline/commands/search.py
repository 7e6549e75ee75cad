"""Search a working folder's videos for some words or a picture."""

import logging
from pathlib import Path

import numpy as np

from vidcap.errors import UsageError, VidcapError, VideoError, count
from vidcap.files import PathLike
from vidcap.media.images import read_image
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.captioning.loading import choose
from vidcap.pipeline.clipping.hits import Export
from vidcap.pipeline.plugins import Plugins, using
from vidcap.pipeline.searching import Hit, Searcher
from vidcap.text.tokens import one_line
from vidcap.workspace import Workdir
from vidcap.workspace.backlog import Backlog
from vidcap.workspace.catalogue import Catalogue, Entry, absences
from vidcap.workspace.locating import find_workdir
from vidcap.workspace.places import State

log = logging.getLogger(__name__)


def search(
    query: str = "",
    *,
    image: PathLike | None = None,
    top: int = 10,
    clips: PathLike | None = None,
    output: PathLike | None = None,
    model: PathLike | None = None,
    server: str | None = None,
    plugin: Plugins = (),
    device: str = "auto",
    workdir: PathLike | None = None,
) -> list[Hit]:
    """The moments that best match some words or an `image` file, best first.

    It looks among the videos given to `index`, `extract` or `caption`. `model` is whose captions count.
    The hits are also saved as videos in the folder `clips`, and as a timeline in an .otio, .edl or .xml `output`.
    """
    folder, export = find_workdir(workdir), Export(clips, output)
    if bool(one_line(query)) == (image is not None):
        raise UsageError("Give some words to search for, or else a picture with `--image FILE`.")
    wanted = query if image is None else _picture(Path(image))
    videos = _present(folder)
    if model or server or any(video.described for video in videos):
        with using(plugin):
            describer = choose(model, folder, device, server=server).describer
        searcher = Searcher(Descriptions(describer, folder, any_release=True), device)
    else:
        searcher = Searcher(folder, device)
    searcher.refresh(videos, by_sight=image is not None)
    if searcher.unseen:
        log.info("%s can be found only by words or name. `vidcap index` adds sight.", count(searcher.unseen, "video"))
    hits = searcher.query(wanted, top)
    for path, cause in export.write(hits, folder).items():
        raise VidcapError(f"{path}: {cause}")
    return hits


def _present(workdir: Workdir) -> list[Entry]:
    """Says what is left out."""
    known = Catalogue(workdir).videos()
    videos, absent = [video for video in known if video.state is State.PRESENT], absences(known)
    if not videos and absent:
        raise VidcapError(" ".join(["There is nothing to search.", *(f"Left out {sentence}" for sentence in absent)]))
    if not videos:
        raise VidcapError(f"{workdir.root} knows no videos. Run `vidcap index VIDEOS` first.")
    for sentence in absent:
        log.warning("Left out %s", sentence)
    # Or the search would index them all before it answered.
    coming = {step.digest for step in Backlog(workdir).steps() if step.need == "sight"}
    ready = [video for video in videos if video.described or video.clip.digest not in coming]
    if left := len(videos) - len(ready):
        log.warning("Left out %s that `vidcap serve` has yet to index.", count(left, "video"))
    return ready


def _picture(path: Path) -> np.ndarray:
    if not path.is_file():
        raise VidcapError(f"{path}: there is no such picture.")
    try:
        return read_image(path)
    except VideoError as error:
        raise VidcapError(f"{error} Give a PNG, JPEG, WebP, BMP or TIFF file.") from error
