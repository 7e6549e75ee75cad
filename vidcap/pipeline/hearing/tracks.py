"""Where a video's dialogue is to be had: in its sound tracks, its subtitle tracks and the subtitle files beside it."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from vidcap.data.annotations.cue_syntax import plain_lines
from vidcap.data.annotations.rows import BadAnnotations
from vidcap.data.annotations.subtitles import read_dialogue
from vidcap.data.names import recording_id
from vidcap.files import file_digest
from vidcap.media.keeping import title_of
from vidcap.media.pyav.contents import Part
from vidcap.text.cues import Cue
from vidcap.text.languages import language_code, reads_as_english
from vidcap.text.subtitling import fitted
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.outputs import caption_key

log = logging.getLogger(__name__)
LISTENING = ", listening"  # ends the name under which a model's transcripts are recorded as written
_EXTENSIONS = (".srt", ".vtt", ".ass", ".ssa", ".sbv")
_KINDS = frozenset({"sdh", "cc", "default", "captions", "subtitles", "subs", "dialogue", "transcript", "auto", "orig"})
_NOT_DIALOGUE = frozenset({"visual_impaired", "descriptions", "comment", "forced", "karaoke"})
_NOT_DIALOGUE_TITLE = re.compile(r"descri|comment|forced|\bsigns\b|chapter", re.IGNORECASE)
_DESCRIBES = re.compile(r"(?:an?|the|two|three|several|some|people|someone|there)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Transcript:
    cues: list[Cue]  # each fits a subtitle's two lines
    language: str | None
    origin: str  # for people: a model, a file or a track
    request: str = ""  # the key of what Whisper was asked, or empty if these are the video's own subtitles
    notes: tuple[str, ...] = ()  # what whoever reads it should know
    track: int = 0  # the number of the sound track that Whisper heard


@dataclass(frozen=True)
class SoundTrack:
    index: int  # of its stream
    number: int  # among the sound tracks, from 1
    language: str | None  # as it is tagged, which is often wrong


def sound_tracks(parts: Sequence[Part]) -> list[SoundTrack]:
    """First is the one that a player would choose. A commentary or a description counts only if it is all there is."""
    sounds = list(enumerate((part for part in parts if part.kind == "audio"), 1))
    wanted = [(number, part) for number, part in sounds if _is_dialogue(part)] or sounds
    wanted.sort(key=lambda pair: "default" not in pair[1].flags)
    return [SoundTrack(part.index, number, language_code(part.tags.get("language", ""))) for number, part in wanted]


def subtitle_tracks(parts: Sequence[Part]) -> list[Transcript]:
    found = []
    for number, part in enumerate((part for part in parts if part.kind == "subtitle"), 1):
        cues = [Cue(max(0, cue.start), cue.end, "\n".join(plain_lines(cue.caption, "ASS"))) for cue in part.cues]
        if _is_dialogue(part) and (cues := [cue for cue in cues if cue.caption and cue.end > cue.start]):
            language = language_code(part.tags.get("language", ""))
            found.append(_own(sorted(cues, key=lambda cue: cue.start), language, f"subtitle track {number}"))
    return found


def subtitle_files(video: Path) -> dict[Path, str | None]:
    """Such as clip.srt, clip.mp4.vtt and clip.en.sdh.ass, each with the language that its name gives."""
    folder, found = video.absolute().parent, dict[Path, str | None]()
    try:
        by_name = _subtitles_in(folder, folder.stat().st_mtime_ns)
    except OSError:
        return found
    for name in dict.fromkeys([video.name, recording_id(video.name)]):
        found |= by_name.get(_plain(name), {})
    return found


def read_subtitle_file(path: Path, language: str | None, video: Path, workdir: Workdir) -> Transcript | None:
    """None if it is not dialogue, or is what vidcap wrote. One that cannot be read has no cues, and a note of why."""
    try:
        cues = read_dialogue(path)
        digest = file_digest(path)
    except (BadAnnotations, OSError) as error:
        return Transcript([], None, path.name, notes=(f"Passed over its subtitles. {error}",))
    keys = [caption_key(str(video), cue.caption) for cue in cues]
    authors = Catalogue(workdir).written_by([digest, *keys])
    described = sum(key in authors and not authors[key].endswith(LISTENING) for key in keys)
    if not cues or digest in authors or 2 * described > len(cues) or _looks_described(cues):
        return None
    return _own(cues, language, path.name)


def _own(cues: list[Cue], language: str | None, origin: str) -> Transcript:
    if language is None and reads_as_english(cue.caption for cue in cues):
        language = "en"
    return Transcript([part for cue in cues for part in fitted(cue)], language, origin)


def _is_dialogue(part: Part) -> bool:
    return not (part.flags & _NOT_DIALOGUE or _NOT_DIALOGUE_TITLE.search(title_of(part)))


def _looks_described(cues: list[Cue]) -> bool:
    """Descriptions that another working folder wrote. They run from 0 without a gap, and each names what it shows."""
    gapless = cues[0].start == 0 and all(cue.end == following.start for cue, following in pairwise(cues))
    return gapless and sum(bool(_DESCRIBES.match(cue.caption)) for cue in cues) > 0.7 * len(cues)


@lru_cache(maxsize=64)
def _subtitles_in(folder: Path, changed: int) -> dict[str, dict[Path, str | None]]:
    """By each name that a video of theirs could have. Cached until the folder changes."""
    found = defaultdict[str, dict[Path, str | None]](dict)
    for path in sorted(folder.iterdir(), key=lambda path: (len(path.name), path.name)):
        if path.suffix.lower() in _EXTENSIONS:
            for name, language in _readings(_plain(path.stem)):
                found[name][path] = language
    return found


def _readings(stem: str) -> Iterable[tuple[str, str | None]]:
    """The name, and the same less each tag at its end. In clip.en.hi, "hi" is for the hard of hearing, not Hindi."""
    language = None
    yield stem, language
    while "." in stem:
        stem, _, tag = stem.rpartition(".")
        if tag not in _KINDS and not (language := language_code(tag)):
            return
        yield stem, language


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
