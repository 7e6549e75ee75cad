"""Options that several commands share, declared once."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vidcap.configs.options import STYLES
from vidcap.configs.recipe import DECODERS, DEFAULT_FPS

if TYPE_CHECKING:
    from vidcap.workspace import Workdir

Decorator = Callable[[Any], Any]


def _together(*options: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def workdir() -> "Workdir":
    from vidcap.workspace import Workdir

    return Workdir.at(click.get_current_context().obj)


def found_workdir() -> "Workdir":
    """For a command that only looks through a library, which may be elsewhere."""
    from vidcap.workspace.locating import find_workdir

    return find_workdir(click.get_current_context().obj)


def plugin(command: Any) -> Any:
    """`--plugin`, whose models are on offer while the command runs."""

    @functools.wraps(command)
    def run(plugin: tuple[str, ...], **arguments: Any) -> Any:
        from vidcap.pipeline.plugins import using

        with using(plugin):
            return command(**arguments)

    text = "Add the models that this Python file or module defines. Repeatable."
    return click.option("--plugin", multiple=True, metavar="FILE|MODULE", help=text)(run)


paths = click.argument("paths", nargs=-1, required=True, type=Path, metavar="PATH...")
runs = click.argument("runs", nargs=-1, required=True, metavar="RUN...")
device = click.option("--device", default="auto", show_default=True, help="auto, cpu, mps, cuda or cuda:N.")
weights = click.option(
    "--weights", type=Path, metavar="FILE", help="The backbone's weights, as a local safetensors file."
)
fast = click.option(
    "--fast",
    is_flag=True,
    help="Reuse a frame's features until the picture changes. A smaller pretrained model sees one frame.",
)
shard = click.option("--shard", metavar="I/N", help="Do only one of N parts, counted from 0.")
ray = click.option("--ray", metavar="ADDRESS", help="Spread the work over a Ray cluster that shares these folders.")
model = _together(
    click.option(
        "--model",
        metavar="RUN|FILE|HUB_ID",
        help="A run, a checkpoint, or a pretrained model's hub id or folder.  [default: the latest run's best]",
    ),
    plugin,
)
settings = click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change a setting. Repeatable.")
server = click.option("--server", metavar="URL", help="An OpenAI-compatible API that has the model named by --model.")
beam = click.option(
    "--beam",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Plain beam search of this width.  [default: the model's own search]",
)
split = click.option("--split", metavar="NAME", help="train, val or test.  [default: test, if there is one]")
per_clip = click.option(
    "--per-clip", type=Path, metavar="FILE", help="Also write each clip's caption, scores and references, as CSV."
)
prompting = _together(
    click.option("--style", type=click.Choice(list(STYLES)), help="A pretrained model's manner.  [default: short]"),
    click.option("--prompt", metavar="TEXT", help="What to ask a pretrained model."),
    click.option("--frames", type=int, metavar="N", help="The most frames that a pretrained model sees.  [default: 4]"),
)
loading = _together(model, server, prompting, weights, fast, device)
decoding = _together(
    click.option("--fps", type=float, default=DEFAULT_FPS, show_default=True, help="Frames sampled each second."),
    click.option("--max-frames", type=int, metavar="N", help="Thin a longer clip evenly to N frames."),
    click.option("--decoder", type=click.Choice(DECODERS), default="auto", show_default=True),
    click.option("--workers", type=int, metavar="N", help="Decoding processes.  [default: by the number of cores]"),
)
reading = _together(
    click.option("--video-column", metavar="NAME", help="The captions file's column that names the video."),
    click.option("--caption-column", metavar="NAME", help="Its column of captions."),
    click.option("--language", metavar="NAME", help="Which language to keep, if it has several.  [default: English]"),
    click.option("--encoding", metavar="NAME", help="Its encoding, if not UTF-8, UTF-16 or Windows-1252."),
)
training = _together(
    click.option(
        "--captions", multiple=True, type=Path, metavar="FILE", help="Repeatable.  [default: found beside the videos]"
    ),
    settings,
    plugin,
    click.option("--epochs", type=int, metavar="N", help="Short for --set train.epochs=N."),
    device,
    reading,
)
