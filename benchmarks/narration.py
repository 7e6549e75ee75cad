"""Spoken description, from scripts.

overlaps  how much narration lies over dialogue, in real films; FILM.vtt beside one has its subtitles
words     Whisper's word error rate for the narration in their final mix
script    how much of a person's script is spoken, in a generated film whose dialogue is these subtitles, read aloud
speed     a generated ten-minute film, against the voice, the speech detector and the sound's encoding alone
memory    the peak for generated films of 10 and 100 minutes
sync      sound against picture in a generated hour with `--pause`
"""

import argparse
import itertools
import math
import random
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import psutil

import vidcap
from vidcap.configs.pretrained import DEFAULT_VOICE
from vidcap.cores import usable_cores
from vidcap.data.annotations.subtitles import read_script
from vidcap.media.pyav.audio import retimed
from vidcap.media.pyav.source import read_source
from vidcap.pipeline.commands.render import NoRoom
from vidcap.pretrained.piper import Voice
from vidcap.pretrained.silero import listen
from vidcap.text.formats import vtt_cue

RATE = 16_000
ACTOR = "en_US-john-medium"
WHO = ("A young woman", "An old man", "A tall soldier", "A small boy", "The driver", "A nurse")
DOES = ("walks slowly", "runs", "carries a lamp", "looks around", "climbs down", "waits alone")
WHERE = ("across a frozen lake", "through the busy market", "beside a broken window", "under a wooden bridge")
SENTENCES = [f"{' '.join(words)}." for words in itertools.product(WHO, DOES, WHERE)]
random.Random(0).shuffle(SENTENCES)


def ffmpeg(*arguments: object, **options) -> bytes:
    return subprocess.check_output(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], **options)


def sound(path: Path, track: int = 0) -> np.ndarray:
    return np.frombuffer(ffmpeg("-i", path, "-map", f"a:{track}", "-ac", 1, "-ar", RATE, "-f", "f32le", "-"), "<f4")


def write_script(path: Path, cues) -> Path:
    path.write_text("WEBVTT\n\n" + "".join(vtt_cue(*cue) for cue in cues))
    return path


def regular(seconds: float, every: float, texts=SENTENCES) -> list[tuple[float, float, str]]:
    starts = np.arange(0, seconds - 1, every)
    return [(start, min(start + every, seconds), text) for start, text in zip(starts, itertools.cycle(texts))]


def generated(path: Path, seconds: float, dialogue, picture: str = "r=1", channels: int = 1, beeps=()) -> Path:
    """A tiny picture, and another voice's lines over a hum. A line is slowed or hurried a little to fill its cue."""
    actor, said = Voice(ACTOR), {}
    samples = np.resize(0.02 * np.sin(2 * np.pi * 110 * np.arange(RATE, dtype="f") / RATE), int(seconds * RATE))
    for start, end, text in dialogue:
        if text not in said:
            line = actor.speak(text)
            tempo = np.clip(len(line) / actor.sample_rate / (end - start), 0.75, 2)
            said[text] = retimed(line, actor.sample_rate, RATE, tempo)
        place = samples[int(start * RATE) :][: len(said[text])]
        place += 0.5 * said[text][: len(place)]
    for start in beeps:
        samples[round(start * RATE) :][:1600] = 0.5 * np.sin(2 * np.pi * 7000 * np.arange(1600) / RATE)
    inputs = ["-f", "lavfi", "-i", f"color=s=32x32:d={seconds}:{picture}", "-f", "f32le", "-ar", RATE, "-i", "-"]
    encoder = ["aac", "-aac_coder", "fast", "-ar", 48000] if path.suffix == ".mp4" else ["flac"]
    ffmpeg(*inputs, "-preset", "ultrafast", "-ac", channels, "-c:a", *encoder, path, input=samples.tobytes())
    return path


def talk(seconds: float, every: float = 12) -> list[tuple[float, float, str]]:
    line = "Tell me what you saw there, and do not leave anything out."
    return [(start, start + 4, line) for start in np.arange(0, seconds - 4, every)]


def overlap(cues, spans) -> float:
    return sum(max(0, min(cue.end, end) - max(cue.start, start)) for cue in cues for start, end, *_ in spans)


def edits(truth: list[str], found: list[str]) -> int:
    row = list(range(len(found) + 1))
    for word in truth:
        above, row = row, [row[0] + 1]
        for at, other in enumerate(found):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[-1] + 1))
    return row[-1]


def word_errors(said: str, heard: str) -> np.ndarray:
    """Edits, and words."""
    truth, found = (re.findall(r"[a-z']+", text.lower()) for text in (said, heard))
    return np.array([edits(truth, found), len(truth)])


def narrated(options: argparse.Namespace, folder: Path):
    """Each film's cues as placed, without `--pause` and with it. A generated cue is offered every 4 seconds."""
    for film, pause in itertools.product(options.files, (False, True)):
        cues = regular(read_source(film).timeline.length, 4, random.Random(film.name).sample(SENTENCES, 100))
        script = write_script(folder / "script.vtt", cues)
        try:
            placed = vidcap.render(
                film, folder / "out.mkv", speak=True, script=script, pause=pause, overwrite=True
            ).cues
        except NoRoom:
            placed = []
        print(f"{film.name}{' --pause' * pause}: {len(placed)} of {len(cues)} cues", flush=True)
        if placed and (not pause or read_source(folder / "out.mkv").timeline.length > cues[-1][1] + 1):  # or as before
            yield film, pause, placed


def overlaps(options: argparse.Namespace, folder: Path) -> None:
    """Speech is within 0.1 s of a letter that wav2vec 2.0 reads in the original track."""
    from transformers import pipeline

    wav2vec = pipeline("automatic-speech-recognition", "facebook/wav2vec2-base-960h", device="cpu")
    for film, pause, placed in narrated(options, folder):
        read = wav2vec(sound(folder / "out.mkv", 1).copy(), return_timestamps="char", chunk_length_s=20)
        letters = (each["timestamp"] for each in read["chunks"] if each["text"].strip())
        ticks = {tick for start, end in letters for tick in range(round(100 * start) - 10, round(100 * end) + 10)}
        judges = {"wav2vec": [(tick / 100, (tick + 1) / 100) for tick in ticks]}
        if film.with_suffix(".vtt").exists() and not pause:
            judges["subtitles"] = [cue.span for cue in read_script(film.with_suffix(".vtt"), math.inf)]
        seconds = sum(cue.end - cue.start for cue in placed)
        for judge, spans in judges.items():
            print(f"  by {judge}, {overlap(placed, spans):.2f} s of {seconds:.1f} s overlap speech", flush=True)
        print(f"  wav2vec read: {read['text']}")


def words(options: argparse.Namespace, folder: Path) -> None:
    from transformers import pipeline

    whisper = pipeline("automatic-speech-recognition", "openai/whisper-base", device="cpu")
    english, total = {"language": "en", "num_beams": 1, "max_new_tokens": 200}, np.zeros(2)
    for _, _, placed in narrated(options, folder):
        mix, errors = sound(folder / "out.mkv"), np.zeros(2, int)
        for first in range(0, len(placed), 5):  # Whisper takes as long for one cue as for 30 seconds
            some = placed[first : first + 5]
            parts = [mix[int(max(0, cue.start - 0.1) * RATE) : int((cue.end + 0.2) * RATE)] for cue in some]
            heard = whisper(np.concatenate(parts), generate_kwargs=english)["text"]
            errors += word_errors(" ".join(cue.caption for cue in some), heard)
        print(f"  {errors[0]} errors in {errors[1]} words", flush=True)
        total += errors
    print(f"Word error rate: {total[0] / total[1]:.1%} of {total[1]:.0f} words")


def script(options: argparse.Namespace, folder: Path) -> None:
    dialogue, cues = ([(*cue.span, cue.caption) for cue in read_script(path, math.inf)] for path in options.files)
    film = generated(folder / "film.mkv", max(dialogue[-1][1], cues[-1][1]) + 1, dialogue)
    result = vidcap.render(film, folder / "out.mp3", speak=True, script=options.files[1])
    dropped = {cue.start for cue in result.dropped}
    pairs = list(zip((cue for cue in cues if cue[0] not in dropped), result.cues, strict=True))
    inside = sum(start - 2 <= cue.start and cue.end <= end + 2 for (start, end, _), cue in pairs)
    begun = sum(start - 2 <= cue.start <= end + 2 for (start, end, _), cue in pairs)
    share = overlap(result.cues, dialogue) / sum(cue.end - cue.start for cue in result.cues)
    print(f"{len(pairs)} of {len(cues)} spoken; {begun} begin and {inside} also end within 2 s of their span")
    print(f"{share:.1%} of the narration lies over subtitles")


def command(film: Path, cues, folder: Path, *flags: str) -> list[str]:
    script = write_script(folder / "script.vtt", cues)
    flags = ("--speak", f"--script={script}", f"--output={folder / 'out.mp4'}", "--overwrite", *flags)
    return [sys.executable, "-m", "vidcap", f"--workdir={tempfile.mkdtemp(dir=folder)}", "render", str(film), *flags]


def speed(options: argparse.Namespace, folder: Path) -> None:
    seconds = 60 * (options.minutes or 10)
    film, cues = generated(folder / "film.mp4", seconds, talk(seconds), channels=2), regular(seconds, 12)

    def alone() -> None:
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(Voice(DEFAULT_VOICE).speak, (text for *_, text in cues)))
        listen(np.split(samples := sound(film), range(2**16, len(samples), 2**16)))
        ffmpeg("-i", film, *"-vn -c:a aac -aac_coder fast -b:a 160k".split(), folder / "alone.m4a")

    def timed(work) -> np.ndarray:
        before = np.array([time.perf_counter(), sum(psutil.Process().cpu_times()[:4])])
        work()
        return np.array([time.perf_counter(), sum(psutil.Process().cpu_times()[:4])]) - before

    for _ in range(options.rounds):
        parts, whole = timed(alone), timed(lambda: subprocess.run(command(film, cues, folder), check=True))
        for name, one, other in zip(("wall", "processor"), whole, parts, strict=True):
            print(f"{name}: render {one:.1f} s, its parts alone {other:.1f} s, ratio {one / other:.2f}", flush=True)


def memory(options: argparse.Namespace, folder: Path) -> None:
    """Twenty sentences are repeated, to spare the voice."""
    for minutes in (options.minutes or 10) * np.array([1, 10]):
        film = generated(folder / "film.mkv", 60 * minutes, talk(60 * minutes))
        process, peak = psutil.Popen(command(film, regular(60 * minutes, 12, SENTENCES[:20]), folder)), 0
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
            time.sleep(0.1)
        print(f"{minutes:g} minutes: {peak / 1e6:.0f} MB with ffmpeg", flush=True)


def sync(options: argparse.Namespace, folder: Path) -> None:
    """A flash and a beep come together every 1,800 frames, at 29.97 a second. The talk leaves no room for any cue."""
    marks = np.arange(options.minutes or 60) * 60.06 + 1740 * 1.001 / 30
    seconds, flashes = math.ceil(marks[-1] + 2), r"r=30000/1001,negate=enable=eq(mod(n\,1800)\,1740)"
    dialogue = [line for line in talk(seconds, 5) if np.abs(marks - line[0] - 2).min() > 2.5]
    cues = [(mark - early, mark - early + 3, SENTENCES[early]) for mark in marks for early in (50, 35, 20)]
    film = generated(folder / "film.mkv", seconds, dialogue, flashes, beeps=marks)
    subprocess.run(command(film, cues, folder, "--pause"), check=True)
    with av.open(folder / "out.mp4") as file:
        seen = np.array([frame.time for frame in file.decode(video=0) if frame.to_ndarray()[0, 0] > 128])
    print(f"{len(cues)} cues made the film {seen[-1] - marks[-1]:.0f} s longer")
    for track, name in enumerate(("described", "original")):
        filters = ["-af", "bandpass=7000:t=h:w=200", "-ar", RATE, "-f", "f32le", "-"]
        band = np.frombuffer(ffmpeg("-i", folder / "out.mp4", "-map", f"a:{track}", *filters), "<f4")
        near = (band[round((time - 0.4) * RATE) :][:RATE] for time in seen)
        errors = [np.flatnonzero(np.abs(part) > 0.25)[0] / RATE - 0.4 for part in near]
        print(f"{name}: over {len(seen)} flashes, the beep is at most {1000 * np.abs(errors).max():.0f} ms away")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["overlaps", "words", "script", "speed", "memory", "sync"])
    parser.add_argument("files", nargs="*", type=Path, help="the films; or for script, subtitles and descriptions")
    parser.add_argument("--minutes", type=float, help="speed, memory, sync: a shorter trial")
    parser.add_argument("--rounds", type=int, default=2, help="speed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        globals()[options.what](options, Path(scratch))
