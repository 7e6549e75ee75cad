"""How descriptions are spoken."""

from dataclasses import dataclass

from vidcap.errors import UsageError

DEFAULT_VOICE = "en_US-ljspeech-medium"


@dataclass(frozen=True)
class Narration:
    voice: str = DEFAULT_VOICE  # a Piper voice's name, or its .onnx file
    rate: float = 1.0  # as a multiple of the voice's own
    pause: bool = False  # whether the picture may be held

    def __post_init__(self) -> None:
        if not 0.5 <= self.rate <= 3:
            raise UsageError(f"`--rate` is a multiple of the voice's own speed, from 0.5 to 3, not {self.rate:g}.")
