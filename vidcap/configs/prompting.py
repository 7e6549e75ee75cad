"""How a pretrained model is asked for a caption."""

from dataclasses import dataclass

from vidcap.errors import UsageError, suggest

DEFAULT_VLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
STYLES = {  # the instruction, and the most sentences and tokens in an answer
    "short": ("Describe this video in one short sentence.", 1, 48),
    "detailed": ("Describe this video in detail.", 5, 160),
}


@dataclass(frozen=True)
class Prompting:
    style: str = "short"
    prompt: str | None = None  # replaces the style's instruction, but not its length
    frames: int = 1  # spread evenly over the clip

    def __post_init__(self) -> None:
        if self.style not in STYLES:
            raise UsageError(f"'{self.style}' is not a style. {suggest(self.style, STYLES)}")
        if self.prompt is not None and not self.prompt.strip():
            raise UsageError("The prompt is empty.")
        if not 1 <= self.frames <= 64:
            raise UsageError(f"frames must be between 1 and 64, not {self.frames}.")

    @property
    def instruction(self) -> str:
        return self.prompt or STYLES[self.style][0]

    @property
    def sentences(self) -> int:
        return STYLES[self.style][1]

    @property
    def tokens(self) -> int:
        return STYLES[self.style][2]
