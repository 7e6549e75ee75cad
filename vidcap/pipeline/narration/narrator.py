"""From timed descriptions to a described sound track: speak them, listen to the film, place them and mix."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec

import numpy as np

from vidcap.configs.narration import Narration
from vidcap.console import progress
from vidcap.errors import VidcapError
from vidcap.extractors import speech
from vidcap.media import ffmpeg, mixing
from vidcap.media.ffmpeg import Hold
from vidcap.media.mixing import RATE, Blocks, Insert
from vidcap.media.pyav.audio import retimed
from vidcap.media.render import Film, Soundtrack
from vidcap.pipeline.narration.recordings import Recordings
from vidcap.pretrained.voice import Voice
from vidcap.text.formats import Caption
from vidcap.text.placement import MARGIN, Cue, Placed, Take, place
from vidcap.text.sentences import BLANK
from vidcap.text.wording import wordings
from vidcap.workspace.workdir import Workdir

_STAGES = {"Listening": (0.0, 0.1), "Speaking": (0.1, 0.7), "Mixing": (0.7, 1.0)}  # their rough shares of the work
_USUAL, _SOFTEST, _LOUDEST = -23.0, -36.0, -14.0  # LUFS, of the voice; the first is EBU R 128's level


@dataclass(frozen=True)
class Narrated:
    soundtrack: Soundtrack
    spoken: list[Caption]  # as they are said, and timed in the new film
    dropped: list[Caption]  # for want of room, and timed in the original


class Narrator:
    def __init__(
        self, narration: Narration, workdir: Workdir, report: Callable[[float], None] = lambda _: None
    ) -> None:
        """Loads the voice, so that a missing one is known before any work. `report` hears what share of it is done."""
        if not (find_spec("piper") and find_spec("silero_vad")):
            raise VidcapError("Spoken description needs the `speech` extra. In a clone, run `pip install '.[speech]'`.")
        self._narration, self._report = narration, report
        self._recordings = Recordings(Voice(narration.voice), workdir.speech)

    def narrate(self, film: Film, rows: Sequence[Caption]) -> Narrated:
        self._recordings.voice.check_script(row.caption for row in rows if row.caption != BLANK)
        activity = self._listen(film)
        rows, cues = self._cues(rows)
        quietest = activity.quietest if self._narration.pause else None
        schedule = place(cues, activity.speech(), film.seconds, quietest)
        # The voice is as loud as the dialogue, and louder only where the programme beneath it is.
        dialogue = activity.dialogue_loudness()
        usual = max(_SOFTEST, _USUAL if dialogue is None else dialogue)
        spoken, holds, inserts, ducks, shift = [], [], [], [], 0.0
        for each in schedule.placed:
            start, level, rate = each.start + shift, usual, film.source.rate
            if each.held:  # for whole frames, so that sound and picture are delayed by just the same time
                holds.append(Hold(int(each.start * rate), math.ceil((each.seconds + 2 * MARGIN) * rate)))
                start = holds[-1].frame / rate + shift + MARGIN
                shift += holds[-1].frames / rate
            else:
                level = max(usual, activity.loudness(each.start, each.start + each.seconds))
                ducks.append((round(start * RATE), round((start + each.seconds) * RATE)))
            samples = partial(self._samples, each, min(level, _LOUDEST))
            inserts.append(Insert(round(start * RATE), round(each.seconds * RATE), samples))
            times = {"start": round(start, 3), "end": round(start + each.seconds, 3)}
            spoken.append(replace(rows[each.number], caption=each.take.text, **times))  # type: ignore[arg-type]

        def mix(programme: Blocks) -> Iterator[np.ndarray]:
            blocks = mixing.with_voice(mixing.ducked(programme, ducks), inserts)
            return self._watched("Mixing", blocks, RATE, film.seconds + shift)

        return Narrated(Soundtrack(holds, mix), spoken, [rows[number] for number in schedule.dropped])

    def _cues(self, rows: Sequence[Caption]) -> tuple[list[Caption], list[Cue]]:
        """The rows that have anything to say, and a cue for each."""
        rows = [row for row in rows if row.caption != BLANK]
        texts = [[row.caption] if row.corrected else wordings(row.caption) for row in rows]
        lengths = self._recordings.lengths((text for each in texts for text in each), partial(self._done, "Speaking"))
        kept, cues = [], []
        for row, each in zip(rows, texts, strict=True):
            if takes := tuple(Take(text, lengths[text] / self._narration.rate) for text in each if lengths[text]):
                kept.append(row)
                cues.append(Cue(row.start or 0, row.end or 0, takes, row.corrected))
        return kept, cues

    def _samples(self, placed: Placed, level: float) -> np.ndarray:
        samples, rate = self._recordings.samples(placed.take.text), self._recordings.voice.sample_rate
        own = speech.loudness(speech.power_of(retimed(samples, rate, speech.SAMPLE_RATE)))
        return retimed(samples, rate, RATE, placed.tempo * self._narration.rate) * 10 ** ((level - own) / 20)

    def _listen(self, film: Film) -> speech.Activity:
        blocks = ffmpeg.read_sound(film.source.path, film.tracks[0], speech.SAMPLE_RATE, 1) if film.tracks else ()
        return speech.listen(
            each[:, 0] for each in self._watched("Listening", blocks, speech.SAMPLE_RATE, film.seconds)
        )

    def _watched(self, stage: str, blocks: Blocks, rate: int, seconds: float) -> Iterator[np.ndarray]:
        done, shown, total = 0, 0, math.ceil(seconds)
        with progress(stage, total, "seconds") as advance:
            for block in blocks:
                yield block
                done += len(block)
                if (reached := min(done // rate, total)) > shown:
                    advance(reached - shown)
                    self._done(stage, (shown := reached) / total)

    def _done(self, stage: str, share: float) -> None:
        start, end = _STAGES[stage]
        self._report(start + share * (end - start))
