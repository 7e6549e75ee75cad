"""Work out what each video lacks for search, and make it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

from vidcap.data.names import has_sound_extension
from vidcap.errors import UsageError, suggest
from vidcap.pipeline.decoding import Decoding, Report, conclude
from vidcap.pipeline.hearing import Hearing
from vidcap.pipeline.screen_text import ScreenText
from vidcap.pipeline.searching.sight import Sight
from vidcap.pipeline.searching.words import WordIndex
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue, Clip

Stage = Literal["sight", "speech", "text"]
STAGES: tuple[Stage, ...] = get_args(Stage)  # in this order, as sight is the quickest to be of use


def parse_stages(only: str | Iterable[str] | None) -> list[Stage]:
    if only is None:
        return list(STAGES)
    names = [name.strip().lower() for name in (only.split(",") if isinstance(only, str) else only)]
    for name in [name for name in names or [""] if name not in STAGES]:
        raise UsageError(f"'{name}' is nothing that can be indexed. {suggest(name, STAGES)}")
    return [stage for stage in STAGES if stage in names]


class Indexer:
    """Another thread or command may search meanwhile, and finds each stage's work as soon as that is done."""

    def __init__(
        self, workdir: Workdir, device: str = "auto", workers: int | None = None, ray: str | None = None
    ) -> None:
        options = Decoding(workers=workers)
        self._workdir, self._ray = workdir, ray
        self._sight = Sight(workdir, device, options, ray)
        self._hearing = Hearing(workdir, device, any_transcript=True)
        self._screen_text = ScreenText(workdir, options)

    def index(self, clips: list[Clip], stages: Iterable[Stage], unread: dict[Path, str] | None = None) -> Report:
        """A clip that fails in one stage is left out of the later ones. `unread` files are reported as failed too."""
        attempted, failed = list[Clip](), dict(unread or {})
        for stage in stages:
            wanted = [clip for clip in clips if clip.path not in failed and _has(clip, stage)]
            attempted += self._add(wanted, stage, failed) if wanted else []
            # They join the library only now, or a search meanwhile would start on them too.
            Catalogue(self._workdir).add_indexed([clip for clip in wanted if clip.path not in failed])
            if stage != "sight":
                WordIndex(self._workdir).catch_up({clip.digest for clip in wanted})
        return conclude(self._workdir, clips, attempted, failed)

    def _add(self, clips: list[Clip], stage: Stage, failed: dict[Path, str]) -> list[Clip]:
        """Returns those that lacked it."""
        if stage == "sight":
            lacking, own = self._sight.add(clips)
            failed |= own
        elif stage == "speech":
            lacking = self._hearing.add(clips, failed, self._ray)
        else:
            failed |= self._screen_text.add(lacking := self._screen_text.lacking(clips), self._ray)
        return lacking


def _has(clip: Clip, stage: Stage) -> bool:
    return stage == "speech" or not has_sound_extension(clip.path.name)
