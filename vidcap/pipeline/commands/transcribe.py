"""Write down what is said in videos and sound files."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vidcap.files import PathLike
from vidcap.pipeline.decoding import identify
from vidcap.pipeline.features.cluster import Shard
from vidcap.pipeline.hearing import Hearing
from vidcap.pipeline.hearing.tracks import LISTENING, Transcript
from vidcap.text.formats import Caption
from vidcap.text.languages import language_name, parse_language
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue, Clip
from vidcap.workspace.discovery import Paths, as_paths, find_videos

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Transcribed:
    captions: list[Caption]  # each has id, path, start, end and caption, which is one or two lines
    languages: dict[str, str]  # by id, where it is known
    failed: dict[Path, str]  # the cause for each input that could not be read


class Transcription:
    """One run of `transcribe`."""

    def __init__(
        self,
        language: str | None,
        model: PathLike | None,
        listen: bool,
        device: str,
        shard: str | None,
        ray: str | None,
        workdir: Workdir,
    ) -> None:
        self._hearing = Hearing(
            workdir, device, None if model is None else str(model), parse_language(language), listen
        )
        self._shard, self._ray, self._workdir = Shard.parse(shard), ray, workdir
        self.author = self._hearing.name + LISTENING
        self.languages: dict[str, str] = {}
        self.failed: dict[Path, str] = {}

    def stream(self, paths: Paths) -> Iterator[list[Caption]]:
        """Each file's cues, as soon as they are ready. The file can be searched from then on."""
        videos, unfound = find_videos(as_paths(paths), self._workdir.root, sound=True)
        clips, unread = identify(self._shard.of(videos), unfound, self._workdir)
        self.failed |= unread
        for clip, transcript in self._hearing.stream(clips, self.failed, self._ray):
            introduce(clip, transcript)
            self.languages |= {clip.id: transcript.language} if transcript.language else {}
            if transcript.cues:
                Catalogue(self._workdir).add_indexed([clip])
            own = not transcript.request  # so the words are a person's
            yield [Caption(clip.id, str(clip.path), cue.caption, *cue.span, own) for cue in transcript.cues]


def transcribe(
    paths: Paths,
    *,
    language: str | None = None,
    model: PathLike | None = None,
    listen: bool = False,
    device: str = "auto",
    shard: str | None = None,
    ray: str | None = None,
    workdir: PathLike | None = None,
) -> Transcribed:
    """Subtitles for files and folders: a video's own if it has any, unless `listen` is given, or else Whisper's.

    `language` is a code, such as "sv", and chooses among tracks. `model` is a Whisper model's size, hub id or folder.
    `shard` and `ray` are as in `extract`. Bad files are skipped, and listed in the result.
    """
    run = Transcription(language, model, listen, device, shard, ray, Workdir.at(workdir))
    return Transcribed([row for rows in run.stream(paths) for row in rows], run.languages, run.failed)


def introduce(clip: Clip, transcript: Transcript) -> None:
    """Say where its words are from."""
    language = f", in {language_name(transcript.language)}" if transcript.language else ""
    if transcript.cues and transcript.request:
        log.info("%s: heard speech%s.", clip.path, language)
    elif transcript.cues:
        log.info(
            "%s: used %s%s. `transcribe --listen` hears the sound instead.", clip.path, transcript.origin, language
        )
    else:
        log.warning("%s: %s.", clip.path, "no speech was found" if transcript.request else "it has no sound track")
    for note in transcript.notes:
        log.warning("%s: %s", clip.path, note)
