"""Write parts of videos as a timeline for an editor's program. All use of OpenTimelineIO."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import opentimelineio as otio
from opentimelineio.opentime import RationalTime, TimeRange

from vidcap.console import printable
from vidcap.media.pyav.probe import probe
from vidcap.media.pyav.source import read_source
from vidcap.text.tokens import one_line

log = logging.getLogger(__name__)
_RATES = [*map(Fraction, (24, 25, 30, 48, 50, 60)), *(Fraction(1000 * rate, 1001) for rate in (24, 30, 48, 60))]
_ROUNDED = 6e-4  # seconds by which a time that was given to the millisecond may be early


@dataclass(frozen=True)
class Reel:
    """A video, as an editor's program counts its frames."""

    path: Path
    rate: Fraction  # one that timecode has
    drops: bool  # its timecode is drop-frame
    first: int  # the count at its first frame
    frames: int
    lead: float  # seconds of a player's clock before that frame
    size: tuple[int, int]
    has_sound: bool


@dataclass(frozen=True)
class Event:
    reel: Reel
    start: float | None  # seconds; None for all of the video
    end: float | None

    def frames(self) -> tuple[int, int]:
        """The count of the frame that is on screen at the start, and how many there are."""
        reel = self.reel
        first = min(max(0, math.floor(((self.start or 0) - reel.lead + _ROUNDED) * reel.rate)), reel.frames - 1)
        last = reel.frames if self.end is None else min(reel.frames, round((self.end - reel.lead) * reel.rate))
        return reel.first + first, max(1, last - first)


def read_reel(path: Path) -> Reel:
    source = read_source(path, probe(path, lambda: None))
    rate, timeline = _timecode_rate(source.rate), source.timeline
    lead, first, drops = float(timeline.lead * timeline.unit), 0, False
    if source.timecode:
        try:
            first = round(otio.opentime.from_timecode(source.timecode, float(rate)).value)
            drops = ";" in source.timecode
        except ValueError:
            log.warning("%s: its timecode, %s, does not fit its rate, so it counts from 0.", path, source.timecode)
    frames = max(1, round((timeline.length - lead) * rate))
    return Reel(path, rate, drops, first, frames, lead, source.size, any(source.sounds))


def _timecode_rate(rate: Fraction) -> Fraction:
    """The nearest. A slower video is counted in a multiple of its rate, and a faster one in a fraction of it."""
    scales = [Fraction(times) if rate < 23 else Fraction(1, times) for times in range(1, 6)]
    fits = (min(_RATES, key=lambda known: abs(known - rate * scale)) for scale in scales)
    close = (known for known, scale in zip(fits, scales, strict=True) if abs(known / (rate * scale) - 1) < 0.06)
    return next(close, Fraction(30))


def timeline_files(events: Sequence[Event], path: Path) -> dict[Path, str]:
    """One after another, in the format of `path`. An EDL has one rate, so events at other rates get further files."""
    name, suffix = _plain(path.stem), path.suffix.lower()
    if suffix != ".edl":
        adapter = "otio_json" if suffix == ".otio" else "fcp_xml"
        return {path: otio.adapters.write_to_string(_timeline(events, name), adapter)}
    groups = defaultdict(list)
    for event in events:
        groups[f"{float(event.reel.rate):.5g}{'df' if event.reel.drops else 'fps'}"].append(event)
    return {
        path.with_stem(f"{path.stem}-{kind}") if number else path: _edl(group, name)
        for number, (kind, group) in enumerate(groups.items())
    }


def _timeline(events: Sequence[Event], name: str) -> otio.schema.Timeline:
    first = events[0].reel
    picture = {"samplecharacteristics": {"width": str(first.size[0]), "height": str(first.size[1])}}
    timeline = otio.schema.Timeline(
        name,
        global_start_time=RationalTime(0, float(first.rate)),
        metadata={"fcp_xml": {"media": {"video": {"format": picture}}}},
    )
    video, audio = otio.schema.Track("V1"), otio.schema.Track("A1", kind=otio.schema.TrackKind.Audio)
    for event in events:
        video.append(clip := _clip(event, float(event.reel.rate)))
        sound = _clip(event, float(event.reel.rate))
        sound.metadata["fcp_xml"] = {"sourcetrack": {"mediatype": "audio", "trackindex": "1"}}
        audio.append(sound if event.reel.has_sound else otio.schema.Gap(duration=clip.duration()))
    timeline.tracks.extend([video, audio] if any(event.reel.has_sound for event in events) else [video])
    return timeline


def _clip(event: Event, rate: float) -> otio.schema.Clip:
    reel, (first, frames) = event.reel, event.frames()
    reference = otio.schema.ExternalReference(
        reel.path.as_uri(),
        TimeRange(RationalTime(reel.first, rate), RationalTime(reel.frames, rate)),
        {"fcp_xml": {"timecode": {"displayformat": "DF" if reel.drops else "NDF"}}},
    )
    reference.name = _plain(reel.path.name)
    return otio.schema.Clip(reference.name, reference, TimeRange(RationalTime(first, rate), RationalTime(frames, rate)))


def _edl(events: Sequence[Event], name: str) -> str:
    """The adapter takes all NTSC timecode for drop-frame, and writes neither that choice nor the sound."""
    reel, track = events[0].reel, otio.schema.Track()
    rate = float(reel.rate if reel.drops else math.ceil(reel.rate))
    for event in events:
        track.append(clip := _clip(event, rate))
        clip.metadata["cmx_3600"] = {"reel": re.sub(r"[^A-Za-z0-9]", "", event.reel.path.stem)[:8].upper()}
        if clip.metadata["cmx_3600"]["reel"] in ("", "BL", "BLACK", "BARS"):  # the last three stand for no file
            clip.metadata["cmx_3600"]["reel"] = "AX"
    text = otio.adapters.write_to_string(otio.schema.Timeline("", [track]), "cmx_3600", rate=rate)
    channels = ("AA/V" if event.reel.has_sound else "V   " for event in events)
    text = re.sub(r"(?m)^(\d+ +\w+ +)V   ", lambda found: found[1] + next(channels), text)
    return f"TITLE: {name}\nFCM: {'DROP' if reel.drops else 'NON-DROP'} FRAME\n\n{text}"


def _plain(name: str) -> str:
    return printable(one_line(name))
