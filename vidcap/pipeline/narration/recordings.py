"""What a voice has said and what was heard in a film. Both are kept, so that an edit costs only its own words."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from vidcap.console import progress
from vidcap.cores import usable_cores
from vidcap.files import key_of, replacing
from vidcap.media import ffmpeg
from vidcap.media.render import Film
from vidcap.pretrained import silero
from vidcap.pretrained.piper import Voice

FORMAT = 1
_FULL_SCALE = 32767
_AUDIBLE = 0.005  # of full scale
_EDGE = 0.02  # seconds that are kept around what is audible
_TRIALS = 16  # that stay in memory


class Recordings:
    """On disk by voice and text."""

    def __init__(self, voice: Voice, folder: Path) -> None:
        self.voice, self._folder = voice, folder
        self._seconds: dict[str, float] = {}
        self._speak = lru_cache(_TRIALS)(self._spoken)

    def lacking(self, texts: Iterable[str]) -> list[str]:
        """Those that have yet to be spoken."""
        return [text for text in set(texts) - self._seconds.keys() if not self._path(text).exists()]

    def lengths(self, texts: Iterable[str], report: Callable[[float], None]) -> dict[str, float]:
        """In seconds. `report` hears what share of them is done."""
        distinct = list(dict.fromkeys(texts))
        new = [text for text in distinct if text not in self._seconds]
        pool = ThreadPoolExecutor(usable_cores())
        try:
            with progress("Speaking", len(new), "cues") as advance:
                for number, count in enumerate(pool.map(lambda text: len(self.samples(text)), new)):
                    self._seconds[new[number]] = count / self.voice.sample_rate
                    advance(1)
                    report((number + 1) / len(new))
        finally:
            pool.shutdown(cancel_futures=True)
        return {text: self._seconds[text] for text in distinct}

    def samples(self, text: str, keep: bool = True) -> np.ndarray:
        """Mono, at the voice's sample rate, with no silence at either end. Half a line is not one to `keep`."""
        if stored := _read(path := self._path(text), "samples"):
            (samples,) = stored
        else:
            samples = self._speak(text)
            if keep:
                _write(path, samples=samples)
        return samples.astype(np.float32) / _FULL_SCALE

    def _path(self, text: str) -> Path:
        return self._folder / f"{key_of(self.voice.key, self.voice.reading(text), FORMAT)}.npz"

    def _spoken(self, text: str) -> np.ndarray:
        samples = self.voice.speak(self.voice.reading(text))
        audible, edge = np.flatnonzero(np.abs(samples) > _AUDIBLE), round(_EDGE * self.voice.sample_rate)
        trimmed = samples[max(0, audible[0] - edge) : audible[-1] + edge] if len(audible) else samples[:0]
        return (trimmed * _FULL_SCALE).astype(np.int16)


def stored_activity(folder: Path) -> silero.Activity | None:
    """`folder` is one video's own."""
    found = _read(_activity_path(folder), "probability", "power")
    return silero.Activity(*found) if found else None


def listen(film: Film, folder: Path | None, report: Callable[[float], None]) -> silero.Activity:
    """To the track that is described. Given the video's own `folder`, this is done only once."""
    if folder and (stored := stored_activity(folder)):
        return stored
    blocks = ffmpeg.read_sound(film.source.path, film.tracks[0], silero.SAMPLE_RATE, 1) if film.tracks else ()
    heard = silero.listen(each[:, 0] for each in watched("Listening", blocks, silero.SAMPLE_RATE, film.seconds, report))
    if folder and film.source.path.exists():  # an upload may have been removed meanwhile
        _write(_activity_path(folder), probability=heard.probability, power=heard.power)
    return heard


def watched(
    title: str, blocks: Iterable[np.ndarray], rate: int, seconds: float, report: Callable[[float], None]
) -> Iterator[np.ndarray]:
    """The same blocks of sound, under a progress bar."""
    done, shown, total = 0, 0, int(np.ceil(seconds))
    with progress(title, total, "seconds") as advance:
        for block in blocks:
            yield block
            done += len(block)
            if (reached := min(done // rate, total)) > shown:
                advance(reached - shown)
                report((shown := reached) / total)


def _activity_path(folder: Path) -> Path:
    return folder / f"{key_of('activity', FORMAT)}.npz"


def _read(path: Path, *names: str) -> list[np.ndarray] | None:
    try:
        with path.open("rb") as file:
            archive = np.load(file)
            return [archive[name] for name in names]  # a zip file has checksums
    except (OSError, ValueError, LookupError, EOFError, BadZipFile):
        return None


def _write(path: Path, **arrays: np.ndarray) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]
