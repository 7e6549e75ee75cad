"""Read and write frames. This package holds all use of PyAV.

Any video is read in one forward pass, holding two frames at a time. Samples that lie far apart are reached by decoding
only from the key frame before each.
"""

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np

from vidcap.files import replacing
from vidcap.media.pyav.container import damaged, decoded, decoder_of, open_video, packets
from vidcap.media.pyav.picture import Screen
from vidcap.media.pyav.probe import Probe
from vidcap.media.sampling import Beat, Frame, on_screen

# Field-coded and packed streams yield slightly fewer frames than packets.
_MISSING_AT_END = 8
_LEAST_GAP = 5  # seconds between samples; key frames are seldom much further apart


def read(path: Path, probe: Probe, times: list[Fraction], beat: Beat) -> Iterator[Frame]:
    screen = shown = None
    for time, (frame, stream) in zip(times, frames_at(path, probe, times, beat, is_sparse(probe, times)), strict=True):
        screen = screen or Screen(frame, stream)
        if frame is not shown:
            shown, rgb = frame, screen.show(frame)
        yield Frame(float(time), rgb)


def frames_at(
    path: Path, probe: Probe, times: list[Fraction], beat: Beat, sparse: bool
) -> Iterator[tuple[av.VideoFrame, av.VideoStream]]:
    """The frame on screen at each time. With `sparse`, those between key frames that no time needs are passed over."""
    done = 0
    if sparse and len(probe.entries) > 1 and not probe.counted:
        with open_video(path) as stream:
            for frame in sparse_frames(stream, probe, times, beat):
                done += 1
                yield frame, stream
    if rest := times[done:]:
        with open_video(path) as stream:
            yield from ((frame, stream) for _, frame in on_screen(timed_frames(stream, probe, rest, beat), rest))


def timed_frames(
    stream: av.VideoStream, probe: Probe, times: list[Fraction] | None, beat: Beat, threads: int = 1
) -> Iterator[tuple[Fraction, av.VideoFrame]]:
    """Every frame with its start or, given `times`, at least those that are on screen then."""
    fed = _needed(stream, probe, times, beat) if times and probe.skippable else packets(stream, beat)
    stamp = None
    for number, frame in enumerate(decoded(stream, fed, threads)):
        if probe.counted:
            stamp = int(probe.stamps[min(number, len(probe.stamps) - 1)])
        elif frame.pts is not None:
            stamp = frame.pts
        else:  # MPEG program streams stamp only some frames
            stamp = int(probe.stamps[0]) if stamp is None else stamp + (frame.duration or probe.last_length)
        if frame.is_corrupt:
            raise damaged(f"the frame at {abs(float(probe.seconds(stamp))):.1f} s has errors")
        yield probe.seconds(stamp), frame
    if stamp is None:
        raise damaged("no frame decodes")
    last = probe.stamps[probe.numbers(times)[-1]] if times and probe.skippable else probe.stamps[-1]
    if ((probe.stamps > stamp) & (probe.stamps <= last)).sum() > (0 if probe.skippable else _MISSING_AT_END):
        raise damaged(f"no frame decodes after {float(probe.seconds(stamp)):.1f} s")


def _needed(stream: av.VideoStream, probe: Probe, times: list[Fraction], beat: Beat) -> Iterator[av.Packet]:
    """Spare the decoder the frames that no sample shows and no sample is predicted from."""
    wanted = set(probe.stamps[probe.numbers(times)].tolist())
    left = Counter(bisect_right(probe.keys, stamp) for stamp in probe.stamps.tolist() if stamp in wanted)
    for number, packet in enumerate(packets(stream, beat)):
        group = bisect_right(probe.keys, packet.pts or 0)
        # Only the first packet names the encoder, whose known bugs the decoder makes up for. And an edit list hides
        # frames before the first key that it shows.
        if left[group] or not number or (probe.keys and not group):
            left[group] -= packet.pts in wanted
            stream.codec_context.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
            yield packet


def is_sparse(probe: Probe, times: list[Fraction]) -> bool:
    return probe.duration > _LEAST_GAP * len(times)


def sparse_frames(stream: av.VideoStream, probe: Probe, times: list[Fraction], beat: Beat) -> Iterator[av.VideoFrame]:
    """The frame for each time, up to the first that does not come out whole: some key frames need what came before."""
    wanted = deque(probe.stamps[probe.numbers(times)].tolist())
    shown = set(wanted)
    decoder, entry, skipped, whole = decoder_of(stream), None, False, True
    with suppress(av.FFmpegError):
        for number, packet in enumerate(chain(packets(stream, beat), [None])):
            if packet is not None and packet.is_keyframe and packet.pts is not None:
                entry = packet.pts
            needed = probe.entries[max(0, bisect_right(probe.entries, wanted[0]) - 1)]
            # The first packet is always read, as it names the encoder.
            if number and entry is not None and entry < needed and needed > probe.entries[0]:
                skipped = True
                continue
            if skipped:
                decoder.flush_buffers()
                skipped = whole = False
            if probe.skippable and packet is not None:
                decoder.skip_frame = "DEFAULT" if packet.pts in shown else "NONREF"
            for frame in decoder.decode(packet):
                # With intra refresh, a "key frame" renews only a strip of the picture.
                whole = whole or (frame.pts == needed and frame.pict_type == av.video.frame.PictureType.I)
                if (
                    frame.pts is None
                    or frame.pts > wanted[0]
                    or (frame.pts >= needed and (frame.is_corrupt or not whole))
                ):
                    return
                while frame.pts == wanted[0]:
                    yield frame
                    wanted.popleft()
                    if not wanted:
                        return


def write_video(path: Path, frames: Iterable[np.ndarray], fps: int) -> None:
    """`frames` are (height, width, 3) uint8, with even sides."""
    with replacing(path) as temporary, av.open(f"file:{temporary}", "w", format="mp4") as container:
        stream = container.add_stream("libx264", fps, {"preset": "veryfast", "threads": "1"})
        assert isinstance(stream, av.VideoStream)
        for number, rgb in enumerate(frames):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = rgb.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(stream.encode(None))
