"""What a voice has said, on disk by voice and text, so that only new words are spoken again."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from vidcap.console import progress
from vidcap.files import key_of, replacing
from vidcap.media.cores import usable_cores
from vidcap.pretrained.voice import Voice

FORMAT = 1
_FULL_SCALE = 32767
_AUDIBLE = 0.005  # of full scale
_EDGE = 0.02  # seconds that are kept around what is audible


@dataclass(frozen=True)
class Recordings:
    voice: Voice
    folder: Path

    def lengths(self, texts: Iterable[str], report: Callable[[float], None]) -> dict[str, float]:
        """In seconds. `report` hears what share of them is done."""
        distinct, lengths = list(dict.fromkeys(texts)), {}
        pool = ThreadPoolExecutor(usable_cores())
        try:
            with progress("Speaking", len(distinct), "cues") as advance:
                for text, count in zip(distinct, pool.map(lambda text: len(self.samples(text)), distinct), strict=True):
                    lengths[text] = count / self.voice.sample_rate
                    advance(1)
                    report(len(lengths) / len(distinct))
        finally:
            pool.shutdown(cancel_futures=True)
        return lengths

    def samples(self, text: str) -> np.ndarray:
        """Mono, at the voice's sample rate, with no silence at either end."""
        path = self.folder / f"{key_of(self.voice.key, text, FORMAT)}.npz"
        try:
            with path.open("rb") as file:
                stored = np.load(file)["samples"]  # a zip file has checksums
        except (OSError, ValueError, LookupError, EOFError, BadZipFile):
            stored = (self._trimmed(self.voice.speak(text)) * _FULL_SCALE).astype(np.int16)
            with replacing(path) as temporary, temporary.open("wb") as new:
                np.savez(new, samples=stored)
        return stored.astype(np.float32) / _FULL_SCALE

    def _trimmed(self, samples: np.ndarray) -> np.ndarray:
        audible, edge = np.flatnonzero(np.abs(samples) > _AUDIBLE), round(_EDGE * self.voice.sample_rate)
        return samples[max(0, audible[0] - edge) : audible[-1] + edge] if len(audible) else samples[:0]
