"""A video's descriptions: what a model says of it, cached, and what stands once the user's corrections are applied."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from vidcap.configs.recipe import DEFAULT_FPS
from vidcap.configs.segments import Segments
from vidcap.data.examples import Example
from vidcap.errors import VideoError
from vidcap.pipeline.captioning.cache import CaptionCache
from vidcap.pipeline.captioning.describer import Describer, Said
from vidcap.pipeline.captioning.footage import Footage
from vidcap.pipeline.captioning.lines import Line, timed_lines, whole_line
from vidcap.pipeline.captioning.segments import Cue, describe_segments
from vidcap.pipeline.decoding import announce
from vidcap.workspace.catalogue import Clip, Entry
from vidcap.workspace.feedback import corrections_of
from vidcap.workspace.workdir import Workdir


@dataclass(frozen=True)
class Descriptions:
    describer: Describer
    workdir: Workdir
    beam: int | None = None

    @cached_property
    def _cache(self) -> CaptionCache:
        return CaptionCache(self.workdir.captions / self.describer.weights / self.describer.settings(self.beam))

    # The model's own words, which are what is scored, rated and indexed.

    def said(self, examples: list[Example]) -> tuple[dict[Example, Said], dict[Path, str]]:
        """The captions, in the order given, and the cause for each video that got none."""
        said, failed = {example: self._cache.said(example) for example in examples}, dict[Path, str]()
        copies = defaultdict(list)  # files with equal content are described once
        for example in (example for example, known in said.items() if known is None):
            copies[example.digest, example.start, example.end].append(example)
        todo = {first: others for first, *others in copies.values()}
        for first, new in self.describer.describe(list(todo), self.beam, failed) if todo else ():
            self._cache.add_said(first, new)
            said |= dict.fromkeys([first, *todo.pop(first)], new)
        for first, others in todo.items():
            failed |= announce({Path(example.path): failed[Path(first.path)] for example in others})
        return {example: each for example, each in said.items() if each}, failed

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
        if known := self._cache.cues(clip.digest, how):
            yield from known
            return
        found = []
        for cue in describe_segments(self.describer, clip, how, partial(self._say, clip, reached), self.workdir):
            found.append(cue)
            yield cue
        self._cache.add_cues(clip.digest, how, found)

    def _say(self, clip: Clip, reached: Callable[[float], None], footage: Footage) -> str:
        reached(float(footage.times[0]))
        if not self.describer.costly:
            return self.describer.describe_footage(footage, self.beam)
        segment = replace(clip.example, start=float(footage.times[0]), end=float(footage.times[-1] + 1 / DEFAULT_FPS))
        if (said := self._cache.said(segment)) is None:
            said = Said(self.describer.describe_footage(footage, self.beam))
            if said.caption:
                self._cache.add_said(segment, said)
        return said.caption

    def is_stored(self, clip: Clip, how: Segments | None) -> bool:
        return bool(self.stored_cues(clip, how) if how else self._cache.said(clip.example))

    def stored_cues(self, clip: Clip, how: Segments | None) -> list[Cue]:
        """Empty if the model would have to run."""
        return self._cache.cues(clip.digest, how) if how else []

    # With corrections.

    def current(self, clip: Clip, how: Segments | None) -> list[Line]:
        """Raises VideoError for a bad file."""
        if how:
            return list(self.timed(clip, self.cues(clip, how)))
        return [self.whole(clip.digest, self._said(clip))]

    def whole(self, digest: str, said: Said) -> Line:
        return whole_line(said, corrections_of(digest, self.workdir)) or Line(said.caption)

    def timed(self, clip: Clip, cues: Iterable[Cue]) -> Iterator[Line]:
        return timed_lines(cues, corrections_of(clip.digest, self.workdir))

    def stored_whole(self, clip: Clip) -> Line | None:
        """None if the model would have to run."""
        return whole_line(self._cache.said(clip.example), corrections_of(clip.digest, self.workdir))

    def headlines(self, videos: Iterable[Entry]) -> Iterator[str | None]:
        """Each video's description, or else its first segment's, if that is known without running the model."""
        for video in videos:
            cues = self.timed(video.clip, self.stored_cues(video.clip, video.segments))
            line = self.stored_whole(video.clip) or next(cues, None)
            yield line.caption if line else None
