"""A video as the source of a new file: what its streams are, and its picture at a steady rate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from vidcap.media.pyav import read
from vidcap.media.pyav.colour import has_usual_matrix
from vidcap.media.pyav.container import crop_of, damaged, decoded, format_of, open_video, packets
from vidcap.media.pyav.picture import Screen, has_alpha, is_upright
from vidcap.media.pyav.probe import Probe, probe

_SLOWEST, _FASTEST = 10, 240  # frames a second; at a slower rate, a cue drawn into the picture would be late


@dataclass(frozen=True)
class Source:
    path: Path
    container: str
    number: int  # the picture's, among the video streams
    codec: str
    pixel_format: str
    turned: bool  # by the container's tags
    cropped: bool
    transparent: bool
    interlaced: bool
    usual_matrix: bool
    captioned: bool  # the picture's own bitstream holds closed captions, as in American television
    sounds: tuple[str | None, ...]  # each audio stream's codec; None if it has no decoder
    rate: Fraction
    timeline: Probe
    size: tuple[int, int]  # the width and height that a player shows
    timecode: str | None  # of the first frame, as a camera or an editor's program wrote it

    @property
    def zero(self) -> float:
        """The time in the file at which a player's clock starts."""
        return float((int(self.timeline.stamps[0]) - self.timeline.lead) * self.timeline.unit)

    def frames(self, seconds: float) -> Iterator[np.ndarray]:
        """What a player shows from 0 on, `rate` times a second. The last frame stays until `seconds` are over."""
        total = max(1, round(seconds * self.rate))
        # In the middle of each period, so that a phone's slightly uneven times drop and repeat no frame.
        times = [(2 * number + 1) / (2 * self.rate) for number in range(total)]
        return (frame.rgb for frame in read(self.path, self.timeline, times, lambda: None))


def read_source(path: Path, timeline: Probe | None = None) -> Source:
    timeline = timeline or probe(path, lambda: None, least_lead=Fraction(0))  # a shift would be heard against the sound
    with open_video(path) as stream:
        first = next(decoded(stream, packets(stream, lambda: None)), None)
        if first is None:
            raise damaged("no frame decodes")
        return Source(
            path,
            container=format_of(stream),
            number=[each.index for each in stream.container.streams.video].index(stream.index),
            codec=stream.codec_context.codec.canonical_name,
            pixel_format=first.format.name,
            turned=not is_upright(first),
            cropped=any(crop_of(stream)),
            transparent=has_alpha(first),
            interlaced=first.interlaced_frame,
            usual_matrix=has_usual_matrix(first),
            captioned=first.side_data.get("A53_CC") is not None,
            sounds=tuple(map(_sound_codec, stream.container.streams.audio)),
            rate=_steady_rate(stream, timeline),
            timeline=timeline,
            size=Screen(first, stream).size,
            timecode=_timecode(stream),
        )


def _timecode(stream: av.VideoStream) -> str | None:
    """MOV and MP4 keep it in a track of its own, and other formats in a tag."""
    tags = [stream.metadata, stream.container.metadata, *(each.metadata for each in stream.container.streams)]
    return next((value for each in tags for name, value in each.items() if name.lower() == "timecode"), None)


def _sound_codec(stream: av.AudioStream) -> str | None:
    """MP3 below 16 kHz has a name of its own: it is an unofficial extension, which MP4 does not allow."""
    if not ((context := stream.codec_context) and context.sample_rate):
        return None
    name = context.codec.canonical_name
    return "mpeg-2.5" if name == "mp3" and context.sample_rate < 16_000 else name


def _steady_rate(stream: av.VideoStream, timeline: Probe) -> Fraction:
    """The stated rate, unless the frames' own times belie it. A very slow one is multiplied."""
    rate = Fraction(stream.guessed_rate or 25)
    if len(steps := np.diff(np.unique(timeline.stamps))):
        found = 1 / (int(np.percentile(steps, 25)) * timeline.unit)
        rate = rate if 0.8 < rate / found < 1.25 else found
    return min(rate * math.ceil(_SLOWEST / rate), Fraction(_FASTEST))
