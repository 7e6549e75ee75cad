import json
import shutil
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest

import vidcap
from tests.support import AWKWARD, TINY, TINY_BACKBONE, joined, needs_ffmpeg, noise_video
from vidcap.configs.recipe import Sampling
from vidcap.data.annotations.rows import ReadOptions
from vidcap.data.examples import FeatureReader
from vidcap.media import digest_of
from vidcap.media.pyav import write_video
from vidcap.media.video import sample_video
from vidcap.pipeline import decoding
from vidcap.pipeline.captioning.predictor import Predictor
from vidcap.pipeline.corpus import gather
from vidcap.pipeline.footage.shots import Segmenter
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Clip
from vidcap.workspace.inventory import take_inventory
from vidcap.workspace.runs import Run

SECONDS = 2  # of each of the project's clips


@pytest.fixture
def film(project):
    return joined(Path("film.mp4"), [f"videos/clip{n}.mp4" for n in (0, 1, 1, 2)])


def test_each_segment_gets_its_own_caption_and_equal_neighbours_merge(project, film, cli, monkeypatch):
    jobs, run_jobs = [], decoding.run_jobs
    monkeypatch.setattr(decoding, "run_jobs", lambda some, workers: jobs.extend(some) or run_jobs(some, workers))
    shown = cli("caption", film, "--segments", SECONDS, "--format", "jsonl").stdout
    assert [(row["start"], row["end"], row["caption"]) for row in map(json.loads, shown.splitlines())] == [
        (0, 2, project["clip0"]),
        (2, 6, project["clip1"]),
        (6, 8, project["clip2"]),
    ]
    cli("caption", film, "--segments", SECONDS, "-o", "film.vtt")
    assert Path("film.vtt").read_text().startswith(f"WEBVTT\n\n00:00:00.000 --> 00:00:02.000\n{project['clip0']}\n\n")
    assert cli("caption", film, "--segments", SECONDS).stdout.startswith("00:00:00.000\t00:00:02.000\t")
    assert len(jobs) == 1  # decoded once, and then cached


def test_the_first_cue_comes_before_the_rest_is_captioned(project, film, work):
    rows = vidcap.load().stream(film, {}, segments=SECONDS)
    assert next(rows).caption == project["clip0"] and not list(work.glob("captions/*/*/*.json"))
    rows.close()


def test_cuts_are_found_where_the_picture_changes_and_not_where_it_moves():
    y, x = np.mgrid[:120, :400]
    noise = np.random.default_rng(0).integers(0, 256, (120, 400, 3))
    scenes = [(x // 8 % 2)[..., None] * [250, 250, 0], noise, ((x // 30 + y // 30) % 2)[..., None] * [0, 90, 255]]
    panning = [
        scene[:, 5 * n : 5 * n + 160] for scene, size in zip(scenes, (7, 12, 9), strict=True) for n in range(size)
    ]
    write_video(Path("a.mp4"), (np.ascontiguousarray(frame, np.uint8) for frame in panning), 3)
    segmenter = Segmenter(Clip("a", Path("a.mp4"), digest_of(Path("a.mp4"))), (), (), "shots", Workdir.at(None))
    assert [round(3 * segment.start) for segment in segmenter.segments] == [0, 7, 19]
    assert segmenter.seconds == pytest.approx(28 / 3)


def test_subtitles_for_whole_clips_and_for_several_videos(project, cli):
    assert cli("caption", "videos/clip1.mp4", "--format", "srt").stdout == (
        f"1\n00:00:00,000 --> 00:00:02,000\n{project['clip1']}\n\n"
    )
    assert "add `--sidecar`" in cli("caption", "videos", "--format", "vtt", status=2).stderr
    shutil.copy(AWKWARD / "text.mp4", "videos")
    paths = ["videos/text.mp4", "videos/clip4.mp4"]
    cli("caption", *paths, "--format", "vtt", "--segments", 8, "--sidecar", status=1)
    assert [path.name for path in Path("videos").glob("*.vtt")] == ["clip4.vtt"]


def test_a_long_video_gets_a_hint(project, cli):
    assert "--segments" not in cli("caption", "videos/clip0.mp4").stderr
    write_video(Path("long.mp4"), [np.zeros((32, 32, 3), np.uint8)] * 65, 1)
    assert "Try `--segments shots`" in cli("caption", "long.mp4", "--fast").stderr


@needs_ffmpeg
@pytest.mark.parametrize(("output", "burn"), [("-o'ut: [1].mp4", False), ("out.webm", False), ("out.mkv", True)])
def test_render_adds_the_cues_and_keeps_the_sound(output, burn, project, cli):
    source = "it's: a,b.mp4"
    sound = ["-f", "lavfi", "-i", "sine=duration=2", "-c:v", "copy", f"file:{source}"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", "videos/clip0.mp4", *sound], check=True)
    before = Path(source).read_bytes()
    command = ["render", source, f"--output={output}", "--segments", 8, *(["--burn"] if burn else [])]
    assert "1 cue" in cli(*command).stdout
    with av.open(f"file:{output}") as container:
        assert [stream.type for stream in container.streams] == ["video", "audio", *([] if burn else ["subtitle"])]
        packets = [] if burn else [bytes(packet) for packet in container.demux(subtitles=0)]
    assert burn or project["clip0"].encode() in b"".join(packets)
    plain, rendered = (next(sample_video(Path(name), Sampling()).frames).rgb.astype(int) for name in (source, output))
    assert (np.abs(plain - rendered)[-len(plain) // 5 :].max() > 100) == burn
    assert "it exists" in cli(*command, status=2).stderr
    assert Path(source).read_bytes() == before


@needs_ffmpeg
def test_render_leaves_nothing_if_the_video_is_bad(project, cli):
    Path("bad.mp4").write_bytes(noise_video(Path("a.mp4")).read_bytes()[:500])
    assert "bad.mp4: not a" in cli("render", "bad.mp4", "-o", "out.mp4", "--segments", 8, status=1).stderr
    assert not Path("out.mp4").exists()


@pytest.mark.parametrize(("fps", "most"), [(3, 2), (2, None)])
def test_a_segment_has_the_same_frames_of_its_own_in_training_and_in_captioning(fps, most, tiny_weights, monkeypatch):
    video = noise_video(Path("videos/film.mp4"), seconds=6)
    Path("videos/captions.csv").write_text("video,start,end,caption\nfilm,0,2,a dog\nfilm,2,4,a cat\nfilm,4,6,a bird")
    vidcap.extract(video, backbone=TINY_BACKBONE, weights=tiny_weights, fps=fps, max_frames=most)
    run = Run(vidcap.train(settings=TINY, epochs=1).checkpoint.parent)
    trained = [FeatureReader(take_inventory(Workdir.at(None)).stores).read(example) for example in run.examples()]
    assert trained[1].times.tolist() == pytest.approx([7 / 3, 10 / 3] if most else [2, 2.5, 3, 3.5])

    captioned = []
    monkeypatch.setattr(Predictor, "captions", lambda _, clips: captioned.extend(clips) or iter(["a dog"]))
    vidcap.load().caption_all(video, segments=2)
    for ours, theirs in zip(captioned, trained, strict=True):
        np.testing.assert_allclose(ours, theirs.vectors, atol=1e-4)


def test_a_segment_far_from_any_sample_is_named_and_left_out(tiny_weights, caplog):
    vidcap.extract(
        noise_video(Path("videos/film.mp4"), seconds=6), backbone=TINY_BACKBONE, weights=tiny_weights, fps=0.2
    )
    Path("videos/captions.csv").write_text(
        "video,start,end,caption\nfilm,0.2,1,a dog\nfilm,2,3,a cat\nfilm,4,4.8,a bird"
    )
    assert [example.start for example in gather([], ReadOptions(), Workdir.at(None)).examples] == [0.2, 4]
    assert "film@2-3. Extract with a higher `--fps`" in caplog.text
