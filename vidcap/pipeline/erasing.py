"""Remove an upload, and all that was made from it. Corrections and ratings are the user's own, and stay."""

import shutil
from collections.abc import Collection
from pathlib import Path

from vidcap.files import locked, writing
from vidcap.pipeline.captioning.descriptions import caption_files
from vidcap.pipeline.searching import frame_index, text_index
from vidcap.pipeline.searching.words import WordIndex
from vidcap.workspace import CACHES, Workdir, uploads
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.places import State


def remove_upload(digest: str, workdir: Workdir) -> None:
    """A request that is still at work on it fails."""
    with locked(workdir.uploads):
        uploads.release(workdir.uploads / digest, keep=False)
    erase([digest], workdir)


def settle_upload(folder: Path, workdir: Workdir) -> None:
    """Delete it, unless the library lists it or a request is using it. The caller holds `locked(workdir.uploads)`."""
    if not uploads.in_use(folder):
        uploads.release(folder, keep=is_listed(folder.name, workdir))


def remove_abandoned(workdir: Workdir) -> None:
    """What a server that died was sent, and was not asked to keep."""
    if folders := uploads.abandoned_uploads(workdir):
        with locked(workdir.uploads):
            for folder in folders:
                settle_upload(folder, workdir)
        erase([folder.name for folder in folders], workdir)


def is_listed(digest: str, workdir: Workdir) -> bool:
    """Whether the library has these bytes as an upload."""
    places = (place for video in Catalogue(workdir).library(digest) for place in video.places)
    return any(place.state is State.PRESENT and uploads.is_upload(place.path, workdir) for place in places)


def erase(digests: Collection[str], workdir: Workdir) -> None:
    """What is stored for deleted uploads. One that is also among the user's own files loses only its name."""
    catalogue = Catalogue(workdir)
    places = [place for digest in digests for place in catalogue.places(digest)]
    if nowhere := set(digests) - {place.digest for place in places if place.state < State.GONE}:
        for path in made_from(nowhere, workdir):
            with writing(path):
                path.unlink(missing_ok=True)
        for digest in nowhere:
            shutil.rmtree(workdir.speech / digest, ignore_errors=True)  # empty by now
        for path in workdir.index.glob("*/*/*.safetensors"):
            (frame_index if frame_index.holds_frames(path) else text_index).rewrite_without(nowhere, path)
        WordIndex(workdir).remove(nowhere)
    # Last, so that `clean` can finish what a kill cuts short.
    deleted = (place.path for place in places if place.state >= State.GONE and uploads.is_upload(place.path, workdir))
    catalogue.forget(deleted, nowhere)


def made_from(digests: Collection[str], workdir: Workdir) -> list[Path]:
    """The cached files that are of these videos alone."""
    if not digests:
        return []
    entries = (path for cache in CACHES if cache.of != "model" for path in cache.entries(workdir))
    return [path for path in entries if path.stem in digests or path.parent.name in digests] + caption_files(
        digests, workdir
    )
