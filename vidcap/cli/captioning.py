"""Commands that describe videos or write down their speech, in text or in a copy of the video."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import vidcap
from vidcap.cli import options
from vidcap.cli.destination import Destination, destination_options
from vidcap.cli.output import check_output, exit_if_failed, say
from vidcap.configs.pretrained import DEFAULT_VLM, DEFAULT_VOICE

if TYPE_CHECKING:
    from vidcap.text.formats import Caption


@click.command()
@options.paths
@options.loading
@options.beam
@click.option("--segments", metavar="shots|SECONDS", help="A caption for each shot, or every so many seconds.")
@destination_options("text")
@click.option("--prefix", default="", metavar="TEXT", help="Put this before each caption.")
@click.option("--again", is_flag=True, help="Ask the model again, and replace the cached captions.")
@options.ray
def caption(
    paths: tuple[Path, ...],
    beam: int | None,
    segments: str | None,
    destination: Destination,
    again: bool,
    ray: str | None,
    **loading: Any,
) -> None:
    """Describe videos and folders."""
    from vidcap.media.pool import start_a_worker

    start_a_worker()
    from vidcap.configs.options import parse_segments

    check_output(destination.output, (loading["weights"], loading["model"] and Path(loading["model"])))
    parse_segments(segments)
    if not (videos := destination.prepare(paths)):
        return
    model, failed = vidcap.load(**loading, workdir=options.workdir().root), dict[Path, str]()
    rows: Iterable[Caption] = model.stream(
        videos, failed, beam=beam, segments=segments, ray=ray, in_order=not destination.sidecar, again=again
    )
    if destination.is_subtitles and segments is None:
        rows = _as_single_cues(rows)
    # Grouping learns that a video is done only from the next one's first row, which a lone caption need not await.
    files = (own for _, own in groupby(rows, lambda row: row.path)) if segments else ([row] for row in rows)
    destination.write(files, paths, failed, model.name)
    exit_if_failed(failed)


def _as_single_cues(rows: Iterable["Caption"]) -> Iterator["Caption"]:
    from vidcap.pipeline.commands.caption import spanning_video

    return (spanning_video(row, options.workdir()) for row in rows)


@click.command()
@options.paths
@destination_options("srt")
@click.option("--language", metavar="CODE", help="What is spoken, such as sv.  [default: found by listening]")
@click.option("--model", metavar="NAME", help="A Whisper model's size, hub id or folder.  [default: small]")
@click.option("--listen", is_flag=True, help="Listen even to a video that has subtitles of its own.")
@options.device
@options.shard
@options.ray
def transcribe(paths: tuple[Path, ...], destination: Destination, **arguments: Any) -> None:
    """Write down what is said in videos and sound files."""
    from vidcap.media.pool import start_a_worker

    start_a_worker()
    from vidcap.pipeline.commands.transcribe import Transcription

    transcription = Transcription(**arguments, workdir=options.workdir())
    if wanted := destination.prepare(paths, sound=True):
        files = (rows if destination.is_subtitles else map(_on_one_line, rows) for rows in transcription.stream(wanted))
        destination.write(files, paths, transcription.failed, transcription.author)
    exit_if_failed(transcription.failed)


def _on_one_line(row: "Caption") -> "Caption":
    from vidcap.text.subtitling import unbroken

    return replace(row, caption=unbroken(row.caption))


@click.command()
@options.paths
@click.option("-o", "--output", type=Path, metavar="FILE", help="[default: model-labelled.csv beside the videos]")
@click.option("--per-clip", default=5, show_default=True, metavar="N", help="Captions to draw for each clip.")
@click.option("--model", default=DEFAULT_VLM, show_default=True, metavar="HUB_ID|FOLDER")
@options.server
@options.prompting
@options.device
def label(**arguments: Any) -> None:
    """Have a pretrained model write captions to train on."""
    check_output(arguments["output"])
    if arguments["server"] and click.get_current_context().get_parameter_source("model") is ParameterSource.DEFAULT:
        arguments["model"] = None  # the default is a hub id, which means nothing to a server
    report = vidcap.label(**arguments, workdir=options.workdir().root)
    say(f"{report}: {report.file}")
    exit_if_failed(report.failed)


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
@click.option("--script", type=Path, metavar="CUES", help="Take the descriptions from a WebVTT, SRT, ASS or SBV file.")
@click.option("--pause", is_flag=True, help="Hold the picture where no pause is long enough.")
@click.option("--voice", metavar="NAME", help=f"A Piper voice, or its .onnx file.  [default: {DEFAULT_VOICE}]")
@click.option("--rate", type=float, metavar="X", help="Speak X times as fast, from 0.5 to 3.  [default: 1]")
@click.option("--transcribe", is_flag=True, help="Also add the dialogue as a subtitle track.")
@click.option("--burn", is_flag=True, help="Draw the descriptions into the picture, in place of a subtitle track.")
@click.option("--segments", default="shots", show_default=True, metavar="shots|SECONDS")
@click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
@options.loading
@options.beam
def render(**arguments: Any) -> None:
    """Write a copy of a video with its descriptions as subtitles or speech."""
    with _interruptible():
        say(rendered := vidcap.render(**arguments, workdir=options.workdir().root))
    exit_if_failed(rendered.failed)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Take `kill` and a closed terminal for Ctrl-C. Outside the working folder, `clean` cannot find what they leave."""
    stops = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    stops = [each for each in stops if signal.getsignal(each) == signal.SIG_DFL]  # `nohup` ignores one
    for each in stops:
        signal.signal(each, signal.default_int_handler)
    try:
        yield
    finally:
        for each in stops:
            signal.signal(each, signal.SIG_DFL)
