"""A video's descriptions: what a model says of it, cached, and what stands once the user's script is applied."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from vidcap.configs.options import Segments
from vidcap.configs.recipe import DEFAULT_FPS
from vidcap.data.examples import Example
from vidcap.errors import VideoError
from vidcap.files import key_of, names_in, read_cached, write_record
from vidcap.pipeline.captioning import Describer, Said
from vidcap.pipeline.decoding import announce
from vidcap.pipeline.footage import Footage
from vidcap.pipeline.footage.shots import Segmenter
from vidcap.pipeline.misread import retire_misread
from vidcap.text.cues import WHOLE, Cue
from vidcap.workspace import PRETRAINED, Workdir
from vidcap.workspace.catalogue import Clip, Entry
from vidcap.workspace.feedback import script_of

FORMAT = 1
T = TypeVar("T")


@dataclass(frozen=True)
class _Cues:
    cues: list[Cue]
    video: str = ""  # its digest


@dataclass(frozen=True)
class _Said(Said):
    video: str = ""


@dataclass(frozen=True)
class _Of:
    """Either of those."""

    video: str = ""


@dataclass(frozen=True)
class _CaptionCache:
    """Captions on disk, by model, settings and video content."""

    folder: Path  # of one model with one set of settings
    write_only: bool
    earlier: tuple[Path, ...] = ()  # folders that are read for what it lacks

    def said(self, example: Example) -> Said | None:
        return self._read(Said, example.digest, example.start, example.end)

    def add_said(self, example: Example, said: Said) -> None:
        record = _Said(**vars(said), video=example.digest)
        write_record(self._path(example.digest, example.start, example.end), record, FORMAT)

    def cues(self, digest: str, how: Segments) -> list[Cue]:
        """Empty if there are none yet."""
        found = self._read(_Cues, digest, how, FORMAT)
        return found.cues if found else []

    def add_cues(self, digest: str, how: Segments, cues: list[Cue]) -> None:
        write_record(self._path(digest, how, FORMAT), _Cues(cues, digest), FORMAT)

    def _read(self, kind: type[T], *key: object) -> T | None:
        folders = () if self.write_only else (self.folder, *self.earlier)
        return next(filter(None, (read_cached(each / self._path(*key).name, kind, FORMAT) for each in folders)), None)

    def _path(self, *key: object) -> Path:
        return self.folder / f"{key_of(*key)}.json"


@lru_cache(maxsize=1 << 18)
def _file_names(digest: str, how: Segments | None) -> frozenset[str]:
    """Of the whole video's caption, and of its cues."""
    return frozenset(f"{key_of(digest, *key)}.json" for key in [(None, None), *([(how, FORMAT)] if how else [])])


def caption_files(digests: Collection[str], workdir: Workdir) -> list[Path]:
    """All that any model has said of these videos. Older files do not name theirs, and are known by the usual keys."""
    keys = [(None, None), *((how, FORMAT) for how in ("shots", *map(float, range(1, 61))))]
    names = {f"{key_of(digest, *key)}.json" for digest in digests for key in keys}
    files = sorted(workdir.captions.glob("*/*/*.json"))
    return [p for p in files if p.name in names or (read_cached(p, _Of, FORMAT) or _Of()).video in digests]


@dataclass(frozen=True)
class Descriptions:
    describer: Describer
    workdir: Workdir
    beam: int | None = None
    again: bool = False  # ask the model even for what is cached, and replace that
    any_release: bool = False  # so that a library keeps the captions that it had, until it is captioned again
    looking: bool = False  # what the model says anew is cached apart, and does not become the video's description

    @property
    def _cache(self) -> _CaptionCache:
        """Not kept, as a server's model may change."""
        folder = self.workdir.captions / self.describer.weights / self._settings
        if self.looking:
            return _CaptionCache(folder.with_name(key_of(self._settings, "looking")), self.again, (folder,))
        return _CaptionCache(folder, self.again, self._earlier)

    @cached_property
    def _earlier(self) -> tuple[Path, ...]:
        settings = self.any_release and self.describer.earlier_settings(self.beam)
        return tuple(sorted(self.workdir.captions.glob(f"{PRETRAINED}*/{settings}"))) if settings else ()

    @cached_property
    def _settings(self) -> str:
        return self.describer.settings(self.beam)

    # The model's own words, which are what is scored, rated and indexed.

    def said(self, examples: list[Example]) -> tuple[dict[Example, Said], dict[Path, str]]:
        """The captions, in the order given, and the cause for each video that got none."""
        failed: dict[Path, str] = {}
        return dict(self.stream(examples, failed)), failed

    def stream(
        self, examples: list[Example], failed: dict[Path, str], in_order: bool = True
    ) -> Iterator[tuple[Example, Said]]:
        """Each caption as soon as it is known or, `in_order`, as soon as those before it are known too."""
        retire_misread(map(Clip.of, examples), self.workdir)
        waiting, ready = deque(dict.fromkeys(examples)), dict[Example, Said]()
        for example, said in self._as_ready(list(waiting), failed):
            if not in_order:
                yield example, said
                continue
            ready[example] = said
            while waiting and (waiting[0] in ready or Path(waiting[0].path) in failed):
                if (first := waiting.popleft()) in ready:
                    yield first, ready.pop(first)
        yield from ((example, ready[example]) for example in examples if example in ready)

    def _as_ready(self, examples: list[Example], failed: dict[Path, str]) -> Iterator[tuple[Example, Said]]:
        copies = defaultdict(list)  # files with equal content are described once
        for example in examples:
            if known := self._cache.said(example):
                yield example, known
            else:
                copies[example.digest, example.start, example.end].append(example)
        todo = {first: others for first, *others in copies.values()}
        for first, new in self.describer.describe(list(todo), self.beam, failed) if todo else ():
            self._cache.add_said(first, new)
            yield from ((example, new) for example in [first, *todo.pop(first)])
        for first, others in todo.items():
            failed |= announce({Path(example.path): failed[Path(first.path)] for example in others})

    def caption(self, clip: Clip) -> str:
        """Raises VideoError for a bad file."""
        return self._said(clip).caption

    def _said(self, clip: Clip) -> Said:
        said, failed = self.said([clip.example])
        if failed:
            raise VideoError(failed[clip.path])
        return said[clip.example]

    def cues(self, clip: Clip, how: Segments, reached: Callable[[float], None] = lambda _: None) -> Iterator[Cue]:
        """Each as soon as it is known. `reached` is told where each segment starts, before the model sees it.

        Raises VideoError for a bad file.
        """
        retire_misread([clip], self.workdir)
        if known := self._cache.cues(clip.digest, how):
            yield from known
            return
        found = []
        say, waiting = partial(self._say, clip, reached), partial(reached, 0)
        for cue in describe_segments(self.describer, clip, how, say, self.workdir, waiting):
            found.append(cue)
            yield cue
        self._cache.add_cues(clip.digest, how, found)

    def _say(self, clip: Clip, reached: Callable[[float], None], footage: Footage, earlier: str) -> str:
        reached(float(footage.times[0]))
        if not self.describer.costly:
            return self.describer.describe_footage(footage, self.beam, earlier)
        segment = replace(clip.example, start=float(footage.times[0]), end=float(footage.times[-1] + 1 / DEFAULT_FPS))
        if (said := self._cache.said(segment)) is None:
            said = Said(self.describer.describe_footage(footage, self.beam, earlier))
            if said.caption:
                self._cache.add_said(segment, said)
        return said.caption

    def is_stored(self, clip: Clip, how: Segments | None) -> bool:
        return bool(self.stored_cues(clip, how) if how else self._cache.said(clip.example))

    @property
    def folders(self) -> list[Path]:
        """Where its captions are read from."""
        cache = self._cache
        return [cache.folder, *cache.earlier]

    def uncaptioned(self, videos: Iterable[Entry]) -> list[Entry]:
        """Those that the model has said nothing of. It reads no caption, so it suits a whole library."""
        names = {name for folder in self.folders for name in names_in(folder)}
        return [video for video in videos if names.isdisjoint(_file_names(video.clip.digest, video.segments))]

    def outdated(self, clips: list[Clip], how: Segments | None) -> list[Clip]:
        """Those that only an earlier release has captioned."""
        library = replace(self, any_release=True)
        return [c for c in clips if library._earlier and library.is_stored(c, how) and not self.is_stored(c, how)]

    def stored_cues(self, clip: Clip, how: Segments | None) -> list[Cue]:
        """Empty if the model would have to run."""
        return self._cache.cues(clip.digest, how) if how else []

    # With the user's script.

    def current(self, clip: Clip, how: Segments | None) -> list[Cue]:
        """Raises VideoError for a bad file."""
        if how:
            return list(self.timed(clip, self.cues(clip, how)))
        return [self.whole(clip.digest, self._said(clip))]

    def whole(self, digest: str, said: Said) -> Cue:
        own = script_of(digest, self.workdir).whole(said.seconds)
        return Cue(*WHOLE, (own or said).caption, corrected=bool(own))

    def timed(self, clip: Clip, cues: Iterable[Cue]) -> Iterator[Cue]:
        """The script, with the model's `cues` as its draft. A complete one does not read them."""
        return (line.cue for line in script_of(clip.digest, self.workdir).lines(cues))

    def stored_said(self, clip: Clip) -> Said | None:
        return self._cache.said(clip.example)

    def stored_whole(self, clip: Clip) -> Cue | None:
        """None if the model would have to run."""
        if said := self.stored_said(clip):
            return self.whole(clip.digest, said)
        own = script_of(clip.digest, self.workdir).whole(0)
        return own.cue if own else None

    def headlines(self, videos: Iterable[Entry]) -> Iterator[str | None]:
        """Each video's description, or else its first segment's, if that is known without running the model."""
        for video in videos:
            cues = self.timed(video.clip, self.stored_cues(video.clip, video.segments))
            line = self.stored_whole(video.clip) or next(cues, None)
            yield line.caption if line else None


def describe_segments(
    describer: Describer,
    clip: Clip,
    how: Segments,
    say: Callable[[Footage, str], str],
    workdir: Workdir,
    waiting: Callable[[], None] = lambda: None,
) -> Iterator[Cue]:
    """Cues that cover the whole video, each as soon as it closes. Neighbours with equal captions are one cue."""
    cue: Cue | None = None
    with closing(Segmenter(clip, describer.forms, describer.rates, how, workdir, waiting)) as segmenter:
        for segment in segmenter.segments:
            times, frames = zip(*segment.moments, strict=True)
            footage = Footage(np.array(times), frames)
            caption, start = say(footage, cue.caption if cue else ""), round(segment.start, 3)
            if cue and caption in ("", cue.caption):
                continue
            if cue:
                yield replace(cue, end=start)
            space = describer.joint_space
            cue = Cue(start, math.inf, caption, tuple(space.of_footage(footage).round(5).tolist()) if space else ())
    assert cue
    yield replace(cue, end=max(round(segmenter.seconds, 3), cue.start + 0.001))
