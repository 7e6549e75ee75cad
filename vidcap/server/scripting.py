"""Edit a video's script. An edit names its cues and the version that the user saw, and its answer has what changed."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query
from pydantic import BaseModel, Field

from vidcap.errors import UsageError
from vidcap.server.schemas import Line, NewCorrection, ShownLine, Times, Undoable
from vidcap.server.service import Service, shown_line, undoable
from vidcap.text.cues import Span
from vidcap.workspace.scripts import WHOLE_ID
from vidcap.workspace.scripts.editor import LONGEST, Editor

Words = Annotated[str, Field(min_length=1, max_length=LONGEST)]
_SLACK = 0.05  # seconds by which a time that was rounded may pass the end


class _Edit(BaseModel):
    version: int = Field(ge=0, description="Of the script as the user saw it. A cue that is newer is not changed.")


class Add(_Edit, Times):
    action: Literal["add"]
    caption: Words


class Rewrite(_Edit, Times):
    """What is left out stays as it is."""

    action: Literal["edit"]
    cue: str = Field(description=f"Its id, or '{WHOLE_ID}' for the description of the whole video.")
    caption: Words | None = None


class Delete(_Edit):
    action: Literal["delete"]
    cue: str


class Split(_Edit):
    action: Literal["split"]
    cue: str
    at: float = Field(allow_inf_nan=False)


class Merge(_Edit):
    action: Literal["merge"]
    cue: str
    other: str


class Redraft(_Edit):
    """Keep what a person wrote, and put the model's cues around it."""

    action: Literal["redraft"]


class Undo(_Edit):
    action: Literal["undo"]
    change: str = Field(description="As an earlier answer named it. To undo an undoing is to redo.")


Edit = Annotated[Add | Rewrite | Delete | Split | Merge | Redraft | Undo, Body(discriminator="action")]


class Edited(BaseModel):
    version: int
    change: Undoable = Field(description="The one that was just made.")
    named: list[str] = Field(description="The ids of the cues that it made or changed.")
    undo: Undoable | None = Field(description="The latest change that stands.")
    whole: ShownLine | None
    cues: list[ShownLine] | None = Field(description="Those changed since the edit's version. If null, read them all.")
    removed: list[str]


def scripting(service: Service) -> APIRouter:
    api = APIRouter()

    @api.post("/api/videos/{video}/script")
    def edit_script(video: str, edit: Edit) -> Edited:
        """Add, edit, delete, split or merge cues, or undo that. `details` gives their ids. A stale edit gets 409."""
        return apply_edit(service, video, edit)

    @api.post("/api/corrections", status_code=201)
    def correct(correction: NewCorrection) -> Line:
        """Store a better caption, for the whole video or for a time in it. `vidcap train` will use it."""
        return service.correct(correction)

    @api.delete("/api/videos/{video}/corrections", status_code=204)
    def undo(video: str, times: Annotated[Times, Query()]) -> None:
        """Take back the latest correction of the cue with these times or, with none, of the whole video."""
        service.undo(video, times)

    return api


def apply_edit(service: Service, key: str, edit: Edit) -> Edited:
    video = service.library.film(key)
    span = _span_within(edit, service.library.length(video.clip)) if isinstance(edit, Times) else None
    with service.editing(video, edit.version) as editor:
        first = editor.script.version
        _make(edit, span, editor)
    script = editor.script
    made = next(step for step in script.steps[first:] if step.change.action != "adopt")
    since = script.steps[min(edit.version, first) :]
    changed = dict.fromkeys(name for step in since for name in step.change.cues if name != WHOLE_ID)
    enough = script.complete and edit.version <= first and not any(step.moves_draft for step in since)
    return Edited(
        version=script.version,
        change=Undoable(change=made.change.key, action=made.change.action),
        named=[name for name, cue in made.change.cues.items() if cue],
        undo=undoable(script.last_step()),
        whole=service.whole(video.clip, script),
        cues=[shown_line(script.cues[name], script) for name in changed if name in script.cues] if enough else None,
        removed=[name for name in changed if name not in script.cues] if enough else [],
    )


def _make(edit: Edit, span: Span | None, editor: Editor) -> None:
    match edit:
        case Add():
            if not span:
                raise UsageError("A new cue needs a start and an end.")
            editor.add(span, edit.caption)
        case Rewrite() if edit.cue == WHOLE_ID and not span:
            editor.edit_whole(edit.caption or "")
        case Rewrite():
            editor.edit(edit.cue, span, edit.caption)
        case Delete():
            editor.delete(edit.cue)
        case Split():
            editor.split(edit.cue, round(edit.at, 3))
        case Merge():
            editor.merge(edit.cue, edit.other)
        case Redraft():
            editor.redraft()
        case Undo():
            editor.undo(edit.change)


def _span_within(times: Times, seconds: float) -> Span | None:
    if times.end is not None and times.end > seconds + _SLACK:
        raise UsageError(f"The video ends at {seconds:.2f} seconds, so a cue cannot end at {times.end:g}.")
    return times.span(seconds)
