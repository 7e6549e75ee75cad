import unicodedata
from pathlib import Path

import pytest

from vidcap.data.annotations.manifest import Annotation
from vidcap.data.examples import Example
from vidcap.data.matching import ClipIndex

DECOMPOSED = unicodedata.normalize("NFD", "café")
FILES = {
    "garden/a": "garden/a.mp4",
    "kitchen/a": "kitchen/a.mp4",
    "garden/b": "garden/b.avi",
    "c.mp4": "c.mp4",
    "c.mov": "c.mov",
    DECOMPOSED: f"{DECOMPOSED}.mp4",
}
INDEX = ClipIndex([Example(name, f"/data/videos/{file}", file) for name, file in FILES.items()])


def match(*names, folder="/data"):
    return INDEX.match([Annotation(name, name, Path(folder), captions=["x"]) for name in names])


@pytest.mark.parametrize(
    ("name", "clip"),
    [
        ("garden/a", "garden/a"),
        ("videos/kitchen/a.mp4", "kitchen/a"),
        ("/data/videos/garden/a.mp4", "garden/a"),
        ("GARDEN/A.MP4", "garden/a"),
        ("b", "garden/b"),
        ("b.mp4", "garden/b"),
        ("c.mov", "c.mov"),
        ("café", DECOMPOSED),
    ],
)
def test_spellings(name, clip):
    assert [found.id for _, found in match(name).found] == [clip]


def test_the_files_own_folder_settles_a_tie():
    assert [found.id for _, found in match("a.mp4", folder="/data/videos/kitchen").found] == ["kitchen/a"]


def test_nothing_is_guessed():
    matches = match("a", "c", "kitchen/b", "../../etc/passwd", "b", "garden/b")
    assert [annotation.id for annotation in matches.ambiguous] == ["a", "c"]
    assert [annotation.id for annotation in matches.missing] == ["kitchen/b", "../../etc/passwd", "b"]


def test_another_format_is_not_taken_from_the_name_that_has_it():
    assert [annotation.id for annotation in match("garden/b.mp4", "garden/b.avi").missing] == ["garden/b.mp4"]


def test_a_url_fits_its_download_unless_another_does_too():
    matches = match("https://x.org/1/b.gif?dl=1", "https://x.org/kitchen/a.mp4", "https://x.org/caf%C3%A9.mp4")
    assert [clip.id for _, clip in matches.found] == ["garden/b", "kitchen/a", DECOMPOSED]
    assert len(match("https://x.org/1/b.gif", "https://x.org/2/b.gif").ambiguous) == 2


@pytest.mark.parametrize("name", ["a", "a.mp4", "A.MP4"])
@pytest.mark.parametrize(
    ("file", "content", "fits"),
    [
        ("mine/deep/a.mp4", "b", False),
        ("else/a.mp4", "b", False),
        ("else/a.mp4", "a", True),
        ("mine/a.mov", "", True),
    ],
)
def test_a_name_means_the_video_beside_its_file_or_a_copy(name, file, content, fits):
    for path, text in {Path("mine/a.mp4"): "a", Path(file): content}.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    index = ClipIndex([Example("a", str(Path(file).absolute()), "digest")])
    matches = index.match([Annotation("a", name, Path("mine").absolute(), captions=["x"])])
    assert (len(matches.found), len(matches.elsewhere)) == (fits, not fits)
