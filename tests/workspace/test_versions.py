"""Corrections follow a video's picture into other files, and into no other picture."""

import subprocess
from pathlib import Path

import pytest

from tests.support import AWKWARD, needs_ffmpeg, noise_video, remuxed
from tests.support.colours import colour_video
from vidcap.pipeline.corpus.corrections import usable_corrections
from vidcap.workspace import Workdir, feedback
from vidcap.workspace.catalogue import Catalogue
from vidcap.workspace.discovery import Video
from vidcap.workspace.scripts.editor import Editor

pytestmark = needs_ffmpeg


def digest(path):
    return Catalogue(Workdir.at(None)).digests([Path(path)])[0][Path(path)]


def correct(path, caption):
    feedback.record(feedback.Correction("a", str(path), digest(path), None, None, caption), Workdir.at(None))
    digest(path)


def said(path):
    return [each.caption for each in feedback.corrections_of(digest(path), Workdir.at(None))]


@pytest.mark.parametrize(
    ("source", "suffixes"),
    [
        ("h264_bframes.mp4", [".ts", ".mkv", ".flv"]),
        ("hevc_10bit.mp4", [".ts", ".mkv"]),
        ("mpeg4.avi", [".mp4"]),
        ("av1.mp4", [".webm"]),
        ("vp9.webm", [".mp4"]),
        ("start_offset.ts", [".mp4"]),
    ],
)
def test_in_another_container(source, suffixes):
    correct(AWKWARD / source, "mine")
    for suffix in suffixes:
        assert said(remuxed(AWKWARD / source, f"new{suffix}", "-an", "-metadata", "title=Summer")) == ["mine"]


def test_versions_share_edits_and_undoing_even_after_the_catalogue_is_lost(work):
    correct(first := noise_video(Path("a.mp4")), "first")
    (work / "catalogue.sqlite").unlink()
    correct(second := remuxed(first, "a.mkv"), "second")
    assert said(first) == ["second"] and len(feedback.corrections(Workdir(work))) == 1
    with feedback.editing("a", first, digest(first), Workdir(work)) as script:
        Editor(script, script.version).undo(script.last_step().change.key)
    assert said(second) == ["first"]

    catalogue, videos = Catalogue(Workdir(work)), [Video("a", first, Path())]
    catalogue.add_extracted(videos, catalogue.identify(videos)[0])
    assert [example.digest for example in usable_corrections([], Workdir(work))] == [digest(first)]


def test_another_picture_or_another_speed_is_another_video(caplog, cli):
    correct(film := colour_video(Path("a.mp4"), ("red", 3), ("green", 3)), "mine")
    subprocess.run(["ffmpeg", "-v", "error", "-itsscale", "2", "-i", film, "-c", "copy", "slow.mp4"], check=True)
    Path("bad.mp4").write_text("no video")
    assert said("slow.mp4") == said("bad.mp4") == said(remuxed(film, "cut.mp4", "-t", "2")) == []
    assert said(colour_video(film, ("red", 3), ("blue", 3))) == []
    assert "a.mp4: its corrections are left out" in caplog.text
    assert "1 kept for videos that changed" in cli("status").stdout
