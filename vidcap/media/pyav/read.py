"""Decode any video in one forward pass, holding two frames at a time."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av

from vidcap.media.pyav.container import damaged, decoded, open_video, packets
from vidcap.media.pyav.picture import Screen
from vidcap.media.pyav.probe import Probe
from vidcap.media.pyav.sparse import is_sparse, sparse_frames
from vidcap.media.sampling import Beat, Frame, on_screen

# Field-coded and packed streams yield slightly fewer frames than packets.
_MISSING_AT_END = 8


def read(path: Path, probe: Probe, times: list[Fraction], beat: Beat) -> Iterator[Frame]:
    done = 0
    if is_sparse(probe, times):
        with open_video(path) as stream:
            for frame in _shown(zip(times, sparse_frames(stream, probe, times, beat), strict=False), stream):
                done += 1
                yield frame
    if rest := times[done:]:
        with open_video(path) as stream:
            yield from _shown(on_screen(_timed_frames(stream, probe, rest, beat), rest), stream)


def _shown(samples: Iterable[tuple[Fraction, av.VideoFrame]], stream: av.VideoStream) -> Iterator[Frame]:
    screen = shown = None
    for time, frame in samples:
        screen = screen or Screen(frame, stream)
        if frame is not shown:
            shown, rgb = frame, screen.show(frame)
        yield Frame(float(time), rgb)


def _timed_frames(
    stream: av.VideoStream, probe: Probe, times: list[Fraction], beat: Beat
) -> Iterator[tuple[Fraction, av.VideoFrame]]:
    fed = _needed(stream, probe, times, beat) if probe.skippable else packets(stream, beat)
    stamp = None
    for number, frame in enumerate(decoded(stream, fed)):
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
    last = probe.stamps[probe.numbers(times)[-1]] if probe.skippable else probe.stamps[-1]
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
