"""Make small, ordinary test videos whose frames say what they are.

    python -m tests.support.awkward tests/fixtures/awkward        (needs the ffmpeg program)

As a player would show it, every frame is a grid of 4 rows by 6 columns:

    row 0      WHITE black black black black black     orientation mark
    rows 1-2   12 bits, most significant first         time in centiseconds
    row 3      black red   green blue  grey  black     colour patches

`read_frame` reads all three back from an uncropped RGB frame of any size.

OUT_DIR/expected.json gives, for each file, either `refuse` (the reason) or
`duration`, `display_size` (width, height) and `times`: the time painted on the
frame that is on screen at 0, 1/3, 2/3, ... seconds, while before `duration`.
These come from what was painted, never from a decoder.
"""

import json
import math
import struct
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

SAMPLE_FPS = 3
ROWS, COLS, BITS = 4, 6, 12
SIZE = (192, 128)
PATCHES = np.array([(200, 40, 40), (40, 190, 40), (40, 40, 200), (64, 64, 64)])
MAX_BYTES = 300_000

X264 = "-c:v libx264 -preset fast -crf 18 -g 30 -bf 3 -x264-params b-adapt=0:scenecut=0"
H264 = f"{X264} -pix_fmt yuv420p"
HEVC10 = "-c:v libx265 -preset fast -crf 16 -g 30 -pix_fmt yuv420p10le -x265-params log-level=none"
TONE = "-f lavfi -i sine=d={}:r=16000"


class Reading(NamedTuple):
    time: float  # seconds; NaN if the frame is not one of ours
    orientation: str  # "upright", "rot90" (counter-clockwise), "mirror+rot0", ... or "unreadable"
    colour_error: float  # the largest error over the colour patches, out of 255


def paint(time: float, size: tuple[int, int] = SIZE) -> np.ndarray:
    """The upright RGB frame for `time` seconds (below 40.96)."""
    code = round(time * 100)
    if not 0 <= code < 2**BITS:
        raise ValueError(f"time {time} does not fit in {BITS} bits")
    grid = np.zeros((ROWS, COLS, 3), np.uint8)
    grid[0, 0] = 255
    grid[1:3] = 255 * (code >> np.arange(BITS)[::-1] & 1).reshape(2, COLS, 1)
    grid[3, 1:5] = PATCHES
    width, height = size
    return grid[np.arange(height) * ROWS // height][:, np.arange(width) * COLS // width]


def read_frame(rgb: np.ndarray) -> Reading:
    """Read time, orientation and colour error from an (H, W, 3) frame in 0..255."""
    for prefix, image in (("", rgb), ("mirror+", rgb[:, ::-1])):
        for turns in range(4):
            grid = _cell_means(np.rot90(image, -turns))
            level = grid.mean(axis=2)
            lit = level > level.max() / 2
            if lit[0, 0] and not lit[0, 1:].any() and not lit[3, [0, -1]].any():
                code = int(lit[1:3].ravel() @ (1 << np.arange(BITS)[::-1]))
                name = f"{prefix}rot{90 * turns}"
                error = float(np.abs(grid[3, 1:5] - PATCHES).max())
                return Reading(code / 100, "upright" if name == "rot0" else name, error)
    return Reading(math.nan, "unreadable", math.nan)


def _cell_means(image: np.ndarray) -> np.ndarray:
    def middles(length: int, cells: int) -> list[slice]:
        step = length / cells
        return [slice(int((i + 0.35) * step), int((i + 0.65) * step) + 1) for i in range(cells)]

    rows, cols = middles(image.shape[0], ROWS), middles(image.shape[1], COLS)
    return np.array([[image[r, c].mean(axis=(0, 1)) for c in cols] for r in rows])


def ffmpeg(*args: str | Path, stdin: bytes = b"") -> None:
    command = ["ffmpeg", "-v", "error", "-y", *map(str, args)]
    subprocess.run(command, input=stdin, check=True, timeout=120)


def encode(path, options=H264, *, fps=30, count=120, start=0, size=SIZE, turns=0) -> dict:
    """Encode `count` frames, stored `turns` quarter turns counter-clockwise; say what to expect."""
    times = [start + i / Fraction(fps) for i in range(count)]
    frames = np.stack([np.rot90(paint(t, size), turns) for t in times])
    source = f"-f rawvideo -pix_fmt rgb24 -s {frames.shape[2]}x{frames.shape[1]} -r {fps} -i -"
    ffmpeg(*source.split(), *options.split(), path, stdin=frames.tobytes())
    return expect(times, count / Fraction(fps), size)


def expect(times, duration, size=SIZE) -> dict:
    """What sampling should give, for frames painted with `times` and shown from times[0]."""
    ticks = [times[0] + Fraction(k, SAMPLE_FPS) for k in range(math.ceil(duration * SAMPLE_FPS))]
    shown = [max(t for t in times if t <= tick) for tick in ticks]
    return {
        "duration": round(float(duration), 3),
        "display_size": list(size),
        "times": [round(t * 100) / 100 for t in shown],
        "frame_interval": round(float(min(np.diff(times), default=duration)), 4),
        "colour": "sdr",
    }


def sdr(matrix: str, levels: str) -> str:
    return f"{H264} -vf scale=out_color_matrix={matrix}:out_range={levels} -colorspace {matrix} -color_range {levels}"


def hdr(transfer: str) -> str:
    """A real conversion to BT.2020, with white at 203 nits (needs the zscale filter)."""
    return (
        f"{HEVC10} -vf format=gbrp,zscale=tin=bt709:pin=bt709:rin=pc"
        f":t={transfer}:p=bt2020:m=bt2020nc:r=tv:npl=203,format=yuv420p10le"
        f" -color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc"
    )


def set_rotation(path: Path, degrees: int) -> None:
    """Write the MP4 track matrix as a phone does (ffmpeg's own option varies by version)."""
    cos, sin = {90: (0, 1), 180: (-1, 0), 270: (0, -1)}[degrees]
    matrix = np.array([cos, sin, 0, -sin, cos, 0, 0, 0, 1 << 14]) << 16
    data = bytearray(path.read_bytes())
    at = data.rindex(b"tkhd") + 44
    data[at : at + 36] = matrix.astype(">i4").tobytes()
    path.write_bytes(data)


def set_clean_aperture(path: Path, size: tuple[int, int], offset: tuple[int, int] = (0, 0)) -> None:
    """Have an H.264 MP4 or MOV file show only `size` pixels, centred `offset` from the middle."""
    box = struct.pack(">I4s8i", 40, b"clap", *(part for number in (*size, *offset) for part in (number, 1)))
    data = bytearray(path.read_bytes())
    at = data.rindex(b"moov")
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.index(parent, at) - 4
        length = int.from_bytes(data[at : at + 4])
        data[at : at + 4] = (length + len(box)).to_bytes(4)
    data[at + length : at + length] = box
    path.write_bytes(data)


def make_all(out: Path) -> dict[str, dict]:
    out.mkdir(parents=True, exist_ok=True)
    expected: dict[str, dict] = {}

    def add(name, options=H264, **kwargs):
        expected[name] = encode(out / name, options, **kwargs)
        return expected[name]

    # Codecs and containers.
    add("h264_bframes.mp4")
    add("h264_ntsc_audio.mp4", f"{TONE.format(4)} {H264}", fps="30000/1001", count=119)
    add("h264_open_gop.mp4", f"{X264}:open-gop=1 -pix_fmt yuv420p")
    add("h264_25fps.mov", fps=25, count=100)
    add("audio_longer.mp4", f"{TONE.format(7)} {H264}")
    add("hevc_10bit.mp4", HEVC10)
    add("vp9.webm", "-c:v libvpx-vp9 -crf 20 -b:v 0 -cpu-used 5 -g 30 -pix_fmt yuv420p")
    add("av1.mp4", "-c:v libaom-av1 -crf 20 -cpu-used 8 -g 30 -pix_fmt yuv420p")
    add("mpeg4.avi", "-c:v mpeg4 -q:v 3 -bf 2")
    add("h264.avi")
    add("mjpeg.avi", "-c:v mjpeg -q:v 4 -pix_fmt yuvj420p", fps=15, count=60)
    add("start_offset.ts", f"{H264} -output_ts_offset 600")
    add("no_duration.mkv", f"{H264} -live 1")
    add("fragmented.mp4", f"{H264} -movflags frag_keyframe+empty_moov")
    add("animation.gif", "-vf split[a][b];[a]palettegen[p];[b][p]paletteuse", fps=10, count=40)
    add("vidéo 日本語 (1).mp4")

    # Geometry.
    for degrees in (90, 180, 270):
        size = SIZE if degrees == 180 else SIZE[::-1]
        add(f"rotate_{degrees}.mp4", size=size, turns=degrees // 90)
        set_rotation(out / f"rotate_{degrees}.mp4", degrees)
    add("anamorphic.mp4", f"{H264} -vf scale=128:128,setsar=3/2")
    add("odd_size.webm", "-c:v libvpx-vp9 -crf 20 -b:v 0 -cpu-used 5 -pix_fmt yuv420p", size=(191, 127))
    # Both fields show the same instant, so that the time stays readable.
    add("interlaced.mp4", f"{H264} -vf setfield=tff -flags +ildct+ilme")

    # Colour.
    add("greyscale.mp4", f"{X264} -pix_fmt gray")["colour"] = "grey"
    add("bt601.mp4", sdr("smpte170m", "tv"))
    add("bt709.mp4", sdr("bt709", "tv"))
    add("bt709_full.mp4", sdr("bt709", "pc"))
    add("hdr_pq.mp4", hdr("smpte2084"))["colour"] = "hdr"
    add("hdr_hlg.mp4", hdr("arib-std-b67"))["colour"] = "hdr"

    # Timing.
    add("single_frame.mp4", count=1)
    add("short_0.2s.mp4", count=6)
    add("one_fps.mp4", fps=1, count=4)

    kept = [Fraction(n, 30) for n in (*range(30), 120, *range(210, 240))]
    keep = r"select=lt(n\,30)+eq(n\,120)+gte(n\,210)"
    for name in ("vfr_screen.mp4", "vfr_screen.mkv"):
        encode(out / name, f"{H264} -vf {keep} -vsync vfr", count=240)
        expected[name] = expect(kept, 8)

    plain = out / "h264_bframes.mp4"
    ffmpeg("-ss", "1.5", "-i", plain, "-c", "copy", out / "edit_list.mp4")
    expected["edit_list.mp4"] = expect([Fraction(n, 30) for n in range(45, 120)], 2.5)

    joined, halves = out / "resolution_change.ts", []
    for start, size in ((0, SIZE), (2, (288, 192))):
        encode(joined, f"{H264} -output_ts_offset {10 + start}", count=60, start=start, size=size)
        halves.append(joined.read_bytes())
    joined.write_bytes(b"".join(halves))
    expected[joined.name] = dict(expected[plain.name])

    # Cover art. Muxers write it last; in MP4 it is listed first if its box precedes the track's.
    cover, name = out / "cover.jpg", "cover_art_first.mp4"
    encode(cover, "-pix_fmt yuvj420p", count=1, start=40)
    ffmpeg("-i", plain, "-i", cover, *"-map 0 -map 1 -c copy -disposition:1 attached_pic".split(), out / name)
    data = (out / name).read_bytes()
    track, tags = data.rindex(b"trak") - 4, data.rindex(b"udta") - 4
    (out / name).write_bytes(data[:track] + data[tags:] + data[track:tags])
    expected[name] = dict(expected[plain.name])

    # Files to refuse.
    def refuse(name, reason, content=None):
        if content is not None:
            (out / name).write_bytes(content)
        expected[name] = {"refuse": reason}

    refuse("zero_bytes.mp4", "empty", b"")
    refuse("text.mp4", "not_a_video", b"<html><body>404 Not Found</body></html>\n")
    for name, flags, reason in (
        ("truncated.mp4", "", "not_a_video"),
        ("truncated_faststart.mp4", "-movflags +faststart", "truncated"),
        ("truncated.mkv", "", "truncated"),
    ):
        encode(out / name, f"{H264} {flags}")
        data = (out / name).read_bytes()
        refuse(name, reason, data[: len(data) * 2 // 3])
    ffmpeg(*TONE.format(2).split(), out / "audio_only.mp4")
    refuse("audio_only.mp4", "no_video_stream")
    attach = "-map 0 -map 1 -c:v copy -disposition:1 attached_pic".split()
    ffmpeg(*TONE.format(2).split(), "-i", cover, *attach, out / "audio_with_cover.mp4")
    refuse("audio_with_cover.mp4", "no_video_stream")
    cover.unlink()

    too_big = [name for name in expected if (out / name).stat().st_size > MAX_BYTES]
    if too_big:
        raise RuntimeError(f"over {MAX_BYTES} bytes: {too_big}")
    text = json.dumps(expected, indent=1, ensure_ascii=False)
    (out / "expected.json").write_text(text + "\n", encoding="utf-8")
    return expected


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(f"wrote {len(make_all(Path(sys.argv[1])))} files to {sys.argv[1]}")
