"""Gather what each picture of `vidcap plot` shows."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from vidcap.data.examples import Example
from vidcap.errors import VidcapError, count
from vidcap.media.jobs import Chunk, Failed, Form
from vidcap.pipeline.captioning.predictor import Predictor
from vidcap.pipeline.captioning.trained import TrainedDescriber
from vidcap.pipeline.commands.evaluate import choose_split
from vidcap.pipeline.decoding import Decoding, stream_frames
from vidcap.pipeline.figures import draw_attention, draw_map, draw_sweep
from vidcap.runtime.devices import captioner_device
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.discovery import Video
from vidcap.workspace.groups import group_runs, settings_of
from vidcap.workspace.runs import Run

_MOST_THUMBNAILS = 10


def _clips_of(checkpoint: Path, split: str | None) -> tuple[str | None, list[Example]]:
    run = Run(checkpoint.parent)
    if not run.exists:
        raise VidcapError(
            f"{checkpoint}: this picture needs the run's folder, which lists its clips. Pass a run's name."
        )
    return choose_split(run.examples(), split, run.folder)


def _require(failed: dict[Path, str]) -> None:
    for path, cause in failed.items():
        raise VidcapError(f"{path}: {cause}")


def plot_videos(checkpoint: Path, split: str | None, output: Path, workdir: Workdir) -> None:
    """Clips in the model's embedding space, by category, or by folder where the captions file gives none."""
    split, clips = _clips_of(checkpoint, split)
    describer = TrainedDescriber(checkpoint, workdir)
    _require(describer.provider.prepare(clips))
    vectors = describer.predictor().embeddings(describer.provider.features(clip).vectors for clip in clips)
    labels = [clip.category or clip.id.rpartition("/")[0] or "(no category)" for clip in clips]
    title = f"{checkpoint.parent.name}: t-SNE of {count(len(clips), f'{split} clip')}, by category"
    draw_map(vectors, labels, title, output)


def plot_captions(checkpoint: Path, split: str | None, most_clips: int, output: Path) -> None:
    """Reference captions in the sentence encoder's space, by clip."""
    from vidcap.pretrained.minilm.eager import SentenceEncoder  # slow to import

    split, clips = _clips_of(checkpoint, split)
    clips = [clips[number] for number in sorted(np.random.default_rng(0).permutation(len(clips))[:most_clips])]
    settings = Run(checkpoint.parent).record().config.mtle
    vectors = SentenceEncoder(settings.sentence_encoder, captioner_device("auto"))(
        [t for c in clips for t in c.captions]
    )
    labels = [f"{clip.id}: {clip.captions[0][:40]}" for clip in clips for _ in clip.captions]
    draw_map(vectors, labels, f"t-SNE of the captions of {count(len(clips), f'{split} clip')}, by clip", output)


def plot_sweep(runs: Sequence[Run], output: Path) -> None:
    groups = group_runs(runs)
    settings = [settings_of(group[0]) for group in groups.values()]
    varying = [key for key in settings[0] if len({each.get(key) for each in settings}) > 1]
    numeric = len(varying) == 1 and all(type(each.get(varying[0])) in (int, float) for each in settings)
    axis = (varying[0], [each[varying[0]] for each in settings]) if numeric else None
    draw_sweep({label: [run.history() for run in group] for label, group in groups.items()}, axis, output)


def plot_attention(checkpoint: Path, video: Path, output: Path, workdir: Workdir) -> None:
    """In a long clip, each thumbnail stands for a run of frames and shows their mean attention, scaled to sum to 1."""
    describer = TrainedDescriber(checkpoint, workdir)
    predictor = describer.predictor()
    if not isinstance(predictor, Predictor) or predictor.description.config.model == "vlm":
        raise VidcapError(f"{checkpoint}: a tuned VLM has no attention to single frames that could be drawn.")
    recipe = describer.checkpoint.description.recipe
    if recipe.preprocessing is None:
        raise VidcapError(f"{checkpoint}: it was trained on imported features, so it cannot read raw video.")
    clips, failed = Catalogue(workdir).identify([Video(video.stem, video, video.parent)])
    _require(failed)
    clip = clips[0].example
    _require(describer.provider.prepare([clip]))
    features = describer.provider.features(clip)
    attention = predictor.attention(features.vectors)
    stretches = np.array_split(np.arange(len(attention.frames)), min(len(attention.frames), _MOST_THUMBNAILS))
    shown = [int(attention.frames[stretch[len(stretch) // 2]]) for stretch in stretches]
    weights = np.stack([attention.weights[:, stretch].sum(1) / len(stretch) for stretch in stretches], 1)

    with closing(stream_frames(clips, workdir, recipe.sampling, Decoding(), Form(recipe.preprocessing))) as events:
        images = []
        for number, (_, event) in enumerate(events):
            _require({video: event.cause} if isinstance(event, Failed) else {})
            images += [event.pixels[0]] if isinstance(event, Chunk) and number in shown else []
    title = f"{clip.id}: {' '.join(attention.words)}"
    draw_attention(
        images, features.times[shown].tolist(), attention.words, weights / weights.sum(1, keepdims=True), title, output
    )
