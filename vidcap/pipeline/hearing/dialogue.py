"""The cache of what each video says: one record, with its subtitles and all that Whisper has heard in it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from vidcap.errors import VidcapError
from vidcap.files import key_of, read_cached, write_record
from vidcap.media import stamp_of
from vidcap.pipeline.hearing.tracks import SoundTrack, Transcript, read_subtitle_file, subtitle_files
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Clip

FORMAT = 1


@dataclass(frozen=True)
class _Beside:
    stamp: str  # of all the subtitle files together
    transcripts: list[Transcript]


@dataclass(frozen=True)
class Dialogue:
    """All that is known of what one video says."""

    sounds: list[SoundTrack]
    tracks: list[Transcript]  # its subtitle tracks
    beside: dict[str, _Beside] = field(default_factory=dict)  # the subtitle files at each of its places
    heard: list[Transcript] = field(default_factory=list)  # by Whisper, the latest first

    @property
    def files(self) -> list[Transcript]:
        return [each for place in self.beside.values() for each in place.transcripts]

    @property
    def subtitles(self) -> list[Transcript]:
        """First come those in the language of its sound, and then files, which are the easier to correct."""
        spoken = self.sounds[0].language if self.sounds else None
        own = (each for each in [*self.files, *self.tracks] if each.cues)
        return sorted(own, key=lambda each: spoken is not None and each.language not in (None, spoken))

    @property
    def transcripts(self) -> list[Transcript]:
        """What search and the page have: its subtitles, and the latest that Whisper heard in each other language."""
        found = self.subtitles
        for each in self.heard:
            if each.cues and all(other.language not in (None, each.language) for other in found):
                found.append(each)
        return found


def dialogue_path(digest: str, workdir: Workdir) -> Path:
    return workdir.transcripts / f"{digest}.json"


def stored_dialogue(digest: str, workdir: Workdir) -> Dialogue | None:
    return read_cached(dialogue_path(digest, workdir), Dialogue, FORMAT)


def known_dialogue(digest: str, workdir: Workdir) -> Dialogue:
    """Of a video whose tracks have been listed."""
    if (dialogue := stored_dialogue(digest, workdir)) is None:
        raise VidcapError(f"{dialogue_path(digest, workdir)}: it was removed meanwhile. Run the command again.")
    return dialogue


def store_dialogue(digest: str, dialogue: Dialogue, workdir: Workdir) -> None:
    write_record(dialogue_path(digest, workdir), dialogue, FORMAT)


def add_heard(digest: str, transcript: Transcript, workdir: Workdir) -> None:
    dialogue = known_dialogue(digest, workdir)
    others = [each for each in dialogue.heard if each.request != transcript.request]
    store_dialogue(digest, replace(dialogue, heard=[transcript, *others]), workdir)


def add_subtitle_files(clip: Clip, workdir: Workdir) -> None:
    """Read those that are new or changed, and forget those of places that the video has left."""
    dialogue, place = known_dialogue(clip.digest, workdir), workdir.stored_path(clip.path)
    files = subtitle_files(clip.path)
    stamp = key_of([(path.name, stamp_of(path)) for path in files])
    beside = {
        other: own
        for other, own in dialogue.beside.items()
        if (own.stamp == stamp if other == place else workdir.full_path(other).exists())
    }
    if files and place not in beside:
        read = (read_subtitle_file(path, language, clip.path, workdir) for path, language in files.items())
        beside = {place: _Beside(stamp, list(filter(None, read)))} | beside
    if beside != dialogue.beside:
        store_dialogue(clip.digest, replace(dialogue, beside=beside), workdir)
