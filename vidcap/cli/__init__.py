"""The `vidcap` command. Each subcommand parses, calls one function and prints.

Stages are imported inside the commands, so that `--help` loads neither torch nor a decoder.
"""

import atexit
import ctypes
import gc
import platform
import sys
from pathlib import Path
from typing import Any

import click

from vidcap import __version__
from vidcap.cli import captioning, clips, experiments, features, finding, inspection, plot
from vidcap.errors import UsageError, VidcapError

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


class _Main(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Turn each kind of failure into one message and its exit status."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (VidcapError, OSError) as error:
            from vidcap.console import printable

            named = isinstance(error, OSError) and error.filename
            click.echo(f"Error: {printable(f'{error.filename}: {error.strerror}.' if named else str(error))}", err=True)  # type: ignore[union-attr]
            sys.exit(2 if isinstance(error, UsageError) else 1)
        except MemoryError:
            click.echo("Error: out of memory. Finished work is kept; give less input at once.", err=True)
            sys.exit(1)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Finished work is kept: run the same command again to go on.", err=True)
            sys.exit(1)


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, only to fault it in again for the next batch."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 256 << 20)


def _collect_seldom() -> None:
    """Importing torch and timm makes a million objects, which Python would search for cycles again and again."""
    gc.set_threshold(50_000)
    # And once more on the way out. Triton needs that last search, or it prints what it takes for leaks.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option(
    "--workdir", type=Path, metavar="DIR", help="Where everything goes.  [default: $VIDCAP_WORKDIR, or ./vidcap-work]"
)
@click.version_option(__version__, prog_name="vidcap")
@click.pass_context
def main(context: click.Context, workdir: Path | None) -> None:
    """Raw video in, a sentence out.

    \b
      vidcap caption clip.mp4

    With a model of your own:

    \b
      vidcap extract videos/
      vidcap train
      vidcap caption clip.mp4
    """
    from vidcap.console import show_messages

    # These settings are for the whole process, so the Python API leaves its host without them.
    keep_freed_memory()
    _collect_seldom()
    show_messages()
    context.obj = workdir


for _command in (
    captioning.caption,
    captioning.transcribe,
    features.extract,
    experiments.train,
    experiments.evaluate,
    captioning.label,
    captioning.render,
    finding.index,
    finding.search,
    finding.serve,
    clips.clips,
    experiments.demo,
    inspection.status,
    inspection.data,
    inspection.presets,
    experiments.sweep,
    experiments.compare,
    experiments.check,
    plot.plot,
    features.decode,
    features.features,
    inspection.clean,
):
    main.add_command(_command)
