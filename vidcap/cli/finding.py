"""Commands for looking through the videos."""

from pathlib import Path
from typing import Any

import click

import vidcap
from vidcap.cli import options
from vidcap.cli.output import emit, exit_if_failed, say
from vidcap.errors import VidcapError

_COLUMNS = ("id", "path", "start", "end", "caption", "score", "good", "matched", "quote")


@click.command()
@options.paths
@click.option("--only", metavar="sight,speech,text", help="Which to index.  [default: all three]")
@options.device
@click.option("--workers", type=int, metavar="N", help="Decoding processes.  [default: by the number of cores]")
@options.shard
@options.ray
def index(**arguments: Any) -> None:
    """Make videos searchable by sight, speech and text."""
    report = vidcap.index(**arguments, workdir=options.workdir().root)
    say(report)
    exit_if_failed(report.failed)


@click.command()
@click.argument("query", default="")
@click.option("--image", type=Path, metavar="FILE", help="Search by a picture, in place of words.")
@click.option("--top", type=click.IntRange(1), default=10, show_default=True, metavar="N", help="How many results.")
@click.option("--format", "kind", type=click.Choice(["text", "jsonl", "csv"]), default="text", show_default=True)
@click.option("--clips", type=Path, metavar="FOLDER", help="Also save each result as an .mp4 file.")
@click.option("-o", "--output", type=Path, metavar="FILE", help="Also write a timeline: .otio, .edl or .xml.")
@options.model
@options.server
@options.device
def search(kind: str, clips: Path | None, output: Path | None, **arguments: Any) -> None:
    """Find moments by what they show and say.

    It looks among the videos given to index, extract or caption. Text has the columns score, path, start, caption,
    end, and "weak" if the match is too weak to trust. Speech or text that matched follows.
    """
    from vidcap.pipeline.clipping.hits import Export
    from vidcap.text.formats import clock, csv_text, json_line
    from vidcap.text.tokens import one_line

    export, workdir = Export(clips, output), options.found_workdir()
    hits = vidcap.search(**arguments, workdir=workdir.root)
    if not any(hit.good for hit in hits):
        click.echo("There is no good match." + (" These are the nearest." if hits else ""), err=True)
    if kind == "csv" and hits:
        emit(csv_text([_COLUMNS, *([getattr(hit, column) for column in _COLUMNS] for hit in hits)]))
    for hit in hits:
        if kind == "jsonl":
            emit(json_line({column: getattr(hit, column) for column in _COLUMNS}))
        elif kind == "text":
            cells = f"{hit.score:.3f}", one_line(hit.path), clock(hit.start or 0), one_line(hit.caption)
            words = (hit.matched, one_line(hit.quote)) if hit.matched in ("speech", "text") else ()
            say("\t".join([*cells, clock(hit.end) if hit.end else "", "" if hit.good else "weak", *words]).rstrip("\t"))
    exit_if_failed(export.write(hits, workdir))


@click.command()
@click.argument("folders", nargs=-1, type=Path, metavar="[FOLDER]...")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any address but loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option("--token", envvar="VIDCAP_TOKEN", show_envvar=True, help="A secret that every request must carry.")
@click.option("--allow-host", "names", multiple=True, metavar="NAME", help="Another name of this machine. Repeatable.")
@click.option("--max-upload", type=click.FloatRange(0.001), default=1024, show_default=True, metavar="MB")
@click.option(
    "--max-queue",
    type=click.IntRange(1),
    default=16,
    show_default=True,
    metavar="N",
    help="Requests that may wait for the model.",
)
@options.loading
def serve(
    folders: tuple[Path, ...],
    host: str,
    port: int,
    token: str | None,
    names: tuple[str, ...],
    max_upload: float,
    max_queue: int,
    **loading: Any,
) -> None:
    """Serve a web page and an HTTP API for watching, searching, correcting and rating.

    Each FOLDER is watched: its videos are indexed, and so are those that are added later.
    """
    from importlib.util import find_spec

    if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart", "watchfiles"))):
        raise VidcapError("`serve` needs FastAPI and watchfiles. Install vidcap with its `serve` extra.")
    for folder in (folder for folder in folders if not folder.is_dir()):
        remedy = "Name its folder, or run `vidcap index` on it" if folder.exists() else "Check the name"
        raise VidcapError(f"{folder}: there is no such folder to watch. {remedy}.")
    from vidcap.pipeline.captioning.loading import choose
    from vidcap.server import Policy, serve

    policy = Policy(host, token or None, names, int(max_upload * 1e6), max_queue)
    choice = choose(**loading, workdir=options.found_workdir())
    serve(choice, policy, port, lambda address: say(f"Serving on {address}"), folders)
