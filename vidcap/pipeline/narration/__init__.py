"""From timed descriptions to a described sound track: speak them, listen to the film, place them and mix."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec

import numpy as np

from vidcap.configs.options import Narration
from vidcap.errors import VidcapError
from vidcap.media import mixing
from vidcap.media.ffmpeg import Hold
from vidcap.media.mixing import RATE, Blocks, Insert
from vidcap.media.pyav.audio import retimed
from vidcap.media.render import Film, Soundtrack
from vidcap.pipeline.narration.placement import MARGIN, Placed, Take, Voiced, obstacle, place, wordings
from vidcap.pipeline.narration.recordings import Recordings, listen, watched
from vidcap.pretrained import silero
from vidcap.pretrained.piper import Voice
from vidcap.text.english import BLANK
from vidcap.text.formats import Caption
from vidcap.workspace import Workdir

Report = Callable[[float], None]  # hears what share of the work is done
_LISTENING, _SPEAKING, _MIXING = (0.0, 0.1), (0.1, 0.7), (0.7, 1.0)  # their rough shares of it
_USUAL, _SOFTEST, _LOUDEST = -23.0, -36.0, -14.0  # LUFS, of the voice; the first is EBU R 128's level


@dataclass(frozen=True)
class Outcome:
    """What becomes of one description."""

    row: Caption
    placed: Placed | None
    reason: str = ""  # why it is not spoken, or not as it is written
    dropped: bool = False  # for want of room

    @property
    def shortened(self) -> bool:
        return bool(self.placed and self.reason)


@dataclass(frozen=True)
class Narrated:
    soundtrack: Soundtrack
    spoken: list[Caption]  # as they are said, and timed in the new film
    outcomes: list[Outcome]  # one for each description

    @property
    def dropped(self) -> list[Caption]:
        """For want of room, and timed in the original."""
        return [each.row for each in self.outcomes if each.dropped]

    @property
    def causes(self) -> list[str]:
        """Why each was dropped."""
        return [each.reason for each in self.outcomes if each.dropped]


def check_installed() -> None:
    if not find_spec("piper"):
        raise VidcapError("Spoken description needs the `speech` extra. In a clone, run `pip install '.[speech]'`.")


def recordings_of(voice: str, workdir: Workdir, video: str = "") -> Recordings:
    """Loads the voice. What is stored under a video's digest is removed with an upload."""
    check_installed()
    return Recordings(Voice(voice), workdir.speech / video)


def texts_of(row: Caption) -> list[str]:
    """The ways in which it may be said, the fullest first."""
    return [] if row.caption == BLANK else [row.caption] if row.corrected or row.read_out else wordings(row.caption)


class Narrator:
    def __init__(
        self,
        narration: Narration,
        workdir: Workdir,
        report: Report = lambda _: None,
        video: str = "",
        recordings: Recordings | None = None,
    ) -> None:
        """Loads the voice unless its `recordings` are given, so that a missing one is known before any work."""
        self._narration, self._report = narration, report
        self._recordings = recordings or recordings_of(narration.voice, workdir, video)
        self._folder = workdir.speech / video if video else None

    def narrate(self, film: Film, rows: Sequence[Caption]) -> Narrated:
        self._check(rows)
        activity = listen(film, self._folder, self._stage(_LISTENING))
        outcomes = self.plan(rows, activity, film.seconds)
        spoken, holds, inserts, ducks, shift = [], [], [], [], 0.0
        usual, rate = usual_level(activity), film.source.rate
        for row, each in ((outcome.row, outcome.placed) for outcome in outcomes if outcome.placed):
            start, level = each.start + shift, usual
            if each.held:  # for whole frames, so that sound and picture are delayed by just the same time
                holds.append(Hold(int(each.start * rate), math.ceil((each.seconds + 2 * MARGIN) * rate)))
                start = holds[-1].frame / rate + shift + MARGIN
                shift += holds[-1].frames / rate
            else:  # louder than the dialogue only where the programme beneath it is
                level = max(usual, activity.loudness(each.start, each.start + each.seconds))
                ducks.append((round(start * RATE), round((start + each.seconds) * RATE)))
            samples = partial(self.say, each.take.text, level, each.tempo)
            inserts.append(Insert(round(start * RATE), round(each.seconds * RATE), samples))
            times = {"start": round(start, 3), "end": round(start + each.seconds, 3)}
            spoken.append(replace(row, caption=each.take.text, **times))  # type: ignore[arg-type]

        def mix(programme: Blocks) -> Iterator[np.ndarray]:
            blocks = mixing.with_voice(mixing.ducked(programme, ducks), inserts)
            return watched("Mixing", blocks, RATE, film.seconds + shift, self._stage(_MIXING))

        return Narrated(Soundtrack(holds, mix), spoken, outcomes)

    def plan(
        self, rows: Sequence[Caption], activity: silero.Activity, seconds: float, trial: str | None = None
    ) -> list[Outcome]:
        """When each row is spoken in a film of that length, or why it is not. The words of a `trial` are not stored."""
        self._check(rows)
        texts = [texts_of(row) for row in rows]
        wanted = (text for each in texts for text in each if text != trial)
        lengths = self._recordings.lengths(wanted, self._stage(_SPEAKING))
        if trial is not None:
            lengths[trial] = self.seconds_of(trial) * self._narration.rate
        outcomes, numbers, cues = [], [], []
        for number, (row, own) in enumerate(zip(rows, texts, strict=True)):
            outcomes.append(Outcome(row, None, "it has nothing to pronounce" if own else "the screen is blank"))
            if takes := tuple(Take(text, lengths[text] / self._narration.rate) for text in own if lengths[text]):
                numbers.append(number)
                cues.append(Voiced(row.start or 0, row.end or 0, takes, row.corrected or row.read_out))
                outcomes[-1] = Outcome(row, None, "it repeats what was just said")
        speech = activity.speech()
        placed, dropped = place(cues, speech, seconds, activity.quietest if self._narration.pause else None)
        for each in placed:
            row = rows[numbers[each.number]]
            outcomes[numbers[each.number]] = Outcome(row, each, _why_shortened(row, each.take, cues[each.number]))
        for number in dropped:
            cause = obstacle(cues[number], speech, seconds).value
            outcomes[numbers[number]] = Outcome(rows[numbers[number]], None, cause, dropped=True)
        return outcomes

    def can_say(self, text: str) -> bool:
        return self._recordings.voice.can_say(text)

    def seconds_of(self, text: str) -> float:
        """How long it takes to say."""
        samples = self._recordings.samples(text, keep=False)
        return len(samples) / self._recordings.voice.sample_rate / self._narration.rate

    def say(self, text: str, level: float, tempo: float = 1) -> np.ndarray:
        """Mono samples at RATE, and at `level` LUFS."""
        samples, rate = self._recordings.samples(text, keep=False), self._recordings.voice.sample_rate
        if not len(samples):
            return samples
        own = silero.loudness(silero.power_of(retimed(samples, rate, silero.SAMPLE_RATE)))
        return retimed(samples, rate, RATE, tempo * self._narration.rate) * 10 ** ((min(level, _LOUDEST) - own) / 20)

    def _check(self, rows: Sequence[Caption]) -> None:
        self._recordings.voice.check_script(row.caption for row in rows if row.caption != BLANK)

    def _stage(self, shares: tuple[float, float]) -> Report:
        start, end = shares
        return lambda share: self._report(start + share * (end - start))


def usual_level(activity: silero.Activity | None) -> float:
    """Of the voice, in LUFS: as loud as the dialogue."""
    dialogue = activity.dialogue_loudness() if activity else None
    return max(_SOFTEST, _USUAL if dialogue is None else dialogue)


def _why_shortened(row: Caption, take: Take, cue: Voiced) -> str:
    if take.text == row.caption:
        return ""
    return "a model's words are kept brief" if take == cue.takes[0] else "there is no room for all of it"
