"""What counts as a video's file name."""

VIDEO_EXTENSIONS = frozenset(
    """
    3g2 3gp asf avi divx dv f4v flv gif m2ts m2v m4v mkv mov mp4 mpeg mpg mts mxf ogv rm rmvb ts vob webm wmv
    y4m
    """.split()
)
MSVD_ID = r"([\w-]{11})_\d+_\d+"  # a YouTube id, a start and an end


def has_video_extension(name: str) -> bool:
    stem, _, extension = name.rpartition(".")
    return bool(stem.rpartition("/")[2].strip(".")) and extension.lower() in VIDEO_EXTENSIONS


def clip_id(name: str) -> str:
    """A path less its video extension. Other dots belong to the id."""
    return name.rpartition(".")[0] if has_video_extension(name) else name
