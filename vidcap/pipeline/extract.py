"""Stage 2: frame features for every video, and the record of them that `train` starts from."""

from pathlib import Path

from vidcap.configs.recipe import DEFAULT_BACKBONE, DEFAULT_FPS, Recipe, Sampling
from vidcap.data.store import FeatureStore
from vidcap.errors import UsageError, VidcapError
from vidcap.files import PathLike, file_digest, key_of
from vidcap.pipeline.decoding import Decoding, announce
from vidcap.pipeline.discovery import Paths, Video, absolute, as_paths, find_videos
from vidcap.pipeline.features import compute_features, lacking, load_backbone
from vidcap.pipeline.library import Clip, Entry, Library, identify, read_library, updating
from vidcap.pipeline.report import Report, conclude
from vidcap.pipeline.workdir import Workdir


def extract(
    paths: Paths,
    *,
    backbone: str = DEFAULT_BACKBONE,
    weights: PathLike | None = None,
    fps: float = DEFAULT_FPS,
    max_frames: int | None = None,
    decoder: str = "auto",
    device: str = "auto",
    workers: int | None = None,
    workdir: PathLike | None = None,
) -> Report:
    """Store a timm backbone's frame features for files and folders, skipping what is cached.

    `weights` is a local safetensors file for that backbone. Bad files are skipped, and listed in the report.
    """
    folder, sampling, options = Workdir.at(workdir), Sampling(fps, max_frames), Decoding(decoder, workers)
    name, file = _name_and_file(backbone, weights)
    videos, unfound = find_videos(as_paths(paths), folder.root)
    clips, unread = identify(videos, folder)
    failed = announce(unfound | unread)
    if not clips:
        return conclude(folder, [], [], failed)

    # Working out a recipe takes torch and the weights, so the answer for these options is remembered.
    request = key_of(name, file and file_digest(file), sampling, device)
    recipe = read_library(folder).recipes.get(request)
    model = None
    if recipe is None or lacking(clips, FeatureStore(folder.features, recipe), folder):
        model = load_backbone(name, file, device)
        recipe = model.recipe(sampling)
    with updating(folder) as library:
        _register(library, videos, clips, recipe)
        library.recipes[request] = recipe
        if file:
            library.weights_files[recipe.weights] = absolute(file)
    store = FeatureStore(folder.features, recipe)
    store.label()
    if model is None:
        return conclude(folder, clips, [], failed)

    missing = lacking(clips, store, folder)
    failed |= compute_features(missing, model, store, folder, options)
    return conclude(folder, clips, missing, failed)


def _name_and_file(backbone: str, weights: PathLike | None) -> tuple[str, Path | None]:
    """`--backbone resnet18.a1_in1k.safetensors` is short for the name and the file."""
    if weights is None and backbone.endswith(".safetensors"):
        backbone, weights = Path(backbone).stem, backbone
    elif "/" in backbone or backbone.endswith((".pt", ".pth", ".bin")):
        raise UsageError(f"{backbone}: give a timm name, and local weights as `--weights FILE.safetensors`.")
    if weights is not None and not Path(weights).is_file():
        raise VidcapError(f"{weights}: there is no such weights file.")
    return backbone, None if weights is None else Path(weights)


def _register(library: Library, videos: list[Video], clips: list[Clip], recipe: Recipe) -> None:
    digests = {clip.path: clip.digest for clip in clips}
    entries = {
        absolute(video.path): Entry(video.id, absolute(video.root), digests[video.path])
        for video in videos
        if video.path in digests
    }
    # A video that moved leaves its old entry. One that was only deleted keeps it: its features still train.
    present = set(digests.values())
    for path, entry in list(library.clips.items()):
        if path not in entries and entry.digest in present and library.state_of(path) == "gone":
            del library.clips[path]
    library.clips.update(entries)
    library.recipe = recipe
