"""The videos that can be searched and watched: those given to `extract` or `caption` that are still there."""

from dataclasses import dataclass
from pathlib import Path

from vidcap.configs.segments import Segments, parse_segments
from vidcap.workspace.catalogue import Clip, identify, read_library
from vidcap.workspace.discovery import Video
from vidcap.workspace.workdir import Workdir


@dataclass(frozen=True)
class Shelved:
    clip: Clip  # as the file is now
    segments: Segments | None


def shelf(workdir: Workdir) -> list[Shelved]:
    """By id."""
    library = read_library(workdir)
    ids = {path: entry.id for entries in (library.captioned, library.clips) for path, entry in entries.items()}
    videos = [Video(name, Path(path), Path(path).parent) for path, name in ids.items() if path not in library.failures]
    clips = sorted(identify(videos, workdir)[0], key=lambda clip: clip.id)
    seen = (library.captioned.get(str(clip.path)) for clip in clips)
    return [Shelved(clip, parse_segments(s.segments if s else None)) for clip, s in zip(clips, seen, strict=True)]
