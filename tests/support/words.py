"""Generated videos that say things, in the real voice, or have things written on them."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tests.support.awkward import ffmpeg
from tests.support.speech import loaded_voice
from vidcap.configs.pretrained import DEFAULT_VOICE
from vidcap.media.pyav import write_video
from vidcap.media.pyav.audio import retimed
from vidcap.text.formats import clock

RATE = 16_000
WEATHER = "The weather will be cold and windy tomorrow."
TRAIN = "Please take the morning train to London."


@cache
def spoken(text):
    voice = loaded_voice(DEFAULT_VOICE)
    return retimed(voice.speak(text), voice.sample_rate, RATE)


def sound_of(seconds, lines):
    """Each of `lines` is said from its time on."""
    samples = np.zeros(round(seconds * RATE), np.float32)
    for start, text in lines.items():
        samples[round(start * RATE) :][: len(spoken(text))] = 0.5 * spoken(text)
    return samples


def recording(path, *tracks, options=""):
    """A sound file or a grey video, by its extension. Each track is (samples,) or (samples, channels)."""
    path, arguments = Path(path), []
    path.parent.mkdir(exist_ok=True)
    for number, samples in enumerate(tracks):
        samples.astype("<f4").tofile(f"{number}.raw")
        arguments += f"-f f32le -ar {RATE} -ac {samples[0].size} -i {number}.raw".split()
    if has_picture := path.suffix in (".mp4", ".mkv", ".mov", ".ts"):
        arguments += f"-f lavfi -i color=gray:s=64x48:r=4:d={len(tracks[0]) / RATE}".split()
    maps = [word for number in range(len(tracks) + has_picture) for word in ("-map", number)]
    ffmpeg(*arguments, *maps, *options.split(), path)
    return path


def subtitles(path, *cues):
    """An SRT file of (start, end, text)."""
    blocks = (f"{n}\n{clock(a, ',')} --> {clock(b, ',')}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, 1))
    Path(path).write_text("".join(blocks), encoding="utf-8")
    return Path(path)


def titled_video(path, seconds, *titles, colour=(70, 90, 120), fps=4):
    """Each title is (start, end, text, place, size). Stripes move behind them."""

    def frame(time):
        stripes = 25 * ((np.arange(320) + round(60 * time)) // 40 % 2)
        image = Image.fromarray((np.tile(colour, (180, 320, 1)) + stripes[:, None]).clip(0, 255).astype(np.uint8))
        for start, end, text, place, size in titles:
            if start <= time < end:
                ImageDraw.Draw(image).text(place, text, "white", ImageFont.load_default(size))
        return np.asarray(image)

    write_video(Path(path), (frame(number / fps) for number in range(round(seconds * fps))), fps)
    return Path(path)
