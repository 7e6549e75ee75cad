"""One sound track on its way to a transcript.

Its speech is packed into the windows that Whisper hears. Music and silence are left out, as Whisper invents words for
them and takes as long over them as over speech. A window is the numbers of some of the voice detector's frames.
"""

import math
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice

import numpy as np

from vidcap.errors import VideoError, some
from vidcap.media.jobs import Failed, Listened, Listening, Sound
from vidcap.media.pool import run_jobs
from vidcap.pipeline.decoding import File
from vidcap.pipeline.hearing.tracks import SoundTrack, Transcript
from vidcap.pretrained.silero import FRAME, STEP, Activity, listen
from vidcap.pretrained.whisper import SAMPLE_RATE, WINDOW, Heard
from vidcap.text.cues import Cue
from vidcap.text.formats import clock
from vidcap.text.languages import language_name
from vidcap.text.subtitling import subtitles_of

_MARGIN = 0.3  # seconds that are kept around speech
_NEAR = 1.0  # seconds; doubtful speech counts only so near to clear speech
_FRAMES = int(WINDOW / STEP)
_LATEST = _FRAMES // 4  # a full window ends at the clearest pause among so many of its last frames
_PAUSE = np.hanning(11)
_VOICED = 0.15  # the least probability of speech within a word
_LONGEST_WORD = 1.5  # seconds; Whisper stretches a word over the pause before it
_BATCH = 4  # windows. They share each reading of the decoder's weights, and each takes about 110 MB


class Recording:
    """Making one finds the speech. The track is decoded again for Whisper, so memory does not grow with its length."""

    def __init__(self, file: File, track: SoundTrack) -> None:
        self._job, self.track = Listening(*file, track.index, SAMPLE_RATE), track
        self._damaged: tuple[float, ...] = ()
        self._activity = listen(self._blocks())
        self.windows = windows_of(self._activity)
        self.sizes = batch_sizes(len(self.windows))

    def opening(self) -> np.ndarray:
        """The first window's sound."""
        with closing(self._blocks()) as blocks:
            return next(samples_of(self.windows, blocks))

    def batches(self) -> Iterator[list[np.ndarray]]:
        """Each window's sound, a few at a time."""
        with closing(self._blocks()) as blocks:
            samples = samples_of(self.windows, blocks) if self.windows else iter(())
            yield from (list(islice(samples, size)) for size in self.sizes)
            next(samples, None)  # to the end, where the file is checked for changes

    def transcript(self, heard: Sequence[Heard], origin: str, request: str) -> Transcript:
        """From what was heard in each window."""
        words, languages, others = list[Cue](), Counter[str](), Counter[str]()
        for window, each in zip(self.windows, heard, strict=True):
            words += [on_track(word, window, self._activity) for word in each.words]
            languages[each.language] += len(each.words)
            others.update({each.sounds_like: len(window)} if each.sounds_like else {})
        notes = []
        if 2 * others.total() > sum(map(len, self.windows)):  # by time, as such speech may give no words at all
            notes.append(
                f"It sounds like {language_name(others.most_common(1)[0][0])}, so words may be missing or roughly "
                "translated. Leave out `--language` to have them as they are said."
            )
        if times := list(dict.fromkeys(clock(time)[:8] for time in self._damaged)):
            notes.append(f"Its sound is damaged or missing at {some(times, 3)}, so words may be lost there.")
        language = languages.most_common(1)[0][0] if words else None
        return Transcript(subtitles_of(words), language, origin, request, tuple(notes), self.track.number)

    def _blocks(self) -> Generator[np.ndarray, None, None]:
        with closing(run_jobs([self._job], 1)) as events:
            for _, event in events:
                if isinstance(event, Failed):
                    raise VideoError(event.cause)
                if isinstance(event, Sound):
                    yield event.samples
                elif isinstance(event, Listened):
                    self._damaged = event.damaged


def windows_of(activity: Activity) -> list[np.ndarray]:
    kept = np.zeros(len(activity.probability), bool)
    for start, end in activity.speech():
        if activity.is_clear(max(0, start - _NEAR), end + _NEAR):
            kept[max(0, int((start - _MARGIN) / STEP)) : math.ceil((end + _MARGIN) / STEP)] = True
    frames, windows = np.flatnonzero(kept), []
    while len(frames) > _FRAMES:
        last = frames[_FRAMES - _LATEST : _FRAMES]
        level = np.sqrt(activity.power[last])
        busy = activity.probability[last] + level / max(float(level.max()), 1e-9)
        cut = _FRAMES - _LATEST + len(_PAUSE) // 2 + int(np.convolve(busy, _PAUSE, "valid").argmin())
        windows.append(frames[:cut])
        frames = frames[cut:]
    return [*windows, frames] if len(frames) else windows


def batch_sizes(windows: int) -> list[int]:
    """About equal, and an even number of them, so that no core is left with the last one alone."""
    number = 2 * math.ceil(windows / (2 * _BATCH)) if windows >= _BATCH else min(1, windows)
    return [(windows + at) // number for at in reversed(range(number))]


def samples_of(windows: Sequence[np.ndarray], blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Each window's sound, from the same blocks that the detector heard. Only one window is held at a time."""
    waiting, pieces, first = list(windows)[::-1], [], 0
    for block in blocks:
        frames = np.pad(block, (0, -len(block) % FRAME)).reshape(-1, FRAME)
        while waiting:
            numbers = waiting[-1] - first
            pieces.append(frames[numbers[(numbers >= 0) & (numbers < len(frames))]])
            if numbers[-1] >= len(frames):
                break
            yield np.concatenate(pieces).ravel()
            waiting.pop()
            pieces = []
        first += len(frames)


def on_track(word: Cue, window: np.ndarray, activity: Activity) -> Cue:
    """A word that Whisper timed within a window. One that runs over a pause or a join keeps its longest part."""
    last = min(len(window), max(1, math.ceil(word.end / STEP)))
    frames = window[min(last - 1, int(max(word.start, word.end - _LONGEST_WORD) / STEP)) : last]
    voiced = frames[activity.probability[frames] > _VOICED]
    frames = voiced if len(voiced) else frames
    longest = max(reversed(np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)), key=len)
    return Cue(float(longest[0] * STEP), float((longest[-1] + 1) * STEP), word.caption)
