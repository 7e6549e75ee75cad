"""What the API takes and gives."""

from typing import Literal

from pydantic import BaseModel, Field

from vidcap.configs.options import Segments
from vidcap.errors import UsageError
from vidcap.text.cues import Span
from vidcap.workspace.backlog import Need

Seconds = float | None


class Line(BaseModel):
    """A caption. It has times, in seconds, if it describes a segment."""

    caption: str
    start: Seconds = None
    end: Seconds = None
    corrected: bool = False


class Description(BaseModel):
    id: str
    video: str = Field(description="Names the video in other requests. It is a digest of the file.")
    model: str
    seconds: float
    captions: list[Line]


class Times(BaseModel):
    """A cue's, in seconds. The whole video has neither."""

    start: Seconds = Field(None, ge=0, allow_inf_nan=False)
    end: Seconds = Field(None, ge=0, allow_inf_nan=False)

    def span(self, seconds: float) -> Span | None:
        """Cut short at the end of a video of that length."""
        if self.start is None and self.end is None:
            return None
        end = min(self.end or 0, round(seconds, 3))
        if self.start is None or end - self.start < 0.0005:  # subtitles count milliseconds
            raise UsageError("A segment needs a start within the video, and an end after it.")
        return self.start, end


class Undoable(BaseModel):
    """A change to a script."""

    change: str
    action: str


class ShownLine(Line):
    id: str = Field(description="It stays the same when the cue is edited or moved.")
    undo: str | None = Field(description="Names the change that made it what it is, if any.")


class Details(BaseModel):
    id: str
    video: str
    sound: bool = Field(default=False, description="Whether it is a sound file. Its `seconds` are then 0.")
    seconds: float
    long: bool = Field(description="Whether it is too long for one sentence.")
    uploaded: bool
    cut: bool = Field(description="Whether it is described segment by segment.")
    described: bool = Field(description="Whether its descriptions are all there.")
    timed: bool = Field(description="Whether it has a list of cues, even an empty one, and not just one sentence.")
    owned: bool = Field(description="Whether the list was edited, so that a model changes it only on `redraft`.")
    version: int = Field(description="Of its script.")
    undo: Undoable | None = Field(description="The latest change to its script that stands.")
    whole: ShownLine | None
    cues: list[ShownLine] = Field(description="While it is being described, those so far.")


class Card(BaseModel):
    id: str
    video: str
    caption: str | None = Field(description="Null if the video has not been described yet.")
    sound: bool = Field(default=False, description="Whether it is a sound file, which has no picture or description.")
    coming: bool = Field(default=False, description="Whether a job is to describe it.")
    start: Seconds = None
    end: Seconds = None


class Found(Card):
    path: str
    score: float
    good: bool = Field(description="False if the match is too weak to trust.")
    time: Seconds = Field(
        description="Of the frame that matched best, if the video is indexed by sight, or of the words."
    )
    matched: str = Field(description="What counted most: sight, speech, text, description or name.")
    quote: str = Field(description="The words that matched, if any did.")


class Page(BaseModel):
    model: str
    total: int
    videos: list[Card]


class RunCaption(BaseModel):
    run: str
    caption: str
    split: str | None = Field(description="Which of the run's splits has this video, if any.")


class SideBySide(BaseModel):
    runs: list[RunCaption]
    references: list[str]
    model_labelled: bool = Field(description="Whether a model wrote the references.")


class NewCorrection(Times):
    video: str
    caption: str = Field(min_length=1, max_length=2000)
    replaces: Times | None = Field(None, description="The times of the one cue that this is an edit of.")


class Job(BaseModel):
    """Work on a video, in the background."""

    job: str
    id: str
    video: str | None = Field(description="Null for work on the whole library.")
    title: str
    makes: Need | None = Field(default=None, description="What the library gains by it, if anything.")
    segments: Segments | None = Field(default=None, description="How it cuts the video to describe it.")
    state: Literal["waiting", "running", "done", "failed", "stopped"] = "waiting"
    progress: float | None = Field(default=None, description="From 0 to 1, if it is known.")
    detail: str | None = Field(default=None, description="Why it failed.")
    stopping: bool = Field(default=False, description="Whether it was stopped, and has yet to finish the clip in hand.")


class Addition(Job):
    """The first job for an upload. Its `id` is the library's name for the file."""

    known: bool = Field(description="Whether the library had these bytes already.")


class Ballot(BaseModel):
    """A caption to rate. Nothing in it tells which model wrote it. Once all are rated, it has only the counts."""

    rated: int = Field(description="How many of the captions are rated.")
    total: int = Field(description="There is one for each model on each video.")
    ticket: str | None = None
    id: str | None = None
    video: str | None = None
    seconds: Seconds = None
    caption: str | None = None


class Vote(BaseModel):
    ticket: str
    score: int = Field(ge=1, le=5, description="How much the caption would help a blind viewer.")
