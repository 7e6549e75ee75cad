"""Write parts of a video as MP4 files of their own: exact to the frame, as a player shows them, and with sound."""

import gc
import io
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, groupby, islice
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from vidcap.configs.shapes import Framing
from vidcap.errors import VideoError
from vidcap.files import replacing, write_bytes
from vidcap.media.images import to_jpeg
from vidcap.media.pyav import frames_at
from vidcap.media.pyav.excerpt_sound import RATE, sounds_of
from vidcap.media.pyav.picture import Screen, is_plain
from vidcap.media.pyav.probe import probe
from vidcap.media.pyav.source import Source, read_source
from vidcap.media.sampling import Beat

X264 = {"preset": "superfast", "crf": "18"}
PREVIEW = 160, 90  # the most width and height of each of a preview's three frames
_ROUNDED = Fraction(6, 10_000)  # seconds by which a time that was given to the millisecond may be early


@dataclass(frozen=True)
class Excerpt:
    path: Path
    start: Fraction  # when its first frame comes on screen in the video
    frames: int
    rate: Fraction
    framing: Framing
    preview: Path | None = None  # a JPEG file of its first, middle and last frames

    def times(self, source: Source) -> list[Fraction]:
        """Half a frame late, so that each is the nearest, and a phone's uneven times drop and repeat none."""
        first = self.start + 1 / (2 * max(self.rate, source.rate))
        return [first + number / self.rate for number in range(self.frames)]


def write_excerpts(excerpts: Sequence[Excerpt], video: Path, beat: Beat) -> Iterator[float]:
    """A Task's work, which yields after each. They are in order, and do not overlap."""
    return _write_all(excerpts, read_source(video, probe(video, beat)), beat)


def write_moment(path: Path, start: float, end: float, video: Path, beat: Beat) -> Iterator[float]:
    """A Task's work: from the frame that is on screen at `start`, at the video's own rate and size."""
    source = read_source(video, probe(video, beat))
    timeline, asked = source.timeline, Fraction(max(0, start)).limit_denominator(100_000) + _ROUNDED
    if start >= timeline.length:
        raise VideoError("it has no frames at that time.")
    first = timeline.seconds(timeline.stamps[timeline.numbers([asked])[0]]) + timeline.rounding
    first = max(first, asked - 1 / source.rate)  # one frame of a screen recording may stay for minutes
    frames = max(1, round((min(end, timeline.length) - first) * source.rate))
    return _write_all([Excerpt(path, first, frames, source.rate, Framing.whole(source.size))], source, beat)


def _write_all(excerpts: Sequence[Excerpt], source: Source, beat: Beat) -> Iterator[float]:
    times = [time for excerpt in excerpts for time in excerpt.times(source)]
    shown = frames_at(source.path, source.timeline, times, beat, sparse=True)
    sounds = sounds_of(source, [(excerpt.start, excerpt.frames / excerpt.rate) for excerpt in excerpts], beat)
    for excerpt, sound in zip(excerpts, sounds, strict=True):
        frames = islice(shown, excerpt.frames)
        first, stream = next(frames)
        own = chain([first], (frame for frame, _ in frames))
        pictures = _pictures(_deinterlaced(own) if first.interlaced_frame else own, first, stream, excerpt.framing)
        _write(excerpt, pictures, sound, beat)
        gc.collect(1)  # PyAV's objects are cycles that hold megabytes
        yield float(excerpt.start)


def _pictures(
    frames: Iterator[av.VideoFrame], first: av.VideoFrame, stream: av.VideoStream, framing: Framing
) -> Iterator[av.VideoFrame]:
    """Most video needs only cropping and scaling. Any other goes by way of what a player shows."""
    screen, scaler, shown = Screen(first, stream), VideoReformatter(), None
    (left, top, width, height), (to_width, to_height) = framing.window, framing.size
    is_direct = is_plain(first, stream) and first.color_range != ColorRange.JPEG and not (width % 2 or height % 2)
    across, down = to_width / width, to_height / height
    left_out, top_out = int(left * across), int(top * down)
    whole = (
        max(left_out + to_width, round(screen.size[0] * across)),
        max(top_out + to_height, round(screen.size[1] * down)),
    )
    screen = screen.resized(*whole, "BICUBIC")
    for frame in frames:
        if frame is not shown and is_direct:
            cropped = _cropped(frame.reformat(first.width, first.height, "yuv420p"), framing.window)
            picture = scaler.reformat(cropped, to_width, to_height, interpolation="BICUBIC", threads=1)
        elif frame is not shown:
            picture = _from_rgb(screen.show(frame)[top_out:, left_out:][:to_height, :to_width], scaler)
        shown = frame
        yield picture


def _cropped(frame: av.VideoFrame, window: tuple[int, int, int, int]) -> av.VideoFrame:
    """A copy, which also sheds the frame's type, by which an encoder would be bound."""
    copy = av.VideoFrame(window[2], window[3], "yuv420p")
    for source, target, shrink in zip(frame.planes, copy.planes, (1, 2, 2), strict=True):
        left, top, width, height = (number // shrink for number in window)
        _levels(target)[:, :width] = _levels(source)[top : top + height, left : left + width]
    for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
        setattr(copy, tag, getattr(frame, tag))
    return copy


def _levels(plane: av.video.plane.VideoPlane) -> np.ndarray:
    return np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)


def _from_rgb(rgb: np.ndarray, scaler: VideoReformatter) -> av.VideoFrame:
    """With the matrix that a reader which ignores tags assumes at this size."""
    matrix = Colorspace.ITU709 if min(rgb.shape[:2]) >= 720 else Colorspace.ITU601
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
    picture = scaler.reformat(
        frame, format="yuv420p", dst_colorspace=matrix, dst_color_range=ColorRange.MPEG, threads=1
    )
    picture.color_primaries, picture.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    return picture


def _deinterlaced(frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """One for each. A broadcast may change its size midway."""
    for (width, height, name), run in groupby(frames, lambda frame: (frame.width, frame.height, frame.format.name)):
        graph = av.filter.Graph()
        source = graph.add_buffer(width=width, height=height, format=av.VideoFormat(name), time_base=Fraction(1, 1000))
        graph.link_nodes(source, graph.add("bwdif", "mode=send_frame"), graph.add("buffersink")).configure()
        for frame in chain(run, [None]):
            graph.vpush(frame)
            with suppress(av.BlockingIOError, av.EOFError):
                while True:
                    yield graph.vpull()


def _write(excerpt: Excerpt, pictures: Iterator[av.VideoFrame], sound: bytes | None, beat: Beat) -> None:
    first, previews, options = next(pictures), [], {"movflags": "+faststart"}
    with replacing(excerpt.path) as temporary, av.open(f"file:{temporary}", "w", "mp4", options) as container:
        video = container.add_stream("libx264", excerpt.rate, X264 | {"threads": "1"})
        assert isinstance(video, av.VideoStream)
        for name in ("width", "height", "colorspace", "color_range", "color_primaries", "color_trc"):
            setattr(video.codec_context, name, getattr(first, name))
        heard = _copied(sound, container) if sound else deque()
        for number, picture in enumerate(chain([first], pictures)):
            picture.pts, picture.time_base = number, 1 / excerpt.rate
            container.mux(video.encode(picture))
            beat()
            if excerpt.preview:
                previews += [picture] * (0, excerpt.frames // 2, excerpt.frames - 1).count(number)
            while heard and heard[0][0] <= number / excerpt.rate:
                container.mux(heard.popleft()[1])
        container.mux([*video.encode(None), *(packet for _, packet in heard)])
    if excerpt.preview:
        write_bytes(excerpt.preview, to_jpeg(np.hstack([_small(picture) for picture in previews])))


def _copied(sound: bytes, container: av.container.OutputContainer) -> deque[tuple[Fraction, av.Packet]]:
    """Add a stream for it. Returns the packets that are to go there, with their times."""
    with av.open(io.BytesIO(sound), "r", "mp4") as file:
        (own,) = file.streams.audio
        stream, packets = container.add_stream_from_template(own), [each for each in file.demux(own) if each.size]
    for packet in packets:
        packet.stream = stream
    return deque((Fraction(packet.pts or 0, RATE), packet) for packet in packets)


def _small(picture: av.VideoFrame) -> np.ndarray:
    scale = min(PREVIEW[0] / picture.width, PREVIEW[1] / picture.height)
    width, height = (max(2, int(scale * side)) for side in (picture.width, picture.height))
    return picture.reformat(width, height, "rgb24", interpolation="AREA", threads=1).to_ndarray()
