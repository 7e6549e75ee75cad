"""Spread a stage over machines that share the videos and the working folder, by shards or by Ray. All use of Ray."""

import logging
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from vidcap.configs.recipe import Recipe
from vidcap.data.store import FeatureStore
from vidcap.errors import UsageError, VidcapError, brief
from vidcap.files import key_of
from vidcap.media.jobs import Done, Failed
from vidcap.pipeline.decoding import settle
from vidcap.pipeline.features import Extractor, mark_verified
from vidcap.workspace.catalogue import Clip
from vidcap.workspace.discovery import Video

T = TypeVar("T")
_MOST_CLIPS = 64  # in one task: enough to repay starting a decoder, and little to repeat if a machine dies
_RETRIES = 3


@dataclass(frozen=True)
class Shard:
    """One of several parts of the videos, which every machine works out alike."""

    index: int = 0
    parts: int = 1

    @classmethod
    def parse(cls, text: str | None) -> "Shard":
        found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text or "0/1")
        if not found or int(found[1]) >= int(found[2]):
            raise UsageError(f"'{text}' is not a shard. Four shards are 0/4, 1/4, 2/4 and 3/4.")
        return cls(int(found[1]), int(found[2]))

    def of(self, videos: list[Video]) -> list[Video]:
        return [video for video in videos if int(key_of(video.id), 16) % self.parts == self.index]


class Cluster:
    def __init__(self, address: str, device: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        if address in ("", "local"):  # Ray would start a cluster of its own
            raise UsageError("`--ray` takes the address of a running cluster, or `auto`. `ray start` starts one.")
        try:
            import ray
        except ImportError:
            raise VidcapError("`--ray` needs Ray. Install vidcap with its `ray` extra.") from None
        try:
            if not ray.is_initialized():
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise VidcapError(f"{address}: no Ray cluster answers ({brief(error)}). `ray start` starts one.") from error
        self._ray, self._address = ray, address
        resources = ray.cluster_resources()
        cores, gpus = int(resources.get("CPU", 0)), 0 if device == "cpu" else int(resources.get("GPU", 0))
        if not cores:
            raise VidcapError(f"{address}: this cluster offers no CPUs. Add a worker to it.")
        self._slots = gpus or cores
        self._needs: dict[str, Any] = {"num_cpus": 1}
        if gpus:  # a task gets its card's share of the cores to decode with, on the machine that has fewest
            machines = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
            share = min(int(machine.get("CPU", 0) // machine["GPU"]) for machine in machines)
            self._needs = {"num_gpus": 1, "num_cpus": share, "max_calls": 0}

    def each(self, work: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, T]]:
        """Each call's number and result, as they come. A call whose process dies is made again."""
        ray = self._ray
        task = ray.remote(max_retries=_RETRIES, **self._needs)(work)
        numbers = {task.remote(*call): number for number, call in enumerate(calls)}
        waiting = list(numbers)
        try:
            while waiting:
                with redirect_stdout(sys.stderr):  # Ray prints news of a dead worker, and stdout is for results
                    (ready,), waiting = ray.wait(waiting)
                yield numbers[ready], ray.get(ready)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            if isinstance(cause, VidcapError):
                raise cause from None
            raise VidcapError(f"{self._address}: a task failed ({brief(cause)}). Finished work is kept.") from error
        finally:
            for reference in waiting:
                ray.cancel(reference)

    def run(
        self, work: Callable[[T, list[Clip]], dict[Path, str]], job: T, clips: list[Clip], title: str
    ) -> dict[Path, str]:
        """Call `work(job, some clips)` for all the clips, under a progress bar. Returns the cause of each failure.

        `work` is a module's function, which stores what it makes and returns its own failures. It may be called again
        for the same clips. `job` is pickled, and `warm(job)` keeps its models loaded. Equal files are done once.
        """
        distinct = list({clip.digest: replace(clip, path=clip.path.absolute()) for clip in clips}.values())
        size = max(1, min(_MOST_CLIPS, math.ceil(len(distinct) / (4 * self._slots))))
        batches = [distinct[at : at + size] for at in range(0, len(distinct), size)]
        events = (
            (clip.digest, Failed(failed[clip.path]) if clip.path in failed else Done(""))
            for number, failed in self.each(work, [(job, batch) for batch in batches])
            for clip in batches[number]
        )
        return settle(clips, events, title)


class Remote:
    """An Extractor that works on a cluster."""

    def __init__(self, extractor: Extractor, address: str) -> None:
        self._extractor, self._address = extractor, address

    @cached_property
    def _cluster(self) -> Cluster:
        return Cluster(self._address, "cpu" if self._extractor.wanted.precision == "int8" else self._extractor.device)

    @cached_property
    def recipe(self) -> Recipe:
        """A worker's, since this machine may lack their GPU."""
        ((_, recipe),) = self._cluster.each(_recipe, [(self._extractor,)])
        return recipe

    def compute(self, clips: list[Clip]) -> dict[Path, str]:
        extractor = replace(self._extractor, wanted=self.recipe)
        failed = self._cluster.run(_extract, extractor, clips, "Extracting")
        store = FeatureStore(extractor.workdir.features, self.recipe)
        done = [clip for clip in clips if clip.path not in failed]
        if not all(store.path(clip.digest).exists() for clip in done):
            raise VidcapError(f"{store.folder}: what the cluster wrote is not here. All its machines must share this.")
        mark_verified(done, store, extractor.workdir)
        return failed


def placed(extractor: Extractor, address: str | None) -> Extractor | Remote:
    return extractor if address is None else Remote(extractor, address)


@lru_cache(maxsize=1)
def warm(worker: T) -> T:
    """The equal object from this process's previous task, whose model is loaded already."""
    return worker


def _recipe(extractor: Extractor) -> Recipe:
    return warm(extractor).recipe


def _extract(extractor: Extractor, clips: list[Clip]) -> dict[Path, str]:
    extractor = warm(extractor)
    if extractor.recipe != extractor.wanted:
        raise VidcapError(f"One machine makes other features than the rest ({extractor.recipe}). Check its weights.")
    store = FeatureStore(extractor.workdir.features, extractor.recipe)
    left = {clip.digest: clip for clip in clips if not store.is_sound(clip.digest)}  # by an attempt that died
    with closing(extractor.stream(list(left.values()))) as events:
        return {left[digest].path: event.cause for digest, event in events if isinstance(event, Failed)}
