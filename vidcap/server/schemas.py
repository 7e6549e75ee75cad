"""What the API takes and gives."""

from pydantic import BaseModel, Field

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


class Card(BaseModel):
    id: str
    video: str
    caption: str | None = Field(description="Null if the video has not been described yet.")
    start: Seconds = None
    end: Seconds = None


class Found(Card):
    path: str
    score: float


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


class NewCorrection(BaseModel):
    video: str
    caption: str = Field(min_length=1, max_length=2000)
    start: Seconds = Field(None, ge=0, allow_inf_nan=False)
    end: Seconds = Field(None, ge=0, allow_inf_nan=False)


class Ballot(BaseModel):
    """A caption to rate. Nothing in it tells which model wrote it."""

    ticket: str
    id: str
    video: str
    seconds: float
    caption: str
    rated: int = Field(description="How many ratings there are so far.")


class Vote(BaseModel):
    ticket: str
    score: int = Field(ge=1, le=5, description="How much the caption would help a blind viewer.")
