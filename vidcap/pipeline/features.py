"""Fill a feature store. `extract` and `caption` both come here, so their features cannot differ."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vidcap.configs.recipe import Preprocessing
from vidcap.data.store import FeatureStore, FeatureWriter
from vidcap.errors import VideoError
from vidcap.extractors.jobs import Chunk, Done, Event
from vidcap.pipeline.decoding import Consumer, Decoding, decode_clips
from vidcap.pipeline.library import Clip, read_library, stamp_of, updating
from vidcap.pipeline.workdir import Workdir

if TYPE_CHECKING:
    from vidcap.extractors.backbone import Backbone


def load_backbone(
    name: str, weights: Path | None, device: str, preprocessing: Preprocessing | None = None
) -> "Backbone":
    # Imported late: a rerun with nothing to do should not wait for torch.
    from vidcap.extractors.backbone import Backbone
    from vidcap.pipeline.devices import choose_device

    return Backbone(name, weights, choose_device(device), preprocessing)


def lacking(clips: list[Clip], store: FeatureStore, workdir: Workdir) -> list[Clip]:
    """The clips whose features are absent or damaged. An entry is read again only if it was touched."""
    verified, fresh, missing = read_library(workdir).verified, {}, []
    for clip in clips:
        key, stamp = _key(store, clip.digest), stamp_of(store.path(clip.digest))
        if stamp is not None and verified.get(key) == stamp:
            continue
        if stamp is not None and store.is_sound(clip.digest):
            fresh[key] = stamp
        else:
            missing.append(clip)
    _remember(fresh, workdir)
    return missing


def compute_features(
    clips: list[Clip], backbone: "Backbone", store: FeatureStore, workdir: Workdir, options: Decoding
) -> dict[Path, str]:
    """Stream the clips through the backbone into the store. Returns the cause for each clip that failed."""
    writers: dict[str, FeatureWriter] = {}
    written: dict[str, str] = {}

    def take(digest: str, event: Event) -> None:
        if isinstance(event, Chunk):
            vectors = backbone(event.pixels)
            if not np.isfinite(vectors).all():
                raise VideoError(
                    f"{backbone.name} gave NaN or infinite features. Check its weights, or use `--device cpu`."
                )
            if digest not in writers:
                writers[digest] = store.writer(digest)
            writers[digest].append(vectors, event.times)
        elif isinstance(event, Done):
            writers.pop(digest).commit(event.decoder)
            written[_key(store, digest)] = stamp_of(store.path(digest)) or ""
        elif digest in writers:
            writers.pop(digest).abandon()

    # On the CPU the backbone is the bottleneck and wants the cores.
    share = 0.25 if backbone.device.type == "cpu" else 1
    consumer = Consumer(backbone.preprocessing, backbone.batch_size, share, take)
    try:
        failed = decode_clips(clips, workdir, store.recipe.sampling, options, consumer)
    finally:
        for writer in writers.values():
            writer.abandon()
    _remember(written, workdir)
    return failed


def _key(store: FeatureStore, digest: str) -> str:
    return f"{store.key}/{digest}"


def _remember(stamps: dict[str, str], workdir: Workdir) -> None:
    if stamps:
        with updating(workdir) as library:
            library.verified.update(stamps)
