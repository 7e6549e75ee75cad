"""What is said in a video: its own subtitles if it has any, and otherwise what Whisper hears. Cached by its bytes."""

import logging
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from vidcap.configs.pretrained import WHISPER
from vidcap.cores import usable_cores
from vidcap.errors import VidcapError, VideoError, count
from vidcap.files import key_of
from vidcap.media import stamp_of
from vidcap.media.jobs import Failed, Listing, Tracks
from vidcap.media.pool import run_jobs
from vidcap.pipeline.decoding import announce, files_of, reporting
from vidcap.pipeline.features.cluster import Cluster
from vidcap.pipeline.hearing.dialogue import (
    Dialogue,
    add_heard,
    add_subtitle_files,
    dialogue_path,
    known_dialogue,
    store_dialogue,
    stored_dialogue,
)
from vidcap.pipeline.hearing.listener import Listener
from vidcap.pipeline.hearing.tracks import Transcript, sound_tracks, subtitle_tracks
from vidcap.pretrained.whisper import whisper_name
from vidcap.runtime.downloads import version_of
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Clip

log = logging.getLogger(__name__)
_METHOD = 1  # raise it when the same model would give other cues


@dataclass(frozen=True)
class Hearing:
    """Whisper is loaded, and downloaded, only once there is speech to hear."""

    workdir: Workdir
    device: str = "auto"
    model: str | None = None
    language: str | None = None
    listen: bool = False  # even to a video that has subtitles
    any_transcript: bool = False  # one that another model made will do

    @cached_property
    def name(self) -> str:
        name = whisper_name(self.model or os.environ.get("VIDCAP_SPEECH_MODEL") or WHISPER)
        return str(Path(name).absolute()) if Path(name).is_dir() else name

    def stored(self, clip: Clip) -> Transcript | None:
        """What answers this request, with the notes that go with it. One for a video with no sound has no cues."""
        if (dialogue := stored_dialogue(clip.digest, self.workdir)) is None:
            return None
        own = [] if self.listen else [each for each in dialogue.subtitles if self._suits(each)]
        heard = [each for each in dialogue.heard if self.any_transcript or each.request == self._request]
        if not (found := own or heard) and dialogue.sounds:
            return None
        transcript = found[0] if found else Transcript([], None, "")
        notes = [*(note for each in dialogue.files for note in each.notes), *transcript.notes]
        if transcript.track and transcript.cues and len(dialogue.sounds) > 1 and self.language is None:
            notes.append(
                f"Heard track {transcript.track} of its {count(len(dialogue.sounds), 'sound track')}. "
                "`vidcap transcribe --language CODE` hears the one in that language."
            )
        return replace(transcript, notes=tuple(dict.fromkeys(notes)))

    def stream(
        self, clips: list[Clip], failed: dict[Path, str], ray: str | None = None
    ) -> Iterator[tuple[Clip, Transcript]]:
        """In order, each as soon as it is ready. The cause for each of the others goes into `failed`."""
        missing = self._lacking(clips, failed)
        if ray is not None and missing:
            failed |= Cluster(ray, self.device).run(_work, replace(self, model=self.name), missing, "Transcribing")
            missing = []
        waiting = {clip.digest for clip in missing}
        with closing(self._hear(missing, failed)) as finished:
            for clip in clips:
                while clip.digest in waiting:
                    waiting.remove(next(finished))
                if clip.path in failed:
                    continue
                if (transcript := self.stored(clip)) is None:
                    raise VidcapError(f"{self.workdir.transcripts}: the transcript of {clip.path} is not here.")
                yield clip, transcript

    def add(self, clips: list[Clip], failed: dict[Path, str], ray: str | None = None) -> list[Clip]:
        """As `stream`, but it only says what should be known of each new transcript. Returns the clips of those."""
        before = {clip.digest: stamp_of(dialogue_path(clip.digest, self.workdir)) for clip in clips}
        fresh = []
        for clip, transcript in self.stream(clips, failed, ray):
            if stamp_of(dialogue_path(clip.digest, self.workdir)) != before[clip.digest]:
                fresh.append(clip)
                for note in transcript.notes:
                    log.warning("%s: %s", clip.path, note)
        return fresh

    @cached_property
    def _request(self) -> str:
        return key_of(self.name, Path(self.name).is_dir() and version_of(self.name), self.language, _METHOD)

    def _suits(self, subtitles: Transcript) -> bool:
        """Those whose language is unknown are at least not in English."""
        return self.language in (None, subtitles.language) or (not subtitles.language and self.language != "en")

    def _lacking(self, clips: list[Clip], failed: dict[Path, str]) -> list[Clip]:
        """Take in their subtitles, as those are now. Returns the clips that Whisper must hear."""
        self._list_tracks([clip for clip in clips if not stored_dialogue(clip.digest, self.workdir)], failed)
        clips = [clip for clip in clips if clip.path not in failed]
        for clip in clips:
            add_subtitle_files(clip, self.workdir)
        return [clip for clip in clips if self.stored(clip) is None]

    def _list_tracks(self, clips: list[Clip], failed: dict[Path, str]) -> None:
        jobs = [Listing(*file) for file in files_of(clips, self.workdir)]
        with closing(run_jobs(jobs, min(usable_cores(), 1 + len(jobs) // 20))) as events:
            for job, event in events:
                if isinstance(event, Tracks):
                    dialogue = Dialogue(sound_tracks(event.parts), subtitle_tracks(event.parts))
                    store_dialogue(job.digest, dialogue, self.workdir)
                elif isinstance(event, Failed):
                    failed |= _failures(clips, job.digest, event.cause)

    def _hear(self, clips: list[Clip], failed: dict[Path, str]) -> Generator[str, None, None]:
        """Yields each digest once its transcript is stored or has failed."""
        files = {file: known_dialogue(file.digest, self.workdir).sounds for file in files_of(clips, self.workdir)}
        listener = Listener(files, self.name, self.language, self.device, self.workdir)
        with reporting("Transcribing") as report, closing(listener.results(report)) as results:
            for file, result in zip(files, results, strict=True):
                if isinstance(result, VideoError):
                    failed |= _failures(clips, file.digest, str(result))
                else:
                    recording, heard = result
                    add_heard(file.digest, recording.transcript(heard, self.name, self._request), self.workdir)
                yield file.digest


def _work(hearing: Hearing, clips: list[Clip]) -> dict[Path, str]:
    """A cluster's task."""
    failed: dict[Path, str] = {}
    hearing.add(clips, failed)
    return failed


def _failures(clips: list[Clip], digest: str, cause: str) -> dict[Path, str]:
    return announce({clip.path: cause for clip in clips if clip.digest == digest})
