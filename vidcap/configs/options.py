"""The options of describing: how a pretrained model is asked, how a video is cut, and how the words are spoken."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from vidcap.configs.pretrained import DEFAULT_VOICE
from vidcap.errors import UsageError, suggest

_ABOUT_THE_SCENE = "Say only what you can see, and do not mention the video or its frames."
_MOST_MEASURED = 96  # frames, which at the usual rate is all of half a minute
Segments = Literal["shots"] | float  # seconds


class Style(NamedTuple):
    instruction: str  # for a model on a server
    sentences: int  # the most in an answer
    tokens: int
    frames: int


STYLES = {
    "short": Style(f"Describe what happens in one short sentence. {_ABOUT_THE_SCENE}", 1, 48, 4),
    "detailed": Style(f"Describe what happens, in order, in up to five sentences. {_ABOUT_THE_SCENE}", 5, 160, 6),
}


@dataclass(frozen=True)
class Prompting:
    style: str = "short"
    prompt: str | None = None  # replaces the style's instruction, but not its length
    frames: int | None = None
    fast: bool = False

    def __post_init__(self) -> None:
        if self.style not in STYLES:
            raise UsageError(f"'{self.style}' is not a style. {suggest(self.style, STYLES)}")
        if self.prompt is not None and not self.prompt.strip():
            raise UsageError("The prompt is empty.")
        if self.frames is not None and not 1 <= self.frames <= 64:
            raise UsageError(f"frames must be between 1 and 64, not {self.frames}.")

    @property
    def instruction(self) -> str:
        return self.prompt or STYLES[self.style].instruction

    @property
    def sentences(self) -> int:
        return STYLES[self.style].sentences

    @property
    def tokens(self) -> int:
        return STYLES[self.style].tokens

    @property
    def shown(self) -> int:
        """The most frames that the model sees."""
        return self.frames or (1 if self.style == "short" and (self.fast or self.prompt) else STYLES[self.style].frames)

    @property
    def candidates(self) -> int:
        """How many frames, spread evenly, those are chosen from."""
        return 2 * self.shown + 3

    @property
    def measures(self) -> bool:
        """Whether the caption tells of the light and the camera."""
        return self.style == "detailed" and not self.prompt

    @property
    def decoded(self) -> int:
        return max(self.candidates, _MOST_MEASURED * self.measures)


def parse_segments(value: str | float | None) -> Segments | None:
    if value is None or value == "shots":
        return value  # type: ignore[return-value]
    try:
        if 1 <= float(value) < math.inf:
            return float(value)
    except ValueError:
        pass
    raise UsageError(f"Segments are 'shots', or a number of seconds from 1 up, not '{value}'.")


@dataclass(frozen=True)
class Narration:
    voice: str = DEFAULT_VOICE  # a Piper voice's name, or its .onnx file
    rate: float = 1.0  # as a multiple of the voice's own
    pause: bool = False  # whether the picture may be held

    def __post_init__(self) -> None:
        if not 0.5 <= self.rate <= 3:
            raise UsageError(f"`--rate` is a multiple of the voice's own speed, from 0.5 to 3, not {self.rate:g}.")
