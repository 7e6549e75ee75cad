"""What counts as a video's file name."""

from functools import lru_cache
from pathlib import Path

# None is all digits: LSMDC's ids end in milliseconds, such as 00.00.54.264.
ANNOTATION_EXTENSIONS = frozenset(
    {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet", ".srt", ".vtt", ".gt"}
)
VIDEO_EXTENSIONS = frozenset(
    """
    3g2 3gp 3gp2 3gpp 3gpp2 apng asf avi dif divx dv dvr-ms evo f4v flv gif h264 h265 hevc insv ismv ivf m1v m2p m2t
    m2ts m2v m4v mj2 mjpeg mjpg mk3d mkv mod mov mp2v mp4 mp4v mpe mpeg mpeg2 mpeg4 mpg mpv mqv mts mxf nut ogm ogv qt
    rm rmvb tod trp ts vob vro webm wmv wtv xvid y4m
    """.split()
)
SOUND_EXTENSIONS = frozenset(
    "aac ac3 aif aifc aiff amr au caf eac3 flac m4a m4b mka mp2 mp3 oga ogg opus w64 wav wma wv".split()
)
MSVD_ID = r"([\w-]{11})_\d+_\d+"  # a YouTube id, a start and an end


def has_video_extension(name: str) -> bool:
    return _extension(name) in VIDEO_EXTENSIONS


def has_sound_extension(name: str) -> bool:
    return _extension(name) in SOUND_EXTENSIONS


def _extension(name: str) -> str:
    stem, _, extension = name.rpartition(".")
    return extension.lower() if stem.rpartition("/")[2].strip(".") else ""


def clip_id(name: str) -> str:
    """A path less its video extension. Other dots belong to the id."""
    return name.rpartition(".")[0] if has_video_extension(name) else name


def recording_id(name: str) -> str:
    """As `clip_id`, for a video or a sound file."""
    return name.rpartition(".")[0] if has_sound_extension(name) else clip_id(name)


def names_video(path: Path) -> bool:
    """Whether a video file has this path, with or without its extension."""
    try:
        return path.name in _videos_in(path.parent.absolute(), path.parent.stat().st_mtime_ns)
    except (OSError, ValueError):
        return False


@lru_cache(maxsize=64)
def _videos_in(folder: Path, changed: int) -> frozenset[str]:
    """Cached until the folder changes: it may be asked about once for each of its videos."""
    names = [path.name for path in folder.iterdir() if has_video_extension(path.name)]
    return frozenset(names + [clip_id(name) for name in names])
