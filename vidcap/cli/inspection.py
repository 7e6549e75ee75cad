"""Commands that show what is there."""

import logging
import sys
from pathlib import Path
from typing import Any

import click

from vidcap.cli import options
from vidcap.cli.output import emit, say
from vidcap.errors import count, some

log = logging.getLogger(__name__)


@click.command()
def status() -> None:
    """Show what each stage holds, and what to run next."""
    from vidcap.pipeline.commands.status import status

    say(status(options.found_workdir()))


@click.command()
@click.argument("name", required=False)
def presets(name: str | None) -> None:
    """List the presets, or print one whole."""
    from vidcap.configs.loading import preset_names, preset_text

    emit(preset_text(name) if name else "".join(f"{each}\n" for each in preset_names()))


@click.group()
def data() -> None:
    """Look at captions files."""


@data.command()
@click.argument("files", nargs=-1, required=True, type=Path, metavar="FILE...")
@click.option("--jsonl", is_flag=True, help="Print a row for each clip.")
@options.reading
def show(files: tuple[Path, ...], jsonl: bool, **reading: Any) -> None:
    """Say how captions files were read."""
    from vidcap.data.annotations.manifest import leaks, merge
    from vidcap.data.annotations.rows import ReadOptions
    from vidcap.pipeline.commands.survey import survey
    from vidcap.pipeline.corpus.caption_files import read_sheets, report_notes
    from vidcap.text.formats import json_line

    sheets = read_sheets(files, ReadOptions(**reading), options.workdir())
    report_notes(sheets)
    clips = merge(sheets)
    if jsonl:
        if clashes := leaks(clips)[0]:
            log.warning("In more than one split, of which the first is shown: %s.", some(clashes))
        keys = "id", "captions", "split", "start", "end"
        for at in range(0, len(clips), 1000):  # in slices, so that a large file is not in memory twice
            emit("".join(json_line({key: getattr(clip, key) for key in keys}) for clip in clips[at : at + 1000]))
    else:
        say(survey(sheets, clips, options.workdir()))


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Remove without asking.")
@click.option(
    "--forget",
    type=Path,
    multiple=True,
    metavar="FOLDER",
    help="Take the videos that are out of reach there to be gone. Repeatable.",
)
@click.option("--unknown", is_flag=True, help="Also free what is stored for videos that the catalogue has not met.")
def clean(yes: bool, forget: tuple[Path, ...], unknown: bool) -> None:
    """Free stale cache entries, after showing them."""
    from vidcap.pipeline.commands.clean import find_stale, size_of
    from vidcap.workspace import size_text

    stale = find_stale(options.workdir(), forget, unknown)
    for reason, paths in stale.paths.items():
        say(f"{count(len(paths), 'file')}, {size_text(sum(map(size_of, paths)))}: {reason}")
        say("\n".join(f"  {path}" for path in paths))
    files = [path for paths in stale.paths.values() for path in paths]
    if not files:
        stale.remove()
        say("Nothing is stale.")
    elif yes or (sys.stdin.isatty() and click.confirm("Remove them?", err=True)):
        stale.remove()
        say(f"Removed {count(len(files), 'file')}.")
    else:
        say("Nothing was removed. `vidcap clean --yes` removes them.")
