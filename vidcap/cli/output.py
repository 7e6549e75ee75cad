"""Print results, or write them to a file."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vidcap.cli import options
from vidcap.errors import UsageError, count
from vidcap.files import writing

if TYPE_CHECKING:
    from vidcap.pipeline.commands.evaluate import Evaluation
    from vidcap.text.formats import Caption


def check_output(path: Path | None, inputs: tuple[Path | None, ...] = ()) -> None:
    """Refuse, before any work is done, to write over a video or an input."""
    from vidcap.data.names import has_sound_extension, has_video_extension

    if path is None:
        return
    is_recording = has_video_extension(path.name) or has_sound_extension(path.name)
    if path.is_dir() or is_recording or path.resolve() in {each.resolve() for each in inputs if each}:
        raise UsageError(f"{path}: this names a folder, a video or an input. Choose another output file.")


def emit(text: str, path: Path | None = None, model: str = "", rows: Sequence["Caption"] = ()) -> None:
    """Data, in UTF-8 whatever the locale. `model` wrote the `rows` that it holds, which could pass for a person's."""
    content = encoded(text)
    if path is None or str(path) == "-":
        click.echo(content, nl=False)
    elif path.exists() and not path.is_file():  # /dev/null or a pipe, which renaming would replace
        with writing(path):
            path.write_bytes(content)
    else:
        from vidcap.workspace.outputs import write_output

        write_output(path.resolve(), content, options.workdir(), model, rows)


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def say(text: object) -> None:
    """A result for people to read."""
    from vidcap.console import printable

    emit(printable(str(text)) + "\n")


def exit_if_failed(failed: Mapping[Path, str]) -> None:
    """Each failure was named when it happened."""
    if failed:
        sys.exit(1)


def score_lines(result: "Evaluation") -> str:
    from vidcap.scoring import METRICS

    lines = [f"{count(result.clips, 'clip')}, split {result.split or 'not given'}"]
    for key, title in METRICS.items():
        value = getattr(result, key)
        lines.append(f"{title:<9}{'-' if value is None else f'{value:.1f}':>7}")
    copied = "" if result.copied is None else f"; {result.copied:.0f}% of all are copies of training captions"
    return "\n".join([*lines, count(result.distinct, "distinct caption") + copied])


def write_per_clip(results: Mapping[str, "Evaluation"], path: Path) -> None:
    from vidcap.scoring import METRICS
    from vidcap.text.formats import csv_text

    rows = [
        (
            *(run, clip, result.captions[clip], *(round(scores[key], 3) if key in scores else None for key in METRICS)),
            *(" | ".join(result.references[clip]), result.categories[clip], result.paths[clip]),
        )
        for run, result in results.items()
        for clip, scores in result.per_clip.items()
    ]
    emit(csv_text([("run", "id", "caption", *METRICS, "references", "category", "path"), *rows]), path)
