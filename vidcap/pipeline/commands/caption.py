"""Stage 4: caption videos, whole or segment by segment."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from vidcap.configs.options import Segments, parse_segments
from vidcap.configs.pretrained import DEFAULT_VLM
from vidcap.configs.recipe import recipe_differences
from vidcap.console import printable, progress
from vidcap.errors import UsageError, VidcapError, VideoError, count, some
from vidcap.files import PathLike
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.captioning.loading import Choice, choose
from vidcap.pipeline.decoding import announce, identify
from vidcap.pipeline.features.cluster import Cluster, warm
from vidcap.pipeline.features.foreign import feature_files, is_feature_file, read_foreign
from vidcap.pipeline.footage import as_frames, length_of, one_clip
from vidcap.pipeline.plugins import Plugins, using
from vidcap.text.formats import Caption, as_row
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue, Clip
from vidcap.workspace.discovery import Paths, Video, as_paths, find_videos
from vidcap.workspace.feedback import script_of
from vidcap.workspace.runs import Run, too_few_clips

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

    def caption(
        self, path: PathLike | ArrayLike, *, beam: int | None = None, fps: float | None = None, again: bool = False
    ) -> str:
        """One sentence for one video, or for uint8 RGB frames (T, H, W, 3). Raises VidcapError if it cannot be read.

        `fps` is the frames' rate. Without it, they are taken to be at the rate that the model samples.
        With `again`, the model is asked even if a caption is cached, and its answer replaces that.
        """
        if frames := as_frames(path, fps, self._describer.rates):
            return self._prefix + self._describer.describe_frames(frames, beam)
        path = cast(PathLike, path)
        result = self.caption_all(path, beam=beam, again=again)
        for file, cause in result.failed.items():
            raise VidcapError(f"{file}: {cause}")
        if len(result.captions) > 1:
            raise VidcapError(f"{path}: there are several clips here. Use `caption_all`.")
        return result.captions[0].caption

    def embed(self, path: PathLike | ArrayLike, *, fps: float | None = None) -> np.ndarray:
        """A trained model's vector for one video, or for frames as in `caption`."""
        frames = as_frames(path, fps, self._describer.rates)
        return self._describer.embed(frames or one_clip(cast(PathLike, path), self._choice.workdir).example)

    def caption_all(
        self,
        paths: Paths,
        *,
        beam: int | None = None,
        segments: str | float | None = None,
        ray: str | None = None,
        again: bool = False,
    ) -> Captioned:
        """Caption files and folders in batches. Bad files are skipped, and listed in the result.

        `segments` is "shots" or a number of seconds. `ray` is a cluster's address.
        """
        failed: dict[Path, str] = {}
        captions = list(self.stream(paths, failed, beam=beam, segments=segments, ray=ray, again=again))
        return Captioned([row for row in captions if Path(row.path) not in failed], failed)

    def stream(
        self,
        paths: Paths,
        failed: dict[Path, str],
        *,
        beam: int | None = None,
        segments: str | float | None = None,
        ray: str | None = None,
        in_order: bool = True,
        again: bool = False,
    ) -> Iterator[Caption]:
        """As `caption_all`, but yields each caption when it is ready, and puts causes into `failed`.

        Without `in_order`, a clip's caption does not wait for those of earlier clips.
        """
        for row in self._rows(as_paths(paths), failed, beam, parse_segments(segments), ray, in_order, again):
            yield replace(row, caption=self._prefix + row.caption)

    def _rows(
        self,
        given: list[Path],
        failed: dict[Path, str],
        beam: int | None,
        how: Segments | None,
        ray: str | None,
        in_order: bool,
        again: bool,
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
        descriptions = Descriptions(describer, workdir, beam, again and ray is None)
        if replaced := clips if again else descriptions.outdated(clips, how):
            _unindex(descriptions, replaced)
        if ray is not None:  # fill the cache, which is then read as usual
            job = replace(self._choice), beam, how, again
            failed |= Cluster(ray, self._choice.device).run(_work, job, clips, "Captioning")
            clips = [clip for clip in clips if clip.path not in failed]
        yield from _captions(descriptions, clips, how, failed, in_order)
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
    plugin: Plugins = (),
    device: str = "auto",
    workdir: PathLike | None = None,
) -> Model:
    """Load a run by name, a checkpoint file, or a pretrained model by hub id or folder.

    The default is the latest run's best checkpoint, or if there is none, a small pretrained model.
    For a trained model, `weights` is the backbone's local file, if that has moved, and `fast` is as in `extract`.
    A pretrained one is steered by `style` ("short" or "detailed") and `prompt`, and is shown up to `frames` frames.
    With `fast`, it sees one frame, and the default one is smaller.
    With `server`, the base address of an OpenAI-compatible API, `model` names one that it has. `prefix` goes before
    each caption. `plugin` names the file or module that defines a checkpoint's model, if that is the user's own.
    """
    steering: dict[str, Any] = {"style": style, "prompt": prompt, "frames": frames}
    with using(plugin):
        choice = choose(model, Workdir.at(workdir), device, weights, fast, server=server, **steering)
        if choice.kind == "checkpoint":
            _warn_if_untaught(Run(Path(choice.source).parent))
        return Model(choice, prefix)


def _warn_if_untaught(run: Run) -> None:
    if clips := too_few_clips(run):
        remedy = f" For better ones, add `--model {DEFAULT_VLM}`, or tune a model: `vidcap train VIDEOS --config vlm`."
        log.warning(
            "The run '%s' had only %s, too few to learn from scratch, so expect poor captions of new videos.%s",
            *(run.name, count(clips, "captioned clip"), "" if run.record().recipe.imported else remedy),
        )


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


def _unindex(descriptions: Descriptions, clips: list[Clip]) -> None:
    """Or else search would go on showing the captions that are to be replaced."""
    from vidcap.pipeline.searching.captions import CaptionIndex  # slow to import

    index = CaptionIndex(descriptions).index
    index.catch_up()
    index.drop({clip.digest for clip in clips})


def _captions(
    descriptions: Descriptions,
    clips: list[Clip],
    segments: Segments | None,
    failed: dict[Path, str],
    in_order: bool = True,
) -> Iterator[Caption]:
    if segments is None:
        long = []
        for example, said in descriptions.stream([clip.example for clip in clips], failed, in_order):
            long += [example.id] if said.seconds > _LONG else []
            yield as_row(descriptions.whole(example.digest, said), example.id, example.path)
        if long:
            log.info("One sentence says little about a long video (%s). Try `--segments shots`.", some(long, 3))
        return
    for clip in clips:
        try:
            with _watching(descriptions, clip, segments) as reached:
                for line in descriptions.timed(clip, descriptions.cues(clip, segments, reached)):
                    yield as_row(line, clip.id, str(clip.path))
        except VideoError as error:
            failed |= announce({clip.path: str(error)})


@contextmanager
def _watching(descriptions: Descriptions, clip: Clip, segments: Segments) -> Iterator[Callable[[float], None]]:
    """Show how far into a video a slow model has got."""
    if scripted := script_of(clip.digest, descriptions.workdir).complete:
        log.info("%s: these cues are the script that was edited on the page, so no model is asked.", clip.path)
    if scripted or not descriptions.describer.costly or descriptions.is_stored(clip, segments):
        yield lambda _: None
        return
    length, shown = math.ceil(length_of(clip, descriptions.workdir)), 0
    descriptions.describer.warm_up()
    with progress(f"Describing {printable(clip.id)}", length, "seconds") as advance:

        def reached(time: float) -> None:
            nonlocal shown
            advance(int(time) - shown)
            shown = int(time)

        yield reached


def _work(job: tuple[Choice, int | None, Segments | None, bool], clips: list[Clip]) -> dict[Path, str]:
    """A cluster's task."""
    choice, beam, segments, again = job
    failed: dict[Path, str] = {}
    for _ in _captions(Descriptions(warm(choice).describer, choice.workdir, beam, again), clips, segments, failed):
        pass
    return failed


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
