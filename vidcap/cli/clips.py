"""The command that cuts a training set for a video generator."""

from pathlib import Path
from typing import Any

import click

import vidcap
from vidcap.cli import options
from vidcap.cli.output import exit_if_failed, say
from vidcap.configs.shapes import KEEPABLE, TRAINERS


@click.command()
@options.paths
@click.option("-o", "--output", type=Path, required=True, metavar="FOLDER", help="A new folder, or an earlier set.")
@click.option(
    "--for",
    "trainer",
    type=click.Choice(list(TRAINERS), case_sensitive=False),
    help="Take this generator's length, rate and size.",
)
@click.option("--length", type=int, metavar="FRAMES", help="Of each clip.  [default: the shot's, up to 10 seconds]")
@click.option("--fps", metavar="N", help="Frames a second.  [default: the video's]")
@click.option("--size", metavar="WxH", help="The picture is cropped to this shape.  [default: the video's]")
@click.option("--keep", multiple=True, type=click.Choice(KEEPABLE), help="Do not leave these out. Repeatable.")
@click.option("--no-captions", "captions", flag_value=False, default=True, help="Only cut. A later run can caption.")
@click.option("--prefix", default="", metavar="TEXT", help="Put this before each caption, as a trigger word.")
@click.option("--again", is_flag=True, help="Ask the model again, for every caption that you have not edited.")
@options.loading
@options.beam
@options.shard
@options.ray
def clips(**arguments: Any) -> None:
    """Cut single shots and caption them, as a training set for a video generator.

    It writes NAME.mp4, NAME.txt and metadata.jsonl, and in review/ a contact sheet and the list of what was left out.
    Here the default model is the pretrained one, and the default style is detailed.
    """
    from vidcap.media.pool import start_a_worker

    start_a_worker()
    say(made := vidcap.clips(**arguments, workdir=options.workdir().root))
    exit_if_failed(made.failed)
