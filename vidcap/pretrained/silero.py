"""Find the speech in sound with Silero's voice activity detector, and measure loudness."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from vidcap.runtime.session import session_of

SAMPLE_RATE, FRAME = 16_000, 512  # the detector's
STEP = FRAME / SAMPLE_RATE  # seconds
_CONTEXT = 64  # samples of the frame before
# Speech is a run of frames above the second that somewhere passes the first. Silero's own 0.35 for the second loses the
# ends of words under music.
_SURE, _LIKELY = 0.5, 0.15
_CLEAR, _LAG = 0.8, 0.5  # speech that is less clear than this on average is noticed up to so many seconds late
_CLEAR_FRAMES = 4
_SHORTEST = 3  # frames; a shorter run is a click or a note
_SILENCE = -70.0  # LUFS

# The K-weighting of ITU-R BS.1770, nearly: a high-pass at 38 Hz, and 4 dB more above 1.7 kHz.
_HERTZ = np.fft.rfftfreq(FRAME, 1 / SAMPLE_RATE)
_WEIGHTS = (_HERTZ**2 / (_HERTZ**2 + 38**2)) ** 2 * (1 + 1.51 * _HERTZ**4 / (_HERTZ**4 + 1682**4))


@dataclass(frozen=True, eq=False)
class Activity:
    """What is heard in each frame of a sound track. Times are in seconds, and silence follows its end."""

    probability: np.ndarray  # of speech
    power: np.ndarray

    def speech(self) -> list[tuple[float, float]]:
        edges = np.flatnonzero(np.diff(self.probability > _LIKELY, prepend=False, append=False)).reshape(-1, 2)
        spans: list[tuple[float, float]] = []
        for first, last in edges.tolist():
            run = self.probability[first:last]
            if len(run) >= _SHORTEST and run.max() > _SURE:
                start = max(0.0, first * STEP - (_LAG if run.mean() < _CLEAR else 0))
                while spans and start <= spans[-1][1]:
                    start = min(start, spans.pop()[0])
                spans.append((start, last * STEP))
        return spans

    def is_clear(self, start: float, end: float) -> bool:
        """Whether some of this stretch can hardly be anything but speech. A roar or a chord can be likely to be."""
        return (self.probability[int(start / STEP) : int(end / STEP) + 1] > _CLEAR).sum() >= _CLEAR_FRAMES

    def loudness(self, start: float, end: float) -> float:
        return loudness(self.power[int(start / STEP) : int(end / STEP) + 1])

    def dialogue_loudness(self) -> float | None:
        """None if less than a second of it is sure."""
        spoken = self.power[self.probability > _CLEAR]
        return loudness(spoken) if len(spoken) * STEP >= 1 else None

    def quietest(self, start: float, end: float) -> float:
        """The likeliest break between two words."""
        first = int(start / STEP)
        power = self.power[first : int(end / STEP)]
        if len(power) < 3:
            return start
        return (first + 1.5 + int(np.convolve(power, [1, 2, 1], "valid").argmin())) * STEP


def listen(blocks: Iterable[np.ndarray]) -> Activity:
    """`blocks` are mono at SAMPLE_RATE, and all but the last hold whole frames."""
    # The package is not imported: that would load torch, and limit it to one thread.
    model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    session = session_of(Path(str(model)).read_bytes())
    hidden = cell = np.zeros((1, 1, 128), np.float32)
    context = np.zeros(_CONTEXT, np.float32)
    probabilities, powers = [context[:0]], [context[:0]]
    for block in blocks:
        samples = np.concatenate([context, _frames(block).ravel()])
        windows = np.lib.stride_tricks.sliding_window_view(samples, _CONTEXT + FRAME)[::FRAME]
        found, hidden, cell = session.run(["speech_probs", "hn", "cn"], {"input": windows, "h": hidden, "c": cell})
        probabilities.append(found.ravel())
        powers.append(power_of(block))
        context = samples[-_CONTEXT:]
    return Activity(np.concatenate(probabilities), np.concatenate(powers))


def power_of(samples: np.ndarray) -> np.ndarray:
    """The K-weighted mean square of each frame."""
    spectra = np.abs(np.fft.rfft(_frames(samples))) ** 2
    return (2 * (spectra * _WEIGHTS).sum(1) / FRAME**2).astype(np.float32)


def loudness(power: np.ndarray) -> float:
    """In LUFS, roughly, as nothing above 8 kHz is heard."""
    return max(_SILENCE, float(10 * np.log10(power.mean() + 1e-12) - 0.691)) if len(power) else _SILENCE


def _frames(samples: np.ndarray) -> np.ndarray:
    return np.pad(samples, (0, -len(samples) % FRAME)).reshape(-1, FRAME)
