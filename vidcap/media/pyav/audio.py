"""What a film's sound tracks are, and a change of tempo for a short piece of sound."""

import gc
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np

from vidcap.media.pyav.container import open_video
from vidcap.media.pyav.source import Source


@dataclass(frozen=True)
class Track:
    number: int  # among the audio streams
    channels: int
    language: str
    start: float  # seconds, on a player's clock


def read_tracks(source: Source) -> list[Track]:
    """Those that hold any sound. First is the one that a player would choose, unless it is described already."""
    flags, ranked = av.stream.Disposition, []
    for number in (number for number, codec in enumerate(source.sounds) if codec):
        with open_video(source.path) as picture:
            container = picture.container
            assert isinstance(container, av.container.InputContainer)
            stream = container.streams.audio[number]
            if first := _first_frame(container, stream):
                timeline, stamp = source.timeline, (first.pts or 0) * Fraction(first.time_base or 0)
                start = float(timeline.seconds(0) + stamp)
                track = Track(number, first.layout.nb_channels, stream.language or "und", start)
                rank = bool(stream.disposition & flags.visual_impaired), not stream.disposition & flags.default, number
                ranked.append((rank, track))
    return [track for _, track in sorted(ranked)]


def _first_frame(container: av.container.InputContainer, stream: av.AudioStream) -> av.AudioFrame | None:
    for packet in container.demux(stream):
        try:
            for frame in packet.decode():
                return frame
        except av.InvalidDataError:  # a broadcast recording may start inside a frame
            continue
    return None


def retimed(samples: np.ndarray, rate: int, new_rate: int, tempo: float = 1) -> np.ndarray:
    """Mono float samples at another rate, and `tempo` times as fast at the same pitch."""
    try:
        return _filtered(samples, rate, new_rate, tempo)
    finally:
        gc.collect(1)  # PyAV's graph is a cycle that holds megabytes, and little else here sets off a collection


def _filtered(samples: np.ndarray, rate: int, new_rate: int, tempo: float) -> np.ndarray:
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_abuffer(format="flt", layout="mono", sample_rate=rate, time_base=Fraction(1, rate)),
        *([graph.add("atempo", str(tempo))] if tempo != 1 else []),
        graph.add("aformat", f"sample_fmts=flt:sample_rates={new_rate}"),
        graph.add("abuffersink"),
    ).configure()
    padded = np.pad(samples, (0, rate // 4))  # atempo can lose the very end
    frame = av.AudioFrame.from_ndarray(padded[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = rate, 0
    graph.push(frame)
    graph.push(None)
    pieces = []
    while True:
        try:
            pieces.append(graph.pull().to_ndarray()[0])
        except av.EOFError:
            return np.concatenate(pieces)[: round(len(samples) / rate / tempo * new_rate)]
