"""Write a described copy of a video that plays as the original does. Streams are copied only where that is safe."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from vidcap.errors import UsageError, VidcapError, VideoError
from vidcap.media import ffmpeg
from vidcap.media.containers import FILMS, SOUND_ALONE, Container
from vidcap.media.ffmpeg import COPY, LAYOUTS, Hold, Plan, Stream
from vidcap.media.keeping import Delay, Keeper, missing_cue, titled
from vidcap.media.mixing import RATE, Blocks, padded, with_holds
from vidcap.media.pyav.audio import Track, read_tracks
from vidcap.media.pyav.contents import Contents, read_closed_captions, read_contents
from vidcap.media.pyav.holding import write_held
from vidcap.media.pyav.source import Source, read_source
from vidcap.text.cues import Cue
from vidcap.text.formats import clock, inert

_SLACK = 0.5  # seconds by which a copy's length may differ
_HELD = "picture.mp4"
_DESCRIBED = frozenset({"default", "visual_impaired", "descriptions"})


class Soundtrack(NamedTuple):
    """How the described sound is made from the film's own."""

    holds: Sequence[Hold]  # in order
    mix: Callable[[Blocks], Blocks]  # is given sound that is held already


@dataclass(frozen=True)
class Film:
    """A video, and what kind of copy is to be made of it."""

    source: Source
    contents: Contents
    container: Container
    burn: bool
    tracks: list[Track]  # if it is to be described; the first is the one
    picture: Path | None = None  # from `encode_picture`; a copy then has this one, and encodes none
    dialogue: Sequence[Cue] = ()  # for a further subtitle track
    language: str = "und"  # of that

    @property
    def seconds(self) -> float:
        """A player goes on while there is sound."""
        length = self.source.timeline.length
        return max([length, *(end for start, end in self.contents.sounds if start < length)])

    def encode_picture(self, output: Path, report: Callable[[float], None]) -> None:
        """Once, for any number of copies whose holds differ."""
        encoder = ffmpeg.choose("encoder", *self.container.picture_encoders)
        plan = Plan("mp4", [Stream("video", "", encoder, {})], {}, False, (), self.seconds, in_order=True)
        with _naming(self.source.path):
            if error := ffmpeg.write(self.source, plan, output, report) or self._fault(plan, output):
                raise VideoError(f"ffmpeg could not write its picture ({error}).")

    def write(self, cues: Sequence[Cue], output: Path, soundtrack: Soundtrack | None = None) -> list[str]:
        """Returns the name of each thing in the film that the copy could not hold."""
        holds, rate = soundtrack.holds if soundtrack else (), self.source.rate
        delay = Delay([(float(frame / rate), float(frames / rate)) for frame, frames in holds])
        with _naming(self.source.path), tempfile.TemporaryDirectory() as folder:
            keeper = Keeper(self.source.path, self.seconds, self.contents, self.container, delay, Path(folder))
            sounds = list(self._new_sounds(soundtrack, keeper)) if soundtrack else []
            tags, chapters = keeper.tags(), keeper.chapters()
            plan = Plan(self.container.muxer, sounds, tags, keeper.needs_free_tags(), chapters, self.seconds, holds)
            if not self.container.picture_encoders:
                self._mux([replace(plan, streams=[*sounds, *keeper.files()], free_tags=False)], output)
                return []
            if self.picture:
                write_held(self.picture, rate, holds, keeper.folder / _HELD)
            plan = self._mux(self._plans(plan, cues, keeper), output)
            copy = read_contents(output)
            _check_cues(plan, copy)
            return list(keeper.left_out(plan.streams, copy))

    def _new_sounds(self, soundtrack: Soundtrack, keeper: Keeper) -> Iterator[Stream]:
        """The described track and, if the film is held, the originals, which must wait with it."""
        track, path = next(iter(self.tracks), None), keeper.folder / "described"
        self._encode(track, soundtrack, path, described=True)
        tags = titled({"language": track.language if track else "und"}, "Audio description", self.container)
        yield Stream("audio", path, COPY, tags, _DESCRIBED)
        for track in self.tracks if soundtrack.holds and self.container.picture_encoders else ():
            self._encode(track, soundtrack, path := keeper.folder / f"held{track.number}", described=False)
            yield _not_default(keeper.stream(self.contents.of("audio")[track.number], path, COPY))

    def _encode(self, track: Track | None, soundtrack: Soundtrack, path: Path, described: bool) -> None:
        needed = min(track.channels if track else 1, self.container.most_channels)
        channels, each = min(count for count in LAYOUTS if count >= needed), RATE / self.source.rate
        holds, shift = [], 0
        for hold in soundtrack.holds:  # a frame may not be a whole number of samples, so round the sum
            holds.append((round(hold.frame * each), round((shift + hold.frames) * each) - round(shift * each)))
            shift += hold.frames
        blocks = ffmpeg.read_sound(self.source.path, track, RATE, channels) if track else ()
        held = with_holds(padded(blocks, math.ceil(self.seconds * RATE), channels), holds)
        encoder = ffmpeg.choose("encoder", *self.container.sound_encoders)
        muxer = "mp4" if encoder == "aac" else self.container.muxer  # it notes the encoder's delay
        ffmpeg.write_sound(soundtrack.mix(held) if described else held, channels, encoder, muxer, path, described)

    def _plans(self, plan: Plan, cues: Sequence[Cue], keeper: Keeper) -> Iterator[Plan]:
        """Only trying tells whether a container takes a stream as it is.

        If not, the sound is encoded, and then the picture too. At the last, only they and text are kept.
        """
        own, files = list(keeper.subtitles()), [*keeper.data(), *keeper.files()]
        added = [keeper.new_subtitles(_as_text(cues), "Descriptions")] if cues and not self.burn else []
        if self.dialogue:
            track = keeper.new_subtitles(_as_text(keeper.moved(self.dialogue)), "Dialogue")
            added.append(track._replace(tags={**track.tags, "language": self.language}))
        container = replace(self.container, pictures=()) if plan.holds else self.container
        for each in (container, replace(container, sounds=()), replace(container, sounds=(), pictures=())):
            pictures = list(self._pictures(each, keeper))
            sounds = [] if plan.holds else self._own_sounds(each, keeper, described=bool(plan.streams))
            encoded = self.picture or pictures[0].codec != COPY
            captions = self._closed_captions(keeper) if self.source.captioned and encoded else []
            # An encoded picture stays up while sound runs on, so that there is something to hold or to draw on.
            seconds = self.seconds if plan.holds or self.burn or self.picture else self.source.timeline.length
            streams = [*pictures, *plan.streams, *sounds, *own, *captions, *added, *files]
            yield (last := replace(plan, streams=streams, seconds=seconds, burnt=cues if self.burn else ()))
        yield replace(last, streams=[pictures[0], *(each for each in streams if each.kind == "audio" or each.cues)])

    def _pictures(self, container: Container, keeper: Keeper) -> Iterator[Stream]:
        """The one that players show comes first."""
        shown = f"v:{self.source.number}"
        for part in sorted(self.contents.of("video"), key=lambda part: part.specifier != shown):
            if part.specifier == shown and self.picture:
                yield keeper.stream(part, keeper.folder / _HELD, "encoded")._replace(codec=COPY)  # without stale tags
            elif part.specifier == shown:
                yield keeper.stream(part, shown, _picture_codec(self.source, container, self.burn))
            elif part.codec:
                fits = part.codec in container.pictures
                codec = COPY if fits else ffmpeg.choose("encoder", *container.picture_encoders)
                yield keeper.stream(part, part.specifier, codec)

    def _own_sounds(self, container: Container, keeper: Keeper, described: bool) -> list[Stream]:
        codecs, parts = _sound_codecs(self.source, container), self.contents.of("audio")
        numbers = [track.number for track in self.tracks] if described else list(codecs)
        streams = [keeper.stream(parts[number], parts[number].specifier, codecs[number]) for number in numbers]
        return list(map(_not_default, streams)) if described else streams

    def _closed_captions(self, keeper: Keeper) -> list[Stream]:
        """Encoding takes them out of the picture, so they become a track."""
        cues = keeper.moved(read_closed_captions(self.source))
        return [keeper.new_subtitles(cues, "Closed captions")] if cues else []

    def _mux(self, plans: Iterable[Plan], output: Path) -> Plan:
        """Returns the first that works."""
        for plan, _ in groupby(plans):
            if (error := ffmpeg.write(self.source, plan, output) or self._fault(plan, output)) is None:
                return plan
        raise VideoError(f"ffmpeg could not write it ({error}).")

    def _fault(self, plan: Plan, output: Path) -> str | None:
        """The program can report success for a file that is empty, or that has a gap where recordings were joined."""
        if not self.container.picture_encoders:
            return None
        try:
            seconds = read_source(output).timeline.length
        except VideoError:
            return "its copy could not be read back"
        expected = plan.seconds + sum(hold.frames for hold in plan.holds) / self.source.rate
        return f"its copy lasted {seconds:.1f} s" if abs(seconds - expected) > _SLACK else None


def open_film(video: Path, output: Path, burn: bool = False, speak: bool = False, pause: bool = False) -> Film:
    """Raises now what writing would raise for want of a readable video or an able ffmpeg program."""
    containers = FILMS | (SOUND_ALONE if speak and not burn else {})
    if not (container := containers.get(output.suffix.lower())):
        hint = " Sound alone needs `--speak`, without `--burn`." if output.suffix.lower() in SOUND_ALONE else ""
        raise UsageError(f"{output}: choose an output that ends in {', '.join(containers)}.{hint}")
    ffmpeg.check_installed()
    with _naming(video):
        source = read_source(video)
        ffmpeg.choose("muxer", container.muxer)
        if burn:
            ffmpeg.choose("filter", "subtitles", needed_by="`--burn`")
        if container.picture_encoders:
            _picture_codec(source, replace(container, pictures=()) if pause else container, burn)
            _sound_codecs(source, container)
            ffmpeg.choose("encoder", container.subtitle_encoder)
        if speak:
            ffmpeg.choose("encoder", *container.sound_encoders)
            for name in ffmpeg.SOUND_FILTERS:
                ffmpeg.choose("filter", name, needed_by="`--speak`")
            if source.sounds and not any(source.sounds):
                raise VideoError("FFmpeg cannot decode its sound, so its dialogue cannot be found. Convert it to AAC.")
        return Film(source, read_contents(video, source.zero), container, burn, read_tracks(source) if speak else [])


def _picture_codec(source: Source, container: Container, burn: bool) -> str:
    copied = not burn and container.copies_picture(source)
    return COPY if copied else ffmpeg.choose("encoder", *container.picture_encoders)


def _sound_codecs(source: Source, container: Container) -> dict[int, str]:
    """By their numbers among the source's audio streams."""
    return {
        number: COPY if codec in container.sounds else ffmpeg.choose("encoder", *container.sound_encoders)
        for number, codec in enumerate(source.sounds)
        if codec
    }


def _not_default(stream: Stream) -> Stream:
    return stream._replace(flags=stream.flags - {"default"})


def _as_text(cues: Sequence[Cue]) -> list[Cue]:
    """With their lines as ASS has them, and nothing else that a player would take for markup."""
    return [Cue(*cue.span, r"\N".join(filter(None, map(inert, cue.caption.split("\n"))))) for cue in cues]


def _check_cues(plan: Plan, copy: Contents) -> None:
    """The tracks that were added are what the copy is for."""
    tracks = iter(copy.of("subtitle"))
    for stream in (stream for stream in plan.streams if stream.kind == "subtitle"):
        track = next(tracks, None)
        if not stream.own and (cue := missing_cue(stream.cues, track) if track else stream.cues[0]):
            raise VideoError(f"ffmpeg did not write the cue at {clock(cue.start)} rightly. Try an .mkv output.")


@contextmanager
def _naming(video: Path) -> Iterator[None]:
    try:
        yield
    except VideoError as error:
        raise VidcapError(f"{video}: {error}") from error
