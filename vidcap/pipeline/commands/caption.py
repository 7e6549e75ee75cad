"""Stage 4: caption videos, whole or segment by segment."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from vidcap.configs.recipe import recipe_differences
from vidcap.configs.segments import Segments, parse_segments
from vidcap.errors import UsageError, VidcapError, VideoError, some
from vidcap.files import PathLike
from vidcap.media.jobs import Done, Failed
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.captioning.footage import length_of
from vidcap.pipeline.captioning.loading import Choice, choose
from vidcap.pipeline.decoding import announce, identify, settle
from vidcap.pipeline.features.cluster import Cluster, warm
from vidcap.pipeline.features.foreign import feature_files, is_feature_file, read_foreign
from vidcap.text.formats import Caption
from vidcap.workspace.catalogue import Catalogue, Clip
from vidcap.workspace.discovery import Paths, Video, as_paths, find_videos
from vidcap.workspace.workdir import Workdir

if TYPE_CHECKING:
    from vidcap.pipeline.captioning.trained import TrainedDescriber

log = logging.getLogger(__name__)
_LONG = 60  # seconds
_NO_RECIPE = "nothing says how these features were made, and a model understands only its own recipe. Pass the video."


@dataclass(frozen=True)
class Captioned:
    captions: list[Caption]  # each has id, path and caption, and start and end if it is a segment's
    failed: dict[Path, str]  # the cause for each input that got none


class Model:
    """What `vidcap.load` returns."""

    def __init__(self, choice: Choice, prefix: str = "") -> None:
        self._choice, self._describer = choice, choice.describer
        self._prefix = prefix if not prefix or prefix[-1].isspace() else f"{prefix} "
        self.name = self._describer.name

    def caption(self, path: PathLike, *, beam: int | None = None) -> str:
        """One sentence for one video. Raises VidcapError if it cannot be read."""
        result = self.caption_all(path, beam=beam)
        for file, cause in result.failed.items():
            raise VidcapError(f"{file}: {cause}")
        if len(result.captions) > 1:
            raise VidcapError(f"{path}: there are several clips here. Use `caption_all`.")
        return result.captions[0].caption

    def caption_all(
        self, paths: Paths, *, beam: int | None = None, segments: str | float | None = None, ray: str | None = None
    ) -> Captioned:
        """Caption files and folders in batches. Bad files are skipped, and listed in the result.

        `segments` is "shots" or a number of seconds. `ray` is a cluster's address.
        """
        failed: dict[Path, str] = {}
        captions = list(self.stream(paths, failed, beam=beam, segments=segments, ray=ray))
        return Captioned([row for row in captions if Path(row.path) not in failed], failed)

    def stream(
        self,
        paths: Paths,
        failed: dict[Path, str],
        *,
        beam: int | None = None,
        segments: str | float | None = None,
        ray: str | None = None,
    ) -> Iterator[Caption]:
        """As `caption_all`, but yields each segment's caption when it is ready, and puts causes into `failed`."""
        for row in self._rows(as_paths(paths), failed, beam, parse_segments(segments), ray):
            yield replace(row, caption=self._prefix + row.caption)

    def _rows(
        self, given: list[Path], failed: dict[Path, str], beam: int | None, how: Segments | None, ray: str | None
    ) -> Iterator[Caption]:
        describer, workdir = self._describer, self._choice.workdir
        arrays = [path for path in given if not describer.reads_video or is_feature_file(path)]
        if arrays and self._choice.kind == "checkpoint":
            if (how or ray) and arrays == given:
                raise UsageError(f"{arrays[0]}: `--segments` and `--ray` need raw video, and a model that reads it.")
            yield from _caption_features(cast("TrainedDescriber", describer), arrays, beam, workdir, failed)
            if not (given := [path for path in given if path not in arrays]):
                return
        if not (clips := _clips(given, workdir, failed)):
            return  # and download nothing
        if ray is not None:  # fill the cache, which is then read as usual
            job = replace(self._choice), beam, how
            failed |= settle(clips, Cluster(ray, self._choice.device).spread(_work, job, clips), "Captioning")
            clips = [clip for clip in clips if clip.path not in failed]
        yield from _captions(Descriptions(describer, workdir, beam), clips, how, failed)
        Catalogue(workdir).add_captioned([clip for clip in clips if clip.path not in failed], how)


def load(
    model: PathLike | None = None,
    *,
    server: str | None = None,
    weights: PathLike | None = None,
    fast: bool = False,
    style: str | None = None,
    prompt: str | None = None,
    frames: int | None = None,
    prefix: str = "",
    device: str = "auto",
    workdir: PathLike | None = None,
) -> Model:
    """Load a run by name, a checkpoint file, or a pretrained model by hub id or folder.

    The default is the latest run's best checkpoint, or if there is none, a small pretrained model.
    For a trained model, `weights` is the backbone's local file, if that has moved, and `fast` is as in `extract`.
    A pretrained one is steered by `style` ("short" or "detailed") and `prompt`, and is shown `frames` frames.
    With `server`, the base address of an OpenAI-compatible API, `model` names one that it has. `prefix` goes before
    each caption.
    """
    steering: dict[str, Any] = {"style": style, "prompt": prompt, "frames": frames}
    return Model(choose(model, Workdir.at(workdir), device, weights, fast, server=server, **steering), prefix)


def spanning_video(row: Caption, workdir: Workdir) -> Caption:
    """A whole clip's caption as a cue from its start to its end."""
    (clip,), _ = Catalogue(workdir).identify([Video(row.id, Path(row.path), Path())])
    return replace(row, start=0.0, end=length_of(clip, workdir))


def _clips(paths: list[Path], workdir: Workdir, failed: dict[Path, str]) -> list[Clip]:
    refused = {
        path: "a pretrained model cannot read features. Pass the video." for path in paths if is_feature_file(path)
    }
    wanted = [path for path in paths if path not in refused]
    videos, unfound = find_videos(wanted, workdir.root) if wanted or not paths else ([], {})
    clips, unread = identify(videos, refused | unfound, workdir)
    failed |= unread
    return clips


def _captions(
    descriptions: Descriptions, clips: list[Clip], segments: Segments | None, failed: dict[Path, str]
) -> Iterator[Caption]:
    if segments is None:
        said, undecoded = descriptions.said([clip.example for clip in clips])
        failed |= undecoded
        if long := [clip.id for clip, each in said.items() if each.seconds > _LONG]:
            log.info("One sentence says little about a long video (%s). Try `--segments shots`.", some(long, 3))
        for example, each in said.items():
            yield descriptions.whole(example.digest, each).row(example.id, example.path)
        return
    for clip in clips:
        try:
            for line in descriptions.timed(clip, descriptions.cues(clip, segments)):
                yield line.row(clip.id, str(clip.path))
        except VideoError as error:
            failed |= announce({clip.path: str(error)})


def _work(job: tuple[Choice, int | None, Segments | None], clips: list[Clip]) -> list[tuple[str, Done | Failed]]:
    """A cluster's task."""
    choice, beam, segments = job
    failed: dict[Path, str] = {}
    for _ in _captions(Descriptions(warm(choice).describer, choice.workdir, beam), clips, segments, failed):
        pass
    return [(clip.digest, Failed(failed[clip.path]) if clip.path in failed else Done("")) for clip in clips]


def _caption_features(
    describer: "TrainedDescriber", paths: list[Path], beam: int | None, workdir: Workdir, failed: dict[Path, str]
) -> Iterator[Caption]:
    checkpoint, recipes = describer.checkpoint, describer.checkpoint.description.recipes
    if videos := [path for path in paths if not feature_files(path, workdir)]:
        raise VidcapError(
            f"{videos[0]}: {checkpoint.path} was trained on imported features of unknown recipe, so it cannot "
            "read raw video. Pass features made the same way, as an HDF5, .npy or .npz file."
        )
    predictor, unread = describer.predictor(beam), dict[Path, str]()
    for clip in read_foreign(paths, None, checkpoint.description.feature_width, workdir, unread):
        if describer.reads_video and clip.origin is None:
            unread[clip.file] = _NO_RECIPE
        elif describer.reads_video and clip.origin and (other := recipe_differences(recipes, clip.origin.recipes)):
            unread[clip.file] = f"its features differ in {some(other)} from those that {describer.name} was trained on."
        else:
            yield Caption(clip.id, str(clip.file), next(predictor.captions([clip.vectors])))
    failed |= announce(unread)
