"""Reach samples that lie far apart by decoding only from the key frame before each, in any codec."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain

import av

from vidcap.media.pyav.container import decoder_of, packets
from vidcap.media.pyav.probe import Probe
from vidcap.media.sampling import Beat

_LEAST_GAP = 5  # seconds between samples; key frames are seldom much further apart


def is_sparse(probe: Probe, times: list[Fraction]) -> bool:
    return len(probe.entries) > 1 and not probe.counted and probe.duration > _LEAST_GAP * len(times)


def sparse_frames(stream: av.VideoStream, probe: Probe, times: list[Fraction], beat: Beat) -> Iterator[av.VideoFrame]:
    """The frame for each time, up to the first that does not come out whole: some key frames need what came before."""
    wanted = deque(probe.stamps[probe.numbers(times)].tolist())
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
                decoder.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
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
