"""Commands that score a model."""

from pathlib import Path
from typing import Any

import click

import vidcap
from vidcap.cli import options
from vidcap.cli.output import check_output, emit, say, score_lines, write_per_clip


@click.command()
@click.argument("videos", nargs=-1, type=Path, metavar="[PATH...]")
@options.model
@options.server
@options.prompting
@options.split
@click.option("--predictions", type=Path, metavar="FILE", help="Score this file in place of a model.")
@click.option("--references", type=Path, multiple=True, metavar="FILE", help="The true captions. Repeatable.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.per_clip
@options.beam
@options.weights
@options.fast
@options.device
@options.reading
def evaluate(as_json: bool, per_clip: Path | None, **arguments: Any) -> None:
    """Score a model, or a file of predictions."""
    from vidcap.text.formats import json_line

    check_output(per_clip, (arguments["predictions"], *arguments["references"]))
    result = vidcap.evaluate(**arguments, workdir=options.workdir().root)
    if as_json:
        emit(json_line({key: value for key, value in vars(result).items() if not isinstance(value, dict)}))
    else:
        say(score_lines(result))
    if per_clip:
        write_per_clip({str(arguments["predictions"] or arguments["model"] or "latest"): result}, per_clip)


@click.command()
def demo() -> None:
    """Run the whole pipeline on generated clips."""
    import shlex

    from vidcap.pipeline.commands.demo import demo

    shown = demo(options.workdir())
    truth, said = shown.truth, shown.result.captions
    say("These clips are generated, not real footage. The model saw neither them nor their captions.\n")
    for clip in list(truth)[:8]:
        say(f"{clip}  truth: {truth[clip]}\n{'':{len(clip)}}  model: {said[clip]}")
    say(f"\n{sum(said[clip] == truth[clip] for clip in truth)} of {len(truth)} captions are right word for word.")
    say(score_lines(shown.result))
    root = shown.workdir.root
    say(f"\nTry: {shlex.join(['vidcap', '--workdir', str(root), 'caption', f'{root}/videos/{next(iter(truth))}.mp4'])}")
