"""Which clips have features that can be used now."""

import logging

from vidcap.data.examples import Example
from vidcap.data.store import FeatureStore
from vidcap.errors import VidcapError, count, some
from vidcap.workspace.catalogue import Library
from vidcap.workspace.workdir import Workdir

log = logging.getLogger(__name__)


def latest_stores(library: Library, workdir: Workdir) -> list[FeatureStore]:
    if library.recipe is None:
        raise VidcapError(f"{workdir.root} holds no features. Run `vidcap extract VIDEOS` first.")
    return [FeatureStore(workdir.features, recipe) for recipe in library.in_use]


def take_inventory(library: Library, stores: list[FeatureStore]) -> tuple[list[Example], list[Example]]:
    """The clips with features in every store, and the known ones that lack some or whose video has changed.

    A deleted video's features still count, unless another video has taken its id.
    """
    if stores[0].recipe.imported:
        states = {
            Example(name, f"/{name}", digest): "same" for name, digest in library.imports.get(stores[0].key, {}).items()
        }
    else:
        states = {
            Example(entry.id, path, entry.digest): library.state_of(path) for path, entry in library.clips.items()
        }
    on_disk = {clip.id for clip, state in states.items() if state != "gone"}
    ready, stale = [], []
    for clip, state in states.items():
        if state == "changed" or not all(store.path(clip.digest).exists() for store in stores):
            stale += [clip] if state != "gone" else []
        elif state == "same" or clip.id not in on_disk:
            ready.append(clip)
    return ready, stale


def extracted_clips(library: Library, stores: list[FeatureStore]) -> list[Example]:
    """The ready clips, of which there must be some. Says which others are left out."""
    ready, stale = take_inventory(library, stores)
    if stale:
        names, kind = some([clip.id for clip in stale]), " + ".join(map(str, library.in_use))
        log.warning("Left out %s with no features (%s), or changed since: %s.", count(len(stale), "video"), kind, names)
    if not ready:
        raise VidcapError(f"{stores[-1].folder} holds no usable features. `vidcap status` says why.")
    return ready
