"""Work out what each video of the library lacks, and make what search needs."""

import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal, get_args

from vidcap.data.names import has_sound_extension
from vidcap.errors import UsageError, suggest
from vidcap.files import folder_stamp, names_in
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.decoding import Decoding, Report, conclude
from vidcap.pipeline.hearing import Hearing
from vidcap.pipeline.screen_text import ScreenText, stored_titles
from vidcap.pipeline.searching.sight import Sight
from vidcap.pipeline.searching.words import WordIndex
from vidcap.workspace import Workdir, feedback
from vidcap.workspace.backlog import Need
from vidcap.workspace.catalogue import Catalogue, Clip, Entry
from vidcap.workspace.locating import note_indexed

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
            wanted = [clip for clip in clips if clip.path not in failed and can_have(clip, stage)]
            attempted += self._add(wanted, stage, failed) if wanted else []
            # They join the library only now, or a search meanwhile would start on them too.
            Catalogue(self._workdir).add_indexed([clip for clip in wanted if clip.path not in failed])
            if stage != "sight":
                WordIndex(self._workdir).catch_up({clip.digest for clip in wanted})
            if any(clip.path not in failed for clip in wanted):
                note_indexed(self._workdir)
        return conclude(self._workdir, clips, attempted, failed)

    def prepare_queries(self) -> None:
        """Load what a search by sight needs, which the first time takes a while."""
        self._sight.of_text("a video")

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


class Lacks:
    """What videos lack, by what is stored. It loads no model, and any thread may ask."""

    def __init__(self, descriptions: Descriptions) -> None:
        self._descriptions, self._workdir = descriptions, descriptions.workdir
        self._sight, self._hearing = Sight(self._workdir), Hearing(self._workdir, any_transcript=True)
        self._whole: dict[Need, set[str]] = {"speech": set(), "text": set()}  # whose records were read, and will do
        self._stores: tuple[object, list[Path]] = (), []
        self._lock = threading.Lock()

    def stamp(self, need: Need) -> object:
        """Changes whenever any command stores or removes that kind of thing."""
        edits = need == "description" and folder_stamp(self._workdir.corrections)
        return edits, [(folder, folder_stamp(folder)) for folder in self._folders(need)]

    def lacking(self, need: Need, videos: Mapping[str, Entry]) -> set[str]:
        """The digests of those that lack it, and could have it."""
        if need == "description":
            edited = feedback.corrected(self._workdir)
            digests = (video.clip.digest for video in self._descriptions.uncaptioned(videos.values()))
            absent = {digest for digest in digests if not (digest in edited and self._is_written(digest))}
        else:
            stored = {name.partition(".")[0] for folder in self._folders(need) for name in names_in(folder)}
            absent = videos.keys() - stored
            if need != "sight":
                absent |= self._unfinished(need, stored, videos)
        return {digest for digest in absent if can_have(videos[digest].clip, need)}

    def _is_written(self, digest: str) -> bool:
        script = feedback.script_of(digest, self._workdir)
        return script.complete or bool(script.whole(0))

    def _unfinished(self, need: Need, stored: set[str], videos: Mapping[str, Entry]) -> set[str]:
        """A video's record of speech is begun before Whisper has heard it, and any record may be damaged."""
        read: Callable[[Clip], object] = self._hearing.stored if need == "speech" else self._titles
        with self._lock:
            whole = self._whole[need] = self._whole[need] & stored
            unread = (videos.keys() & stored) - whole
            whole.update(digest for digest in unread if read(videos[digest].clip) is not None)
            return unread - whole

    def _titles(self, clip: Clip) -> object:
        return stored_titles(clip.digest, self._workdir)

    def _folders(self, need: Need) -> list[Path]:
        if need == "description":
            return self._descriptions.folders
        if need != "sight":
            return [self._workdir.transcripts if need == "speech" else self._workdir.screen_text]
        if (recipes := list(self._workdir.features.glob("*/recipe.json"))) != self._stores[0]:
            self._stores = recipes, [store.folder for store in self._sight.stores]
        return self._stores[1]


def can_have(clip: Clip, need: Need) -> bool:
    """A sound file has only speech."""
    return need == "speech" or not has_sound_extension(clip.path.name)
