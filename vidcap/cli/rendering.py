"""The command that writes a described copy of a video."""

from pathlib import Path
from typing import Any

import click

import vidcap
from vidcap.cli import options
from vidcap.cli.output import say
from vidcap.configs.narration import DEFAULT_VOICE


@click.command()
@click.argument("video", type=Path)
@click.option(
    "-o",
    "--output",
    type=Path,
    required=True,
    metavar="FILE",
    help="An .mp4, .mov, .mkv or .webm file; with --speak, also .m4a or .mp3.",
)
@click.option("--speak", is_flag=True, help="Also speak the descriptions, in the pauses of the dialogue.")
@click.option("--script", type=Path, metavar="CUES", help="Take the descriptions from a WebVTT or SRT file.")
@click.option("--pause", is_flag=True, help="Hold the picture where no pause is long enough.")
@click.option("--voice", metavar="NAME", help=f"A Piper voice, or its .onnx file.  [default: {DEFAULT_VOICE}]")
@click.option("--rate", type=float, metavar="X", help="Speak X times as fast, from 0.5 to 3.  [default: 1]")
@click.option("--burn", is_flag=True, help="Draw the descriptions into the picture, in place of a subtitle track.")
@click.option("--segments", default="shots", show_default=True, metavar="shots|SECONDS")
@click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
@options.loading
@options.beam
def render(**arguments: Any) -> None:
    """Write a copy of a video with its descriptions as subtitles or speech."""
    say(vidcap.render(**arguments, workdir=options.workdir().root))
