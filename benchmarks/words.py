"""Speech and text on screen. `--data` holds speech/ and footage/; `errors` and `find` keep work in $VIDCAP_WORKDIR.

errors   word error rate on the television clips and the LibriSpeech recordings, and the other languages
silence  cues for ten minutes of the given music and effects, with silence between them
find     how often the first hit is right, for spoken words and for names and slates drawn over real footage
speed    `vidcap transcribe` against faster-whisper's own pipelines, as whole processes, on ten minutes of speech
index    a whole `vidcap index` against real time, and `--only sight` against an earlier checkout (`--before`)
memory   the peak of `index --only speech,text` over 10 and over 100 minutes
"""

import argparse
import csv
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
import wave
from itertools import cycle, product
from pathlib import Path

import numpy as np
import psutil
from faster_whisper import decode_audio
from matplotlib import font_manager
from narration import edits
from PIL import Image, ImageDraw, ImageFont
from timing import VIDCAP, process, race

import vidcap
from vidcap.configs.pretrained import WHISPER
from vidcap.configs.recipe import Sampling
from vidcap.cores import usable_cores
from vidcap.data.annotations.subtitles import read_dialogue
from vidcap.media.video import sample_video
from vidcap.pipeline.searching import Searcher
from vidcap.pretrained.whisper import SAMPLE_RATE, prepared
from vidcap.runtime.downloads import model_file
from vidcap.text.cues import Cue
from vidcap.text.subtitling import spread, unbroken
from vidcap.workspace import Workdir
from vidcap.workspace.catalogue import Catalogue

OTHER_LANGUAGES = {"sv": "se10x*", "zh": "[0-9][0-9][0-9].wav", "es": "13697*", "ja": "common_voice_ja*"}
# Made up by a model.
GIVEN = "Marisol Tobias Ingeborg Kwame Priyanka Lachlan Yusuf Noemi Hiroshi Beatrix".split()
FAMILY = "Featherstone Okonjo Lindqvist Vasquez Abernathy Kowalczyk Haddad Thackeray Nakamura Delacroix".split()
ROLES = ["Marine biologist", "Head chef", "Race engineer", "Local resident", "Curator"]
USUAL = """
import sys
from faster_whisper import BatchedInferencePipeline, WhisperModel
folder, sound, threads, kind = sys.argv[1:]
model = WhisperModel(folder, "cpu", compute_type="int8", cpu_threads=int(threads))
options = {"beam_size": 1, "vad_filter": True, "word_timestamps": "words" in kind}
if "batched" in kind:
    segments, _ = BatchedInferencePipeline(model).transcribe(sound, batch_size=8, **options)
else:
    segments, _ = model.transcribe(sound, condition_on_previous_text=False, temperature=0, **options)
print(*(segment.text for segment in segments))
"""


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def write_sound(path, pieces, seconds):
    """The pieces in turn, again and again."""
    left = seconds * SAMPLE_RATE
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        for piece in cycle(pieces):
            file.writeframes((piece[:left].clip(-1, 1) * 32767).astype("<i2").tobytes())
            if (left := left - len(piece)) <= 0:
                break
    return path


def english(data):
    """Each recording's reference words, for the two sets."""
    television = {
        path: " ".join(cue.caption for cue in read_dialogue(path.with_suffix(".vtt")))
        for path in sorted(data.glob("speech/*.mp4"))
    }
    with (data / "speech/transcripts.csv").open(encoding="utf-8") as table:
        read = {
            data / "speech" / name: text for name, text in csv.reader(table) if re.fullmatch(r"\d+-\d+-\d+\.opus", name)
        }
    return {"television": television, "LibriSpeech": read}


def errors(options, folder):
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    for name, references in english(options.data).items():
        rows = vidcap.transcribe(list(references), model=options.model, listen=True).captions
        normalised = EnglishTextNormalizer(json.loads(model_file(WHISPER, "normalizer.json").read_bytes()))
        wrong = total = 0
        for path, reference in references.items():
            said = normalised(reference).split()
            heard = normalised(" ".join(row.caption for row in rows if row.path == str(path))).split()
            wrong, total = wrong + edits(said, heard), total + len(said)
        print(f"{name}: {wrong / total:.1%} of {total} words, in {len(references)} recordings", flush=True)
    for language, pattern in OTHER_LANGUAGES.items():
        result = vidcap.transcribe(files := sorted(options.data.glob(f"speech/{pattern}")), model=options.model)
        words = {
            row.path: "".join(word.caption for word in spread(Cue(0, 1, row.caption))[1:6]) for row in result.captions
        }
        found = sum(vidcap.search(text, top=1)[0].path == path for path, text in words.items())
        print(
            f"{language}: {list(result.languages.values()).count(language)} of {len(files)} recognised, {found} found"
        )


def silence(options, folder):
    quiet = np.zeros(3 * SAMPLE_RATE, np.float32)
    pieces = [part for file in options.files for part in (decode_audio(str(file))[: 45 * SAMPLE_RATE], quiet)]
    print(f"{len(options.files)} files, {sum(map(len, pieces)) / SAMPLE_RATE:.0f} s before they repeat")
    rows = vidcap.transcribe(write_sound(folder / "music.wav", pieces, 600), workdir=folder / "work").captions
    print(f"{len(rows)} cues", *rows, sep="\n")


def drawn(clip, lines, kind, rng, target):
    """A copy of the clip with a name caption or a slate over it for two seconds. Returns when that starts."""
    sampled = sample_video(clip, Sampling(1))
    height, width = next(sampled.frames).rgb.shape[:2]
    family = rng.choice(["DejaVu Sans", "DejaVu Serif", "DejaVu Sans Mono"])
    font = ImageFont.truetype(font_manager.findfont(family), round(min(height, width) * rng.uniform(0.05, 0.08)))
    draw = ImageDraw.Draw(layer := Image.new("RGBA", (width, height)))
    place = (0.06 * width, 0.72 * height) if kind == "name" else (0.25 * width, 0.4 * height)
    if kind == "slate" or rng.random() < 0.5:
        left, top, right, bottom = draw.multiline_textbbox(place, "\n".join(lines), font)
        draw.rectangle((left - 8, top - 8, right + 8, bottom + 8), (20, 20, 40, 255 if kind == "slate" else 170))
    draw.multiline_text(place, "\n".join(lines), "white", font, stroke_width=1, stroke_fill="black")
    layer.save(picture := target.with_suffix(".png"))
    start = round(rng.uniform(0, sampled.seconds - 2), 2)
    if not target.exists():
        overlay = f"overlay=enable='between(t,{start},{start + 2})',crop=floor(iw/2)*2:floor(ih/2)*2"
        ffmpeg("-i", clip, "-i", picture, "-filter_complex", overlay, "-preset", "veryfast", "-c:a", "copy", target)
    picture.unlink()
    return start


def library(options):
    """100 videos, in the working folder. Returns them, what is drawn on 30, and some words that are on none."""
    (folder := Workdir.at(None).root.with_name("words-library")).mkdir(parents=True, exist_ok=True)
    rng, clips = random.Random(options.seed), sorted(options.data.glob("footage/*.mp4"))
    names = [f"{given} {family}" for given, family in rng.sample(list(product(GIVEN, FAMILY)), 30)]
    slates = [f"SCENE {scene} TAKE {take}" for scene, take in rng.sample(list(product(range(1, 50), range(1, 10))), 30)]
    long = [clip for clip in clips if sample_video(clip, Sampling(1)).seconds >= 3]
    titles, videos = {}, []
    for clip, text in zip(chosen := rng.sample(long, 30), [*names[:15], *slates[:15]], strict=True):
        kind, layouts = "name" if text in names else "slate", [[text], text.replace(" T", "|T").split("|")]
        lines = [text, rng.choice(ROLES)] if kind == "name" else rng.choice(layouts)
        videos.append(target := folder / f"{options.seed}-{clip.name}")
        titles[text if kind == "name" else text.lower()] = target, drawn(clip, lines, kind, rng, target)
    videos += [clip for clip in clips if clip not in chosen]
    for clip in sorted(options.data.glob("speech/*.mp4")):  # away from their subtitles
        videos.append(Path(shutil.copy(clip, folder)))
    sounds = sorted(options.data.glob("speech/*-000[01].opus"))[: 100 - len(videos)]
    for clip, sound in zip(clips, sounds, strict=False):
        videos.append(target := folder / f"{sound.stem}.mp4")
        if not target.exists():
            joining = "-map 0:v -map 1:a -shortest -s 640x360".split()
            ffmpeg("-stream_loop", -1, "-i", clip, "-i", sound, *joining, target)
    return videos, titles, [*names[15:], *(slate.lower() for slate in slates[15:])]


def find(options, folder):
    videos, titles, absent = library(options)
    assert not vidcap.index(videos).failed
    searcher, rng, wanted = Searcher(workdir := Workdir.at(None)), random.Random(0), {*map(str, videos)}
    searcher.refresh([video for video in Catalogue(workdir).library() if str(video.clip.path) in wanted])

    def is_right(text, path, time):
        (hit,) = searcher.query(text, 1)
        if not (right := hit.path == str(path) and abs(hit.start - time) <= 2):
            print(f"  missed {text!r} at {time:.1f} s of {path.name}: {hit}")
        return right

    def spoken(name, transcripts):
        """The time of a word is spread over its cue."""
        words = {path: [word for cue in cues for word in spread(cue)] for path, cues in transcripts.items()}
        runs = [(path, own[at : at + 6]) for path, own in words.items() for at in range(len(own) - 5)]
        asked = [
            (" ".join(word.caption.strip() for word in run), path, run[0].start) for path, run in rng.sample(runs, 100)
        ]
        print(f"Six words of {name}: {sum(is_right(*each) for each in asked)} of 100", flush=True)

    heard = {}
    for row in vidcap.transcribe(videos).captions:
        heard.setdefault(Path(row.path), []).append(Cue(row.start, row.end, unbroken(row.caption)))
    print(f"{len(videos)} videos, {len(heard)} with speech")
    spoken("vidcap's transcripts", heard)
    captions = {path: options.data / "speech" / f"{path.stem}.vtt" for path in videos}
    spoken("the broadcasters' captions", {path: read_dialogue(own) for path, own in captions.items() if own.exists()})
    print(f"Names and slates: {sum(is_right(text, *place) for text, place in titles.items())} of {len(titles)}")
    for kind, texts in {
        "absent names and slates": absent,
        "nonsense": ["asdfghjkl", "qpwoeiru", "xyzzy plugh"],
    }.items():
        good = [text for text in texts if searcher.query(text, 1)[0].good]
        print(f"A good match for {len(good)} of {len(texts)} {kind}", *good, sep="\n  ")


def speech_of(data):
    return [decode_audio(str(path)) for references in english(data).values() for path in references]


def speed(options, folder):
    sound, work = write_sound(folder / "speech.wav", speech_of(options.data), options.seconds), folder / "work"
    model = prepared(WHISPER, Workdir.at(None).exports)
    ours = process(*VIDCAP, "--workdir", work, "transcribe", sound)
    entrants = {"vidcap": lambda: (shutil.rmtree(work, ignore_errors=True), ours())}
    for kind in options.against:
        entrants[f"faster-whisper, {kind}"] = process(sys.executable, "-c", USUAL, model, sound, usable_cores(), kind)
    print(f"{options.seconds / race(entrants, options.rounds)['vidcap']:.1f} times real time")


def index(options, folder):
    """The footage is the clips that have sound, in name order, joined."""
    clips, film, seconds = [], folder / "film.mp4", 0
    for clip in sorted(options.data.glob("footage/*.mp4")):
        if seconds < options.seconds and b"soun" in clip.read_bytes():
            clips.append(folder / clip.with_suffix(".ts").name)
            fitting = "-vf scale=640:360,setsar=1 -r 25 -ar 48000 -ac 2 -c:v libx264 -c:a aac".split()
            ffmpeg("-i", clip, *fitting, "-preset", "veryfast", clips[-1])
            seconds += sample_video(clip, Sampling(1)).seconds
    (folder / "list.txt").write_text("".join(f"file '{clip.name}'\n" for clip in clips))
    ffmpeg("-f", "concat", "-i", folder / "list.txt", "-c", "copy", film)

    def run(*flags, **variables):
        command = process(
            *VIDCAP[:1], "-P", *VIDCAP[1:], "--workdir", folder / "work", "index", film, *flags, **variables
        )
        return lambda: (shutil.rmtree(folder / "work", ignore_errors=True), command())

    entrants = {"sight": run("--only", "sight")} | (
        {"before": run(PYTHONPATH=options.before)} if options.before else {}
    )
    times = race(entrants | {"all three": run()}, options.rounds)
    spoken = sum(row.end - row.start for row in vidcap.transcribe(film, workdir=folder / "work").captions)
    print(f"{seconds:.0f} s, {spoken / seconds:.0%} of it speech: {seconds / times['all three']:.1f} times real time")


def memory(options, folder):
    """The picture is a generated card, with other words every ten seconds."""
    card = "color=s=320x180:r=2,drawtext=text='Chapter %{eif\\:t/10\\:d}':fontcolor=white:fontsize=32:x=40:y=70"
    for minutes in (10, 100):
        sound, film = (
            write_sound(folder / "speech.wav", speech_of(options.data), 60 * minutes),
            folder / f"{minutes}.mkv",
        )
        ffmpeg("-f", "lavfi", "-i", card, "-i", sound, "-shortest", "-preset", "ultrafast", "-c:a", "copy", film)
        command = [*VIDCAP, "--workdir", folder / "work", "index", film, "--only", "speech,text"]
        environment = os.environ | {"VIDCAP_SPEECH_MODEL": options.model or WHISPER}
        peak, child = 0, psutil.Popen(command, env=environment, stderr=subprocess.DEVNULL)
        while child.poll() is None:
            try:
                peak = max(peak, sum(each.memory_info().rss for each in [child, *child.children(recursive=True)]))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.2)
        print(f"{minutes} minutes: {peak / 1e6:.0f} MB, exit status {child.returncode}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["errors", "silence", "find", "speed", "index", "memory"])
    parser.add_argument("files", nargs="*", type=Path, help="silence: music and effects")
    parser.add_argument("--data", type=lambda path: Path(path).resolve(), default=Path("data").resolve())
    parser.add_argument("--model", help="errors, memory: another Whisper")
    parser.add_argument("--seed", type=int, default=1, help="find: of the names and slates")
    parser.add_argument("--seconds", type=int, default=600, help="speed, index")
    parser.add_argument("--rounds", type=int, default=1, help="speed, index")
    parser.add_argument("--against", nargs="*", default=["batched", "batched with words", "plain"], help="speed")
    parser.add_argument("--before", type=Path, help="index: an earlier checkout")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        globals()[options.what](options, Path(scratch))
