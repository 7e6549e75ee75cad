"""The contract that every describer keeps. A new kind joins by adding itself to `describer`."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support import AWKWARD, joined, noise_video
from tests.support.arrays import decoded_frames
from vidcap.configs.recipe import Preprocessing, Sampling
from vidcap.data.examples import span
from vidcap.errors import UsageError
from vidcap.media import digest_of
from vidcap.media.pyav import write_video
from vidcap.pipeline.captioning.descriptions import Descriptions, describe_segments
from vidcap.pipeline.captioning.loading import choose
from vidcap.pipeline.footage import Footage, as_frames, frames_of
from vidcap.text.cues import WHOLE, Cue
from vidcap.workspace import Workdir, feedback
from vidcap.workspace.catalogue import Clip, Entry


@pytest.fixture(params=["checkpoint", "vlm", "remote"])
def describer(request, project, chat_server):
    model = request.getfixturevalue("babbler") if request.param == "vlm" else "sibnet"
    choice = choose(model, Workdir.at(None), server=chat_server.url if request.param == "remote" else None)
    assert choice.kind == request.param
    return choice.describer


def clip(path):
    return Clip(Path(path).stem, Path(path), digest_of(Path(path)))


def captions(describer, examples, failed=None):
    return {
        example: said.caption for example, said in describer.describe(examples, 1, {} if failed is None else failed)
    }


def test_each_good_clip_gets_its_own_caption_in_any_company_and_none_is_stored(describer, work):
    examples, failed = [clip(f"videos/clip{n}.mp4").example for n in range(3)], {}
    bad = clip(shutil.copy(AWKWARD / "text.mp4", "bad.mp4")).example
    together = captions(describer, [examples[0], bad, *examples[1:]], failed)
    assert together.keys() == set(examples) and len(set(together.values())) > 1 and all(together.values())
    assert list(failed) == [Path("bad.mp4")] and "not a video" in failed[Path("bad.mp4")]
    assert captions(describer, examples[2:]) == {examples[2]: together[examples[2]]}
    assert not (work / "captions").exists()


def test_a_span_gets_one_caption_whether_it_is_named_or_cut(describer):
    def alone(footage, earlier):
        return describer.describe_footage(footage, 1)

    film = clip(joined(Path("film.mp4"), ["videos/clip0.mp4", "videos/clip2.mp4"]))
    cues = list(describe_segments(describer, film, 2.0, alone, Workdir.at(None)))
    assert [(cue.start, cue.end) for cue in cues] == [(0, 2), (2, 4)]
    spans = [replace(film.example, start=cue.start, end=cue.end) for cue in cues]
    assert captions(describer, spans) == {example: cue.caption for example, cue in zip(spans, cues, strict=True)}
    if describer.joint_space:
        np.testing.assert_allclose([cue.vector for cue in cues], describer.joint_space.of_clips(spans), atol=1e-4)


def test_captions_are_cached_by_its_keys_and_corrections_never_reach_the_cache(describer, monkeypatch):
    workdir, video = Workdir.at(None), clip("videos/clip1.mp4")
    descriptions = Descriptions(describer, workdir, 1)
    assert describer.settings(1) == describer.settings(1)
    with suppress(UsageError):  # a describer may refuse a beam, but not ignore it
        assert describer.settings(1) != describer.settings(2)
    assert list(descriptions.headlines([Entry(video, None)])) == [None]
    own = descriptions.caption(video)
    monkeypatch.setattr(describer, "describe", None)
    assert descriptions.current(video, None) == [Cue(*WHOLE, own)]
    feedback.record(feedback.Correction(video.id, str(video.path), video.digest, None, None, "a zebra"), workdir)
    assert descriptions.current(video, None) == [Cue(*WHOLE, "a zebra", corrected=True)]
    assert list(descriptions.headlines([Entry(video, None)])) == ["a zebra"]
    assert Descriptions(describer, workdir, 1).caption(video) == own


def test_a_clips_frames_get_its_files_caption(describer):
    for source in (clip("videos/clip0.mp4"), clip(AWKWARD / "h264_ntsc_audio.mp4")):
        pixels, fps = decoded_frames(source.path)
        expected = captions(describer, [source.example])[source.example]
        assert describer.describe_frames(as_frames(pixels, fps, describer.rates), 1) == expected


def test_a_span_is_shown_its_own_frames():
    write_video(Path("a.mp4"), [np.full((32, 32, 3), 20 * n, np.uint8) for n in range(12)], 3)
    form, failed = Preprocessing((8, 8), 1, "squash", "bilinear", (0, 0, 0), (1, 1, 1)), {}
    spans = [(None, None), (0, 2), (2.5, 9), (1.05, 1.1), (20, 30)]
    examples = [replace(clip("a.mp4").example, start=start, end=end) for start, end in spans]
    seen = frames_of(examples, form, 2, Workdir.at(None), failed)
    levels = [([round(frame.mean() / 20) for (frame,) in own.frames], own.times * 3) for _, own, _ in seen]
    assert [own for own, _ in levels] == [[3, 9], [1, 4], [9, 11], [3]] == [pytest.approx(at) for _, at in levels]
    assert "no frames at that time" in failed[Path("a.mp4")]


@pytest.mark.parametrize("sampling", [Sampling(), Sampling(2), Sampling(2, 1), Sampling(5, 4), Sampling(0.5)], ids=str)
def test_footage_has_the_frames_that_training_gives_its_span(sampling):
    stored = np.arange(round(20 * sampling.fps)) / sampling.fps
    decoded = np.unique(np.concatenate([stored, np.arange(60) / 3]).round(9))
    for start, end in [(0, 20), (4, 7), (7, 10.5), (17.2, 20)]:
        footage = Footage(decoded[span(decoded, start, end)], [])
        expected = stored[span(stored, start, end, sampling.max_frames)]
        np.testing.assert_allclose(footage.times[footage.sampled(sampling)], expected)


@pytest.mark.parametrize(
    ("name", "kind"), [("owner/model", "vlm"), ("unrelated/model", "vlm"), ("work/runs/sibnet", "checkpoint")]
)
def test_which_model_a_name_means(name, kind, project):
    noise_video(Path("unrelated/a.mp4"))
    assert choose(name, Workdir.at(None)).kind == kind


@pytest.mark.parametrize("name", ["a/b--c", "a/b.", "runs/sibent", "a/b.safetensors", "a/b/c"])
def test_what_can_be_no_hub_id_is_not_looked_for_there(name, project, cli):
    shutil.copytree("work/runs", "runs")
    assert f"'{name}' is neither a run" in cli("caption", "videos/clip0.mp4", "--model", name, status=1).stderr
