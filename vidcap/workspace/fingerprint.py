"""Tell whether a run was trained on today's data."""

from pathlib import Path

from vidcap.configs.recipe import Recipe, recipe_differences
from vidcap.data.examples import Example
from vidcap.files import key_of
from vidcap.workspace.runs import Run
from vidcap.workspace.workdir import Workdir


def fingerprint(examples: list[Example]) -> str:
    """Of all that training depends on. Moving the videos does not change it."""
    return key_of([(e.id, e.digest, e.captions, e.split, e.start, e.end) for e in examples])


def outdated(run: Run, recipes: list[Recipe], digests: set[str]) -> str | None:
    """A quick sign that `train` would not call the run up to date. It reads no captions file."""
    record = run.record()
    if recipes and recipe_differences(record.recipes, recipes):
        return f"trained on other features ({record.recipe})"
    if not {example.digest for example in run.examples()} <= digests:
        return "some of its videos have changed"
    checked = (run.folder / "run.json").stat().st_mtime
    files = *map(Path, record.caption_files), Workdir(run.folder.parent.parent).corrections
    if any(path.exists() and path.stat().st_mtime > checked for path in files):
        return "its captions were edited"
    return None
