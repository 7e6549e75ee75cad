"""Commands that make frames and features."""

from pathlib import Path
from typing import Any

import click

import vidcap
from vidcap.cli import options
from vidcap.cli.output import check_output, exit_if_failed, say
from vidcap.configs.pretrained import DEFAULT_BACKBONE
from vidcap.errors import count


@click.command()
@options.paths
@click.option(
    "--backbone",
    multiple=True,
    default=[DEFAULT_BACKBONE],
    show_default=True,
    metavar="NAME",
    help="A timm model, or a transformers model's hub id or folder. Repeat it to fuse several.",
)
@click.option("--add", is_flag=True, help="Fuse these features with those of the latest extract.")
@options.weights
@options.decoding
@options.fast
@click.option("--int8", is_flag=True, help="Run a transformer backbone in 8 bits, on the CPU.")
@click.option("--unmerged", is_flag=True, help="With --int8, keep all of a VLM's patches. It takes twice as long.")
@options.device
@options.shard
@options.ray
def extract(**arguments: Any) -> None:
    """Store frame features for videos and folders."""
    report = vidcap.extract(**arguments, workdir=options.workdir().root)
    say(report)
    exit_if_failed(report.failed)


@click.command()
@options.paths
@click.option("--png", type=Path, metavar="DIR", help="Also write the frames as DIR/<id>/000000.png, ...")
@options.decoding
def decode(**arguments: Any) -> None:
    """Cache sampled frames, for extract to reuse."""
    report = vidcap.decode(**arguments, workdir=options.workdir().root)
    say(report)
    exit_if_failed(report.failed)


@click.group()
def features() -> None:
    """Exchange features with other tools."""


@features.command("import")
@options.paths
@click.option("--name", help="What to call this kind of features. Imports under one name add up.  [default: features]")
@click.option("--key", help="Which array to take, if each clip has several.")
@click.option("--fps", type=float, help="Rows a second. Timed segments need it.")
def import_(paths: tuple[Path, ...], **arguments: Any) -> None:
    """Take in HDF5, .npy or .npz features, for train to use."""
    from vidcap.pipeline.commands.exchange import import_features

    report = import_features(list(paths), **arguments, workdir=options.workdir())
    say(report)
    exit_if_failed(report.failed)


@features.command()
@click.argument("file", type=Path)
def export(file: Path) -> None:
    """Write the latest features as one HDF5 file, with /<id> = (frames, width)."""
    from vidcap.pipeline.commands.exchange import export_features

    check_output(file)
    say(f"Wrote {count(export_features(file, options.workdir()), 'clip')} to {file}")
