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
