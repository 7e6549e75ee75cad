"""A folder means the user's videos: all of them, and nothing else. All files are generated."""

import re
import tempfile
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from vidcap.data.names import clip_id
from vidcap.workspace.discovery import find_videos, walk

PROGRAM_STREAM, TRANSPORT_STREAM = b"\0\0\x01\xba\x44", b"\x47\x40\0\x10"
VIDEOS = [
    *((name, b"") for name in ("a.mp4", "b.MOV", "c.3gpp", "d.m2t", "e.TOD", "f.vro", "g.insv", "empty.ts", "h.i.mkv")),
    *(("MOV001.MOD", PROGRAM_STREAM), ("AVSEQ01.DAT", b"RIFF\0\0\0\0CDXA"), ("ch1.264", b"\0\0\0\x01\x67")),
    *(("news.ts", TRANSPORT_STREAM), ("00001.MTS", b"\0\0\0\0" + TRANSPORT_STREAM)),
]
OTHERS = [
    *((name, b"") for name in ("a.jpg", "GL010001.LRV", "MOV001.MOI", "a.mp4.part", "a.braw", "mp4", "notes.txt")),
    *(("go.mod", b"module a\n"), ("tune.mod", b"a tune\0\0"), ("main.ts", "let é\n".encode()), ("a.dat", b"\0\0\0\1")),
    *(("._a.mp4", b""), (".DS_Store", b"")),
]
OWN_FOLDERS = ["2024", "#1 hits", "@home", "$5 meals", "recycled", "Sub", "resources", "snapshot", "my @eaDir"]
SYSTEM_FOLDERS = [
    *("@eaDir", "#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", "$RECYCLE.BIN", "$Recycle.Bin", "RECYCLER"),
    *("System Volume Information", "lost+found", "__MACOSX", ".Trash-1000", "M4ROOT/SUB", "a.photoslibrary/resources"),
]


def write(path, content=b""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def ids(*paths):
    return [video.id for video in find_videos(list(map(Path, paths)), Path("work"))[0]]


def images(pattern, numbers=range(1, 7), sizes=((16, 12),), seconds=None):
    """With `seconds`, they are a camera's, taken at those times."""
    for at, number in enumerate(numbers):
        path, exif = Path(pattern.format(number)), Image.Exif()
        if seconds:
            when = datetime(2024, 7, 1) + timedelta(seconds=seconds[at])
            exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{when:%Y:%m:%d %H:%M:%S}"}
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", sizes[at % len(sizes)]).save(path, exif=exif)


folders = st.lists(st.sampled_from(OWN_FOLDERS * 3 + SYSTEM_FOLDERS), max_size=3)
trees = st.lists(st.tuples(folders.map(tuple), st.sampled_from(VIDEOS + OTHERS)), max_size=25, unique=True)


@given(trees)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_every_file_of_the_users_is_a_video_or_is_counted(caplog, tree):
    root = Path(tempfile.mkdtemp(dir="."))
    for parents, (name, content) in tree:
        write(root.joinpath(*parents, name), content)
    own = [(parents, file) for parents, file in tree if set(parents) <= set(OWN_FOLDERS)]
    caplog.clear()
    videos, failed = find_videos([root], Path("work"))

    assert {video.path for video in videos} == {root.joinpath(*path, file[0]) for path, file in own if file in VIDEOS}
    assert len({video.id for video in videos}) == len(videos)
    assert bool(failed) == (not videos)
    assert ("system folder" in caplog.text) == (len(own) < len(tree))
    names = [file[0] for _, file in own if file in OTHERS]
    kinds = Counter("hidden" if name[0] == "." else Path(name).suffix.lower() or "with no extension" for name in names)
    said = re.search(r"Passed over (\d+) files? in \S+ (.*)\. Name", caplog.text)
    assert bool(said) == bool(kinds.keys() - {".txt"})
    if said:
        assert int(said[1]) == len(names)
        assert set(said[2].split(", ")) == {f"{number} {kind}" for kind, number in kinds.items()}


@given(st.lists(st.integers(0, 9999), min_size=2, max_size=6, unique=True), st.sampled_from(["", "img_0", "shot-"]))
@settings(max_examples=20)
def test_images_of_one_size_are_a_clip_and_a_cameras_photos_are_not(numbers, prefix):
    root = Path(tempfile.mkdtemp(dir="."))
    images(f"{root}/walk/{prefix}{{:04}}.jpg", numbers)
    images(f"{root}/trip/{prefix}{{:04}}.jpg", numbers, seconds=[100 * number for number in numbers])
    assert ids(root) == ["walk"]


@pytest.mark.parametrize(
    ("pattern", "how", "is_clip"),
    [
        ("a/{}.png", {"sizes": [(16, 12), (12, 16)]}, False),
        ("a/IMG_{:04}.JPG", {}, False),
        ("a/DSC{:05}.JPG", {}, False),
        ("a/IMG-20240711-WA{:04}.jpg", {}, False),
        ("a/Screenshot {}.png", {}, False),
        ("Thumbnails/video{}.jpg", {}, False),
        ("a/{}.jpg", {"seconds": [0, 3, 40, 42, 50, 58]}, False),
        ("a/{}.webp", {"seconds": [7] * 6}, False),
        ("a/G001{:04}.JPG", {"seconds": [0, 5, 10, 16, 21, 26]}, True),  # a time-lapse
        ("a/frame{}.jpg", {"sizes": [(16, 12), (12, 16)], "seconds": [7] * 6}, True),
        ("a/img_{:05}.jpg", {}, True),
        ("a/{}.png", {"numbers": range(8, 12)}, True),
        ("a/photosynthesis{}.png", {}, True),
    ],
)
def test_an_album_is_no_clip_and_is_named(pattern, how, is_clip, caplog):
    images(f"v/{pattern}", **how)
    folder = Path(pattern).parent.name
    assert ids("v") == ids(f"v/{folder}") == [folder] * is_clip
    assert (f"Took the images in {Path('v', folder)} for photos" in caplog.text) != is_clip
    assert ("Passed over 6 files" in caplog.text) != is_clip


def test_what_is_below_a_folder_of_frames_is_counted(caplog):
    images("shot/{}.png")
    images("shot/masks/{}.png")
    assert ids("shot") == ["shot"]
    assert "Passed over 6 files in shot: 6 .png." in caplog.text


def test_what_is_passed_over_is_said_once_and_can_be_named(caplog):
    for name in ("v/a.mp4/b.mp4", "v/c.xyz", "v/#recycle/d.mp4"):
        write(name)
    assert ids("v") == ids("v") == ["a.mp4/b"]
    assert caplog.messages == [
        "Passed over 1 file in v: 1 .xyz. Name one to read it as a video.",
        "Passed over 1 hidden or system folder in v: #recycle.",
    ]
    assert ids("v/c.xyz", "v/#recycle") == ["c.xyz", "d"]


def test_deleted_captions_are_not_found_either():
    write("v/captions.csv")
    write("v/@Recycle/captions.csv")
    assert list(walk(Path("v"), Path("work"), {})) == [Path("v/captions.csv")]


def test_an_id_that_ends_in_milliseconds_keeps_them():
    assert clip_id("0001_Film_00.00.51.926-00.00.54.264") == "0001_Film_00.00.51.926-00.00.54.264"
