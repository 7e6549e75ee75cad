"""Cut footage into single shots of one shape, and caption each, as a training set for a video generator."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vidcap.configs.pretrained import DEFAULT_VLM, FAST_VLM
from vidcap.configs.shapes import KEEPABLE, REASONS, Shape
from vidcap.console import progress
from vidcap.cores import usable_cores
from vidcap.errors import UsageError, VidcapError, VideoError, count, suggest
from vidcap.files import PathLike
from vidcap.media.jobs import Chunk, Failed
from vidcap.media.pyav.excerpts import write_excerpts
from vidcap.pipeline.clipping.folder import Piece, Record, SetFolder
from vidcap.pipeline.clipping.hits import NO_RATE
from vidcap.pipeline.clipping.listing import Listing
from vidcap.pipeline.clipping.selection import Rejection
from vidcap.pipeline.decoding import announce, identify, run_tasks, settle
from vidcap.pipeline.features.cluster import Cluster, Shard
from vidcap.pipeline.footage import length_of
from vidcap.pipeline.footage.shots import make_surveys, survey_of, unsurveyed
from vidcap.pipeline.plugins import Plugins, using
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Clip
from vidcap.workspace.discovery import Paths, as_paths, find_videos

if TYPE_CHECKING:
    from vidcap.pipeline.captioning.loading import Choice

log = logging.getLogger(__name__)
_LONG_CLIP = 20  # seconds; videos that are all shorter than a shorter clip take little time to look through


@dataclass(frozen=True)
class Clipped:
    folder: Path
    clips: list[Path]  # all that these videos have in the set
    added: list[Path]  # those of them that are new
    rejected: list[Rejection]  # each has source, start, end, reason and detail
    failed: dict[Path, str]  # the cause for each video that could not be cut, and each clip that got no caption

    def __str__(self) -> str:
        made = f"{count(len(self.added), 'clip')} added, {len(self.clips) - len(self.added):,} there already"
        return f"{made}, {len(self.failed)} failed: {self.folder}\nLeft out: {_tally(self.rejected)}"


def clips(
    paths: Paths,
    output: PathLike,
    *,
    trainer: str | None = None,
    length: int | None = None,
    fps: float | str | None = None,
    size: str | Sequence[int] | None = None,
    keep: str | Collection[str] = (),
    captions: bool = True,
    prefix: str = "",
    model: PathLike | None = None,
    server: str | None = None,
    style: str | None = None,
    prompt: str | None = None,
    frames: int | None = None,
    weights: PathLike | None = None,
    fast: bool = False,
    beam: int | None = None,
    again: bool = False,
    plugin: Plugins = (),
    device: str = "auto",
    shard: str | None = None,
    ray: str | None = None,
    workdir: PathLike | None = None,
) -> Clipped:
    """Add the usable shots of files and folders to the set in the folder `output`.

    `trainer` ("wan", "hunyuan" or "ltx") gives the `length` in frames, the `fps` and the `size` ("WxH") that are not
    named. `keep` lists reasons for which nothing is to be left out. The captions are detailed ones from a pretrained
    model unless another is named, as in `load`. With `again` they are made anew, but for those that were edited.
    """
    work, folder, part = Workdir.at(workdir), SetFolder(Path(output)), Shard.parse(shard)
    shape, kept = Shape.of(trainer, length, fps, size), _reasons(keep)
    folder.check(shape, work)
    choice, steering = None, {"style": style, "prompt": prompt, "frames": frames}
    if captions:
        with using(plugin):
            choice = _captioner(model, work, device, weights, fast, server, steering)
    sources, failed = _sources(as_paths(paths), folder, part, work)
    _check_length(sources, shape, work)
    cluster = None if ray is None else Cluster(ray, "cpu")
    if new := unsurveyed(sources, work):
        failed |= cluster.run(_survey, work, new, "Finding shots") if cluster else _survey(work, new)
    if not (sources := [clip for clip in sources if clip.path not in failed]):
        return Clipped(folder.root, [], [], [], failed)

    records, listing = _plan(sources, folder, shape, kept, work), Listing(folder, work)
    with folder.scratch(f"{part.index}-of-{part.parts}") as scratch:
        unmade = [piece for digest in records for piece in folder.unmade(digest)]
        job = SetFolder(folder.root.absolute()), scratch.absolute(), work
        try:
            if unmade:
                failed |= cluster.run(_cut, job, sources, "Cutting") if cluster else _cut(job, sources)
        finally:
            in_set = listing.write_list()
            listing.write_review()
    planned = [piece for record in records.values() for piece in record.pieces]
    pieces = {folder.video(piece): piece for piece in planned if folder.video(piece).exists()}
    rejected = [each for record in records.values() for each in record.rejected]
    if not (planned or in_set or part.parts > 1):
        raise VidcapError(_nothing_usable(rejected, listing))
    _note(planned, folder)
    try:
        for piece in pieces.values():
            if prefix and not (choice and listing.lacks_caption(piece, again)):
                listing.caption(piece, prefix)
        if choice and (bare := {path: p for path, p in pieces.items() if listing.lacks_caption(p, again)}):
            failed |= _caption(bare, listing, choice, prefix, beam=beam, ray=ray, again=again)
    finally:
        listing.write_list()
    added = [path for path in map(folder.video, unmade) if path in pieces]
    return Clipped(folder.root, list(pieces), added, rejected, failed)


def _reasons(keep: str | Collection[str]) -> set[str]:
    reasons = {keep} if isinstance(keep, str) else set(keep)
    for reason in reasons.difference(KEEPABLE):
        raise UsageError(f"'{reason}' is not a reason that can be overruled. {suggest(reason, KEEPABLE)}")
    return reasons


def _captioner(
    model: PathLike | None,
    workdir: Workdir,
    device: str,
    weights: PathLike | None,
    fast: bool,
    server: str | None,
    steering: dict[str, Any],
) -> "Choice":
    """Not the latest run unless it is named: that writes one short sentence, and may be trained on this very set."""
    from vidcap.pipeline.captioning.loading import choose  # slow to import

    model = model or (None if server else FAST_VLM if fast else DEFAULT_VLM)
    chosen = partial(choose, model, workdir, device, weights, fast, server=server)
    choice = chosen(**steering)
    detailed: dict[str, Any] = steering | {"style": "detailed"}
    return choice if choice.kind == "checkpoint" or steering["style"] else chosen(**detailed)


def _sources(paths: list[Path], folder: SetFolder, part: Shard, workdir: Workdir) -> tuple[list[Clip], dict[Path, str]]:
    """The set may lie among them, and its own clips are not cut again."""
    videos, unfound = find_videos(paths, workdir.root)
    others = [video for video in videos if not video.path.resolve().is_relative_to(folder.root.resolve())]
    if videos and not others:
        raise UsageError(f"{folder.root}: these videos are the set's own. Name the footage, or another folder.")
    images = {video.path: NO_RATE for video in part.of(others) if video.path.is_dir()}
    return identify([video for video in part.of(others) if video.path not in images], unfound | images, workdir)


def _check_length(sources: list[Clip], shape: Shape, workdir: Workdir) -> None:
    if not shape.length or (seconds := float(shape.length / (shape.fps or 60))) < _LONG_CLIP:
        return
    longest = 0.0
    for clip in sources:
        with suppress(VideoError):  # it is reported with the others
            if (longest := max(longest, length_of(clip, workdir))) > seconds - 0.01:
                return
    if longest:
        raise VidcapError(
            f"A clip of {shape.length:,} frames lasts {'' if shape.fps else 'at least '}{seconds:.1f} s, and the "
            f"longest of these videos lasts {longest:.1f} s. Give a smaller `--length`."
        )


def _survey(workdir: Workdir, sources: list[Clip]) -> dict[Path, str]:
    with closing(make_surveys(sources, workdir)) as events:
        return settle(sources, events, "Finding shots")


def _plan(sources: list[Clip], folder: SetFolder, shape: Shape, keep: set[str], workdir: Workdir) -> dict[str, Record]:
    copies = defaultdict(list)
    for clip in sources:
        copies[clip.digest].append(clip)
    with folder.planning(shape, keep, workdir) as planner:
        return {digest: planner.add(each, survey_of(each[0], workdir)) for digest, each in copies.items()}


def _cut(job: tuple[SetFolder, Path, Workdir], sources: list[Clip]) -> dict[Path, str]:
    """A video with many clips is shared among the cores, each of which reads one stretch of it."""
    folder, scratch, workdir = job
    unmade = {clip: folder.unmade(digest) for digest, clip in {clip.digest: clip for clip in sources}.items()}
    total = sum(map(len, unmade.values()))
    most = max(1, math.ceil(total / usable_cores()))
    batches = [(clip, own[at : at + most]) for clip, own in unmade.items() for at in range(0, len(own), most)]
    batches.sort(key=lambda batch: -len(batch[1]))
    works = [(clip, partial(write_excerpts, [folder.excerpt(p, scratch) for p in own])) for clip, own in batches]
    failed: dict[Path, str] = {}
    with closing(run_tasks(works, workdir)) as events, progress("Cutting", total, "clips") as advance:
        for number, event in events:
            clip, left = batches[number]
            if isinstance(event, Chunk):
                folder.take_in(left.pop(0), scratch)
                advance(1)
            elif isinstance(event, Failed) and clip.path not in failed:
                failed |= announce({clip.path: event.cause})
    return failed


def _caption(bare: dict[Path, Piece], listing: Listing, choice: "Choice", prefix: str, **how: Any) -> dict[Path, str]:
    """From the files that were written, so that the model sees just what a trainer will."""
    from vidcap.pipeline.commands.caption import Model  # slow to import

    model, failed = Model(choice), dict[Path, str]()
    for row in model.stream(list(bare), failed, in_order=False, **how):
        listing.caption(bare[Path(row.path)], prefix, row.caption, "" if row.corrected else model.name)
    return failed


def _note(planned: list[Piece], folder: SetFolder) -> None:
    if deleted := sum(folder.preview(piece).exists() and not folder.video(piece).exists() for piece in planned):
        log.info("Not bringing back %s that you deleted.", count(deleted, "clip"))
    if enlarged := sum(piece.framing.size[0] > 1.05 * piece.framing.window[2] for piece in planned):
        log.warning("%s had to be enlarged. A smaller `--size` would be sharper.", count(enlarged, "clip"))


def _tally(rejected: list[Rejection]) -> str:
    reasons = Counter(each.reason for each in rejected)
    return ", ".join(f"{reasons[reason]:,} {reason}" for reason in REASONS if reasons[reason]) or "nothing"


def _nothing_usable(rejected: list[Rejection], listing: Listing) -> str:
    remedies = [f"`--keep {reason}`" for reason in KEEPABLE if any(each.reason == reason for each in rejected)]
    if short := [each for each in rejected if each.reason == "short"]:
        longest = max(short, key=lambda each: each.end - each.start)
        remedies.append(
            f"a smaller `--length`: {longest.detail}, and the longest shot has {longest.end - longest.start:.2f} s"
        )
    remedy = f" Try {', or '.join(remedies)}." if remedies else ""
    return f"No shot is usable. Left out: {_tally(rejected)}, as {listing.review / 'rejected.csv'} lists.{remedy}"
