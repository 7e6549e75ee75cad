"""Where captions and transcripts go, and in which format: to stdout, to one file, or to a file beside each video."""

import functools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vidcap.cli import options
from vidcap.cli.output import check_output, emit, encoded, say
from vidcap.errors import UsageError, VidcapError, count, some

if TYPE_CHECKING:
    from vidcap.text.formats import Caption

log = logging.getLogger(__name__)
_SUFFIXES = {"text": ".txt", "jsonl": ".jsonl", "csv": ".csv", "coco": ".json", "srt": ".srt", "vtt": ".vtt"}


@dataclass(frozen=True)
class Destination:
    kind: str
    output: Path | None
    sidecar: bool
    overwrite: bool
    _sidecars: dict[Path, Path] = field(default_factory=dict)  # by video

    @property
    def is_subtitles(self) -> bool:
        return self.kind in ("srt", "vtt")

    def prepare(self, paths: tuple[Path, ...], sound: bool = False) -> list[Path]:
        """Refuse what cannot be written. Returns the paths that are to be worked on: a video keeps its sidecar."""
        from vidcap.workspace.discovery import find_videos
        from vidcap.workspace.outputs import sidecar_paths

        check_output(self.output, paths)
        if (self.sidecar and self.output) or (self.overwrite and not self.sidecar):
            raise UsageError("`--sidecar` takes the place of `-o`, and `--overwrite` goes with it.")
        if not (self.sidecar or self.is_subtitles):
            return list(paths)
        videos, unfound = find_videos(list(paths), options.workdir().root, sound)
        if not self.sidecar:
            if len(videos) > 1:
                raise UsageError(f"One {self.kind} file holds one video's cues. For several videos, add `--sidecar`.")
            return list(paths)
        self._sidecars.update(sidecar_paths([video.path for video in videos], _SUFFIXES[self.kind]))
        kept = {video: path for video, path in self._sidecars.items() if path.exists() or path.is_symlink()}
        if kept and not self.overwrite:
            names = some([path.name for path in kept.values()], 3)
            log.warning("Kept %s (%s). `--overwrite` replaces them.", count(len(kept), "existing file"), names)
        return [*unfound, *(video for video in self._sidecars if self.overwrite or video not in kept)]

    def write(
        self, files: Iterable[Iterable["Caption"]], paths: tuple[Path, ...], failed: dict[Path, str], model: str
    ) -> None:
        """`files` are each video's rows. No file gets those of a video that is in `failed` once they have come."""
        from vidcap.text.formats import author

        if self.sidecar:
            for rows in filter(None, map(list, files)):
                self._write_sidecar(rows, failed, model)
        elif self.output is None or str(self.output) == "-":
            self._print(chain.from_iterable(files), paths, model)
        elif kept := [row for row in list(chain.from_iterable(files)) if Path(row.path) not in failed]:
            emit("".join(self._formatted(kept, paths)), self.output, author(kept, model), kept)

    def _formatted(self, rows: Iterable["Caption"], paths: tuple[Path, ...]) -> Iterator[str]:
        """Text about one file that was named alone does not repeat its name."""
        from vidcap.text.formats import FORMATS

        if self.kind == "text":
            rows = (replace(row, id="") if (Path(row.path),) == paths else row for row in rows)
        return FORMATS[self.kind](rows)

    def _print(self, rows: Iterable["Caption"], paths: tuple[Path, ...], model: str) -> None:
        """The shell may send this to a file. One line is not marked, as a person may well write the same sentence."""
        from vidcap.files import bytes_digest
        from vidcap.text.formats import author
        from vidcap.workspace.outputs import remember

        printed, (rows, again) = [], tee(rows)
        for piece in self._formatted(rows, paths):
            emit(piece)
            printed.append(piece)
        if (text := "".join(printed)).count("\n") > 1:
            shown = list(again)
            remember([bytes_digest(encoded(text))], options.workdir(), author(shown, model), shown)

    def _write_sidecar(self, rows: list["Caption"], failed: dict[Path, str], model: str) -> None:
        from vidcap.pipeline.decoding import announce
        from vidcap.text.formats import author
        from vidcap.workspace.outputs import write_output

        video = Path(rows[0].path)
        text = "".join(self._formatted(rows, (video,)))
        try:
            if video not in failed:
                write_output(self._sidecars[video], encoded(text), options.workdir(), author(rows, model), rows)
                say(self._sidecars[video])
        except VidcapError as error:
            failed |= announce({video: str(error)})


def destination_options(default_sidecar: str) -> options.Decorator:
    """The four options that make the command's `destination`. `default_sidecar` is the format of its sidecars."""
    name = f"clip{_SUFFIXES[default_sidecar]}"
    by_extension = "[default: by the output's extension, or text]"

    def decorate(command: Any) -> Any:
        @click.option("--format", "kind", type=click.Choice(list(_SUFFIXES)), help=by_extension)
        @click.option("-o", "--output", type=Path, metavar="FILE", help="Write to a file, not to stdout.")
        @click.option("--sidecar", is_flag=True, help=f"Write {name}, or the format's own file, beside each video.")
        @click.option("--overwrite", is_flag=True, help="Replace sidecars that exist.")
        @functools.wraps(command)
        def run(kind: str | None, output: Path | None, sidecar: bool, overwrite: bool, **arguments: Any) -> Any:
            named = (name for name, suffix in _SUFFIXES.items() if output and suffix == output.suffix.lower())
            kind = kind or next(named, default_sidecar if sidecar else "text")
            return command(destination=Destination(kind, output, sidecar, overwrite), **arguments)

        return run

    return decorate
