"""What is written on screen in a video, and when. Cached by its bytes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from vidcap.configs.recipe import Preprocessing, Sampling
from vidcap.cores import usable_cores
from vidcap.files import read_cached, write_record
from vidcap.media.jobs import Chunk, Done, Event, Form
from vidcap.pipeline.decoding import Decoding, settle, stream_frames
from vidcap.pipeline.features.cluster import Cluster
from vidcap.pipeline.screen_text.titles import Title, titles_of
from vidcap.pipeline.screen_text.tracking import FPS, Tracker
from vidcap.pretrained.ocr import Ocr
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Clip

FORMAT = 1
_METHOD = 1  # raise it when the same video would give other titles
_FORM = Form(Preprocessing((960, 960), 1, "within", "bilinear", (), ()), chunk_size=2)
_MOST_THREADS = 4  # the models are too small to use more
_TITLE = "Reading text"


@dataclass(frozen=True)
class _Record:
    method: int
    titles: list[Title]


def titles_path(digest: str, workdir: Workdir) -> Path:
    return workdir.screen_text / f"{digest}.json"


def stored_titles(digest: str, workdir: Workdir) -> list[Title] | None:
    record = read_cached(titles_path(digest, workdir), _Record, FORMAT)
    return record.titles if record and record.method == _METHOD else None


@dataclass(frozen=True)
class ScreenText:
    workdir: Workdir
    options: Decoding = Decoding()  # noqa: RUF009 (it is frozen)

    def lacking(self, clips: list[Clip]) -> list[Clip]:
        return [clip for clip in clips if stored_titles(clip.digest, self.workdir) is None]

    def add(self, clips: list[Clip], ray: str | None = None) -> dict[Path, str]:
        """Read those that `lacking` returned. Returns the cause for each that failed."""
        if not clips:
            return {}
        if ray is not None:
            return Cluster(ray, "cpu").run(_work, self, clips, _TITLE)
        with closing(stream_frames(clips, self.workdir, Sampling(FPS), self.options, _FORM, 0.25)) as frames:
            return settle(clips, self._read(frames), _TITLE)

    def _read(self, frames: Iterator[tuple[str, Event]]) -> Iterator[tuple[str, Event]]:
        ocr = Ocr(min(_MOST_THREADS, usable_cores()))
        trackers = defaultdict[str, Tracker](lambda: Tracker(ocr))
        for digest, event in frames:
            if isinstance(event, Chunk):
                for time, rgb in zip(event.times, event.pixels, strict=True):
                    trackers[digest].see(time, rgb)
                continue
            tracker = trackers.pop(digest, None)
            if tracker and isinstance(event, Done):
                record = _Record(_METHOD, titles_of(tracker.finish(event.seconds)))
                write_record(titles_path(digest, self.workdir), record, FORMAT)
            yield digest, event


def _work(screen_text: ScreenText, clips: list[Clip]) -> dict[Path, str]:
    """A cluster's task. An attempt that died may have done some."""
    return screen_text.add(screen_text.lacking(clips))
