"""What a stage did with its videos."""

from dataclasses import dataclass
from pathlib import Path

from vidcap.workspace.catalogue import Catalogue, Clip
from vidcap.workspace.workdir import Workdir


@dataclass(frozen=True)
class Report:
    done: list[str]  # ids of the clips processed now
    cached: list[str]  # ids of the clips that needed no work
    failed: dict[Path, str]  # the cause for each input that could not be processed

    def __str__(self) -> str:
        return f"{len(self.done)} done, {len(self.cached)} cached, {len(self.failed)} failed"


def conclude(workdir: Workdir, clips: list[Clip], attempted: list[Clip], failed: dict[Path, str]) -> Report:
    """Sum up a stage, and remember its failures for `status`."""
    Catalogue(workdir).set_failures(clips, failed)
    fresh = {clip.digest for clip in attempted}
    good = [clip for clip in clips if clip.path not in failed]
    return Report(
        done=[clip.id for clip in good if clip.digest in fresh],
        cached=[clip.id for clip in good if clip.digest not in fresh],
        failed=failed,
    )
