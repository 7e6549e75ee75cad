"""Make videos searchable by what they show, say and have written on screen, with nothing trained or captioned."""

from collections.abc import Iterable

from vidcap.files import PathLike
from vidcap.pipeline.decoding import Report, identify
from vidcap.pipeline.features.cluster import Shard
from vidcap.pipeline.library import Indexer, parse_stages
from vidcap.workspace import Workdir
from vidcap.workspace.discovery import Paths, as_paths, find_videos


def index(
    paths: Paths,
    *,
    only: str | Iterable[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
    shard: str | None = None,
    ray: str | None = None,
    workdir: PathLike | None = None,
) -> Report:
    """Let `search` find the moments of these files and folders, making only what each lacks.

    `only` names some of "sight", "speech" and "text". Speech takes in sound files too. `shard` and `ray` are as in
    `extract`. Bad files are skipped, and listed in the report.
    """
    folder, stages, part = Workdir.at(workdir), parse_stages(only), Shard.parse(shard)
    indexer = Indexer(folder, device, workers, ray)
    videos, unfound = find_videos(as_paths(paths), folder.root, sound="speech" in stages)
    clips, unread = identify(part.of(videos), unfound, folder)
    return indexer.index(clips, stages, unread)
