"""Generated films with dialogue, which the real voice speaks."""

from functools import cache
from pathlib import Path

import av
import numpy as np

from tests.support.awkward import ffmpeg
from vidcap.configs.pretrained import DEFAULT_VOICE
from vidcap.media.pyav.audio import retimed
from vidcap.pretrained.piper import Voice
from vidcap.text.formats import vtt_cue

RATE = 48_000
HUM = 50  # hertz; below any voice


@cache
def loaded_voice(name):
    """Without its random noise, so that Whisper and the voice detector hear the same on every run."""
    voice = Voice(name)
    voice._steady.noise_scale = 0
    return voice


@cache
def _line():
    voice = loaded_voice(DEFAULT_VOICE)
    return retimed(voice.speak("Tell me what you saw down there by the old harbour"), voice.sample_rate, RATE)[
        : 2 * RATE
    ]


def talking(path, seconds, starts, options="-ac 2", hum=0.05, talk=0.4):
    """Two seconds of speech from each start, over a hum. The picture turns white at 3 s."""
    samples = hum * np.sin(2 * np.pi * HUM * np.arange(seconds * RATE) / RATE)
    for start in starts:
        samples[round(start * RATE) :][: 2 * RATE] += talk * _line()
    samples.astype("<f4").tofile("sound.raw")
    picture = rf"color=s=32x32:r=30000/1001:d={seconds},negate=enable=gte(t\,3)"
    ffmpeg(*f"-f lavfi -i {picture} -f f32le -ar {RATE} -i sound.raw -preset ultrafast {options}".split(), path)
    return Path(path)


def script(*cues):
    (path := Path("script.vtt")).write_text("WEBVTT\n\n" + "".join(vtt_cue(*cue) for cue in cues), encoding="utf-8")
    return path


def heard(path, track=0):
    """(channels, samples) at RATE, from 0 on the file's clock."""
    resampler = av.AudioResampler("fltp", rate=RATE)
    with av.open(path) as file:
        frames = list(file.decode(audio=track))
    samples = np.hstack([part.to_ndarray() for frame in frames for part in resampler.resample(frame)])
    lead = round(frames[0].time * RATE)
    return np.pad(samples, ((0, 0), (max(0, lead), 0)))[:, max(0, -lead) :]


def levels(samples, start, end):
    """Of the hum and of all that is higher, in dB."""
    part = samples[..., round(start * RATE) : round(end * RATE)]
    power = np.abs(np.fft.rfft(part * np.hanning(part.shape[-1]))) ** 2 / part.shape[-1] ** 2
    low = np.fft.rfftfreq(part.shape[-1], 1 / RATE) < 1.6 * HUM
    return tuple(10 * np.log10(power[..., band].sum() + 1e-14) for band in (low, ~low))
