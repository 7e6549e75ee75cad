"""A video's shots, found once and cached, and its frames cut into segments by them. It needs no captioner."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from vidcap.configs.options import Segments
from vidcap.configs.recipe import DEFAULT_FPS, Preprocessing, Sampling
from vidcap.cores import usable_cores
from vidcap.errors import VideoError
from vidcap.extractors.shots import Moment, lasting, segments
from vidcap.extractors.survey import FORMAT, Survey, make_survey, read_survey
from vidcap.media.jobs import Chunk, Done, Event, Failed, Form
from vidcap.media.sampling import Merged
from vidcap.pipeline.decoding import Decoding, run_tasks, stream_frames
from vidcap.pipeline.footage import TINY
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Clip

_MOST_THREADS = 8  # of one decoder; more would only wait for the frames to be looked at


def _path(clip: Clip, workdir: Workdir) -> Path:
    return workdir.shots / str(FORMAT) / f"{clip.digest}.npz"


def unsurveyed(clips: list[Clip], workdir: Workdir) -> list[Clip]:
    return [clip for clip in clips if read_survey(_path(clip, workdir)) is None]


def make_surveys(clips: list[Clip], workdir: Workdir) -> Generator[tuple[str, Event], None, None]:
    """By digest, as `stream_frames`. A few videos share out the cores."""
    clips = list({clip.digest: clip for clip in clips}.values())
    threads = min(_MOST_THREADS, usable_cores() // max(1, len(clips)))
    works = [(clip, partial(make_survey, _path(clip, workdir), threads)) for clip in clips]
    with closing(run_tasks(works, workdir)) as events:
        yield from ((clips[number].digest, event) for number, event in events)


def survey_of(clip: Clip, workdir: Workdir, waiting: Callable[[], None] = lambda: None) -> Survey:
    """Raises VideoError for a bad file. While one is made, `waiting` is called often, and may raise to end the work."""
    while (survey := read_survey(_path(clip, workdir))) is None:
        with closing(make_surveys([clip], workdir)) as events:
            for _, event in events:
                if isinstance(event, Failed):
                    raise VideoError(event.cause)
                waiting()
    return survey


class Segmenter:
    """A video's segments, with their frames in all `forms`. `seconds` is its length, once they have run out."""

    def __init__(
        self,
        clip: Clip,
        forms: tuple[Preprocessing, ...],
        rates: tuple[float, ...],
        how: Segments,
        workdir: Workdir,
        waiting: Callable[[], None] = lambda: None,
    ) -> None:
        self.seconds = 0.0
        others = tuple(sorted(set(rates) - {DEFAULT_FPS}))
        sampling = Merged(rates=others) if others else Sampling()
        cuts = _cuts(survey_of(clip, workdir, waiting)) if how == "shots" else how
        self._frames = stream_frames([clip], workdir, sampling, Decoding(), Form(TINY, also=forms))
        self.segments = segments(self._moments(), cuts)

    def _moments(self) -> Iterator[Moment[tuple[np.ndarray, ...]]]:
        for _, event in self._frames:
            if isinstance(event, Chunk):
                yield Moment(event.times[0], event.also[0])
            elif isinstance(event, Done):
                self.seconds = event.seconds
            elif isinstance(event, Failed):
                raise VideoError(event.cause)

    def close(self) -> None:
        self._frames.close()


def _cuts(survey: Survey) -> list[float]:
    return lasting([float(survey.times[shot.start]) for shot in survey.shots], float(survey.times[-1]))
