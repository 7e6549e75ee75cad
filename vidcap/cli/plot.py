"""Commands that draw pictures."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import click

from vidcap.cli import options
from vidcap.cli.output import say

_output = click.option(
    "-o", "--output", type=Path, metavar="FILE", help="A .png, .svg or .pdf.  [default: plots/ in the working folder]"
)


@contextmanager
def _drawing(path: Path | None, name: str) -> Iterator[Path]:
    """Yield where to draw, and print that afterwards."""
    from vidcap.workspace.outputs import output

    place = path or options.workdir().plots / f"{name}.png"
    with output(path, options.workdir()) if path else nullcontext():
        yield place
    say(place)


def _checkpoint(model: str | None) -> Path:
    from vidcap.workspace.runs import find_checkpoint

    return find_checkpoint(model, options.workdir())


@click.group()
def plot() -> None:
    """Draw embeddings, curves or attention."""


@plot.command()
@options.model
@options.split
@_output
def videos(model: str | None, split: str | None, output: Path | None) -> None:
    """t-SNE of video embeddings, by category (SibNet's Fig. 8)."""
    from vidcap.pipeline.commands.plot import plot_videos

    with _drawing(output, "videos") as path:
        plot_videos(_checkpoint(model), split, path, options.workdir())


@plot.command()
@options.model
@options.split
@click.option("--clips", type=click.IntRange(1, 20), default=12, show_default=True, help="How many clips' captions.")
@_output
def captions(model: str | None, split: str | None, clips: int, output: Path | None) -> None:
    """t-SNE of a run's reference captions, by clip (MTLE's Fig. 3)."""
    from vidcap.pipeline.commands.plot import plot_captions

    with _drawing(output, "captions") as path:
        plot_captions(_checkpoint(model), split, clips, path)


@plot.command()
@options.runs
@options.plugin
@_output
def sweep(runs: tuple[str, ...], output: Path | None) -> None:
    """Validation curves of runs, and the best score against a swept setting (SibNet's Fig. 7)."""
    from vidcap.pipeline.commands.plot import plot_sweep
    from vidcap.workspace.runs import find_runs

    with _drawing(output, "sweep") as path:
        plot_sweep(find_runs(runs, options.workdir()), path)


@plot.command()
@click.argument("video", type=Path)
@options.model
@_output
def attention(video: Path, model: str | None, output: Path | None) -> None:
    """A clip's frames, with the attention that each word gave them."""
    from vidcap.pipeline.commands.plot import plot_attention

    with _drawing(output, "attention") as path:
        plot_attention(_checkpoint(model), video, path, options.workdir())
