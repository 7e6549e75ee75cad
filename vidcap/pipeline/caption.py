"""Stage 4: caption videos with a trained model."""

from dataclasses import dataclass
from pathlib import Path

from vidcap.data.examples import Example
from vidcap.errors import VidcapError
from vidcap.files import PathLike
from vidcap.pipeline.decoding import announce
from vidcap.pipeline.describer import Describer
from vidcap.pipeline.discovery import Paths, as_paths, find_videos
from vidcap.pipeline.exchange import feature_files, is_feature_file, read_foreign
from vidcap.pipeline.library import identify
from vidcap.pipeline.runs import find_checkpoint
from vidcap.pipeline.workdir import Workdir
from vidcap.text.formats import Caption


@dataclass(frozen=True)
class Captioned:
    captions: list[Caption]  # each has id, path and caption
    failed: dict[Path, str]  # the cause for each input that got none


class Model:
    """What `vidcap.load` returns."""

    def __init__(self, describer: Describer) -> None:
        self._describer = describer

    def caption(self, path: PathLike, *, beam: int | None = None) -> str:
        """One sentence for one video. Raises VidcapError if it cannot be read."""
        result = self.caption_all(path, beam=beam)
        for file, cause in result.failed.items():
            raise VidcapError(f"{file}: {cause}")
        if len(result.captions) > 1:
            raise VidcapError(f"{path}: there are several clips here. Use `caption_all`.")
        return result.captions[0].caption

    def caption_all(self, paths: Paths, *, beam: int | None = None) -> Captioned:
        """Caption files and folders in batches. Bad files are skipped, and listed in the result."""
        describer, given = self._describer, as_paths(paths)
        if describer.checkpoint.description.recipe.imported:
            return self._caption_features(given, beam)
        cause = (
            "nothing says how these features were made, and a model understands only its own recipe. Pass the video."
        )
        refused = {path: cause for path in given if is_feature_file(path)}
        wanted = [path for path in given if path not in refused]
        videos, unfound = find_videos(wanted, describer.workdir.root) if wanted or not given else ([], {})
        clips, unread = identify(videos, describer.workdir)
        failed = announce(refused | unfound | unread)
        said, undecoded = describer.describe([Example(clip.id, str(clip.path), clip.digest) for clip in clips], beam)
        return Captioned([Caption(clip.id, clip.path, text) for clip, text in said.items()], failed | undecoded)

    def _caption_features(self, paths: list[Path], beam: int | None) -> Captioned:
        checkpoint, workdir = self._describer.checkpoint, self._describer.workdir
        if videos := [path for path in paths if not feature_files(path, workdir)]:
            raise VidcapError(
                f"{videos[0]}: {checkpoint.path} was trained on imported features of unknown recipe, so it cannot "
                "read raw video. Pass features made the same way, as an HDF5, .npy or .npz file."
            )
        failed: dict[Path, str] = {}
        predictor = self._describer.predictor(beam)
        clips = read_foreign(paths, None, checkpoint.description.feature_width, workdir, failed)
        captions = [Caption(name, str(file), next(predictor.captions([vectors]))) for name, file, vectors in clips]
        return Captioned(captions, announce(failed))


def load(
    model: PathLike | None = None,
    *,
    weights: PathLike | None = None,
    device: str = "auto",
    workdir: PathLike | None = None,
) -> Model:
    """Load a run by name, or a checkpoint file; by default the latest run's best checkpoint.

    `weights` is the backbone's local file, if it was extracted with one and that file has moved.
    """
    folder = Workdir.at(workdir)
    return Model(Describer(find_checkpoint(model, folder), folder, None if weights is None else Path(weights), device))
