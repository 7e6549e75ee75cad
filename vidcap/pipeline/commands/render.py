"""Write a copy of a video that carries its timed descriptions, as subtitles and as speech."""

import logging
import statistics
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vidcap.configs.options import Narration, parse_segments
from vidcap.errors import UsageError, VidcapError, count
from vidcap.files import PathLike, replacing
from vidcap.media.render import Film, open_film
from vidcap.pipeline.commands.caption import Model, load
from vidcap.pipeline.commands.transcribe import introduce
from vidcap.pipeline.footage import one_clip
from vidcap.pipeline.hearing import Hearing
from vidcap.pipeline.hearing.dialogue import known_dialogue
from vidcap.text.cues import Cue
from vidcap.text.formats import Caption, clock
from vidcap.text.languages import track_language
from vidcap.text.tokens import one_line
from vidcap.workspace import Workdir

if TYPE_CHECKING:
    from vidcap.pipeline.narration import Narrated, Narrator

log = logging.getLogger(__name__)


class NoRoom(VidcapError):
    """Not one description can be spoken, unless the picture is held."""


@dataclass(frozen=True)
class Rendered:
    path: Path
    cues: list[Caption]  # as they stand in the new file
    dropped: list[Caption] = field(default_factory=list)  # those that no pause had room for
    holds: list[tuple[float, float]] = field(default_factory=list)  # when in the original, and for how many seconds
    left_out: list[str] = field(default_factory=list)  # the video's tracks and tags that the new file cannot hold

    @property
    def failed(self) -> dict[Path, str]:
        """The new file, if it lacks a cue that a person wrote."""
        own = sum(row.corrected for row in self.dropped)
        return {self.path: f"{count(own, 'cue')} of your own could not be spoken."} if own else {}

    def __str__(self) -> str:
        dropped = f", and dropped {len(self.dropped):,}" if self.dropped else ""
        return f"Wrote {self.path} with {count(len(self.cues), 'cue')}{dropped}"


def render(
    video: PathLike,
    output: PathLike,
    *,
    speak: bool = False,
    script: PathLike | None = None,
    pause: bool = False,
    voice: PathLike | None = None,
    rate: float | None = None,
    burn: bool = False,
    transcribe: bool = False,
    segments: str | float = "shots",
    overwrite: bool = False,
    model: Model | PathLike | None = None,
    beam: int | None = None,
    workdir: PathLike | None = None,
    **loading: Any,
) -> Rendered:
    """Write a copy of a video with its descriptions as subtitles, or with `burn`, in the picture.

    They come from `script`, a subtitle file, or else from `model`. That is either a loaded model or, with the
    other keywords, what `load` takes. `speak` also says them in the pauses of the dialogue, in a Piper `voice` at
    `rate` times its own speed. With `pause`, the picture is held where no pause is long enough.
    `transcribe` adds the dialogue as a further subtitle track.
    """
    video, output, folder = Path(video), Path(output), Workdir.at(workdir)
    asked: dict[str, Any] = {"voice": None if voice is None else str(voice), "rate": rate, "pause": pause or None}
    asked = {name: value for name, value in asked.items() if value is not None}
    if asked and not speak:
        raise UsageError(f"`--{next(iter(asked))}` goes with `--speak`.")
    if script is not None and (model or loading.get("server")):
        raise UsageError("`--script` takes the place of a model. Leave out one or the other.")
    narration = Narration(**asked)
    parse_segments(segments)
    _check_paths(video, output, overwrite)
    film = open_film(video, output, burn, speak, pause)
    if transcribe and not film.container.picture_encoders:
        raise UsageError(f"{output}: a sound file holds no subtitles. Choose a video, or leave out `--transcribe`.")
    rows = None if script is None else _scripted(Path(script), film)
    narrator = None
    if speak:
        from vidcap.pipeline.narration import Narrator

        narrator = Narrator(narration, folder)
    if rows is None:
        loaded = model if isinstance(model, Model) else load(model, **loading, workdir=folder.root)
        result = loaded.caption_all(video, beam=beam, segments=segments)
        if result.failed:
            raise VidcapError(f"{output} was not written.")
        rows = result.captions
    device = loading.get("device", "auto")
    if transcribe:
        film = _with_dialogue(film, folder, device)
    if narrator and script is None:
        from vidcap.pipeline.narration.titles import find_titles, with_titles

        find_titles(clip := one_clip(video, folder), folder, device)
        rows = with_titles(rows, clip, folder, narrator.can_say)
    return write_described(film, rows, output, narrator)


def write_described(film: Film, rows: list[Caption], output: Path, narrator: "Narrator | None") -> Rendered:
    narrated = narrator.narrate(film, rows) if narrator else None
    if narrated and not narrated.spoken:
        raise _unspoken(film, narrated)
    shown, dropped = (narrated.spoken, narrated.dropped) if narrated else (rows, [])
    cues = [Cue(row.start or 0, row.end or 0, row.caption) for row in shown]
    with replacing(output) as temporary:
        left_out = film.write(cues, temporary, narrated.soundtrack if narrated else None)
    if left_out:
        hint = "" if film.container.attaches else " An .mkv file holds the most."
        log.warning("%s could not take these from %s: %s.%s", output, film.source.path, "; ".join(left_out), hint)
    if narrated:
        _report(narrated)
    holds, rate = narrated.soundtrack.holds if narrated else (), film.source.rate
    seconds = [(float(frame / rate), float(frames / rate)) for frame, frames in holds]
    return Rendered(output, shown, dropped, seconds, left_out)


def _with_dialogue(film: Film, workdir: Workdir, device: str) -> Film:
    """A subtitle track of the film's own is kept in any case, and is not added again."""
    clip = one_clip(film.source.path, workdir)
    for _, transcript in Hearing(workdir, device, any_transcript=True).stream([clip], {}):
        introduce(clip, transcript)
        if any(own.cues == transcript.cues for own in known_dialogue(clip.digest, workdir).tracks):
            return film
        return replace(film, dialogue=transcript.cues, language=track_language(transcript.language))
    raise VidcapError(f"{clip.path}: its dialogue could not be had, so nothing was written. Leave out `--transcribe`.")


def _unspoken(film: Film, narrated: "Narrated") -> VidcapError:
    opening = f"{film.source.path}: nothing would be spoken, so nothing was written"
    if not narrated.dropped:
        return VidcapError(
            f"{opening}. Its descriptions say nothing, or only that the screen is blank. Give a `--script`."
        )
    cause = statistics.mode(narrated.causes)
    return NoRoom(f"{opening}: {cause}. Pass `--pause` to hold the picture for each description.")


def _report(narrated: "Narrated") -> None:
    for row, cause in zip(narrated.dropped, narrated.causes, strict=True):
        log.warning("Dropped the cue at %s: %s (%s)", clock(row.start or 0), one_line(row.caption), cause)
    if narrated.dropped:
        log.warning("`--pause` drops nothing, and a higher `--rate` drops less.")
    for each in narrated.outcomes:
        if each.reason and not each.dropped:
            fate = "Shortened" if each.shortened else "Left out"
            log.info(
                "%s the cue at %s: %s (%s)", fate, clock(each.row.start or 0), one_line(each.row.caption), each.reason
            )


def _check_paths(video: Path, output: Path, overwrite: bool) -> None:
    if not video.is_file():
        raise VidcapError(f"{video}: there is no such video file.")
    if output.exists() and output.samefile(video):
        raise UsageError(f"{output}: this is the input, which is never overwritten. Choose another output.")
    if output.is_dir() or (output.exists() and not overwrite):
        raise UsageError(f"{output}: it exists. Choose another output, or pass `--overwrite`.")


def _scripted(script: Path, film: Film) -> list[Caption]:
    from vidcap.data.annotations.subtitles import read_script

    video = film.source.path
    cues = read_script(script, film.seconds)
    return [Caption(video.stem, str(video), cue.caption, *cue.span, corrected=True) for cue in cues]
