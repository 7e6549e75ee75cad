"""vidcap beside llama.cpp, on the same SmolVLM2, frames, prompt and number of tokens. Use an otherwise idle machine.

Build llama.cpp for this processor, outside this checkout, with the targets llama-mtmd-cli and llama-server. Convert a
copy of the model's folder, with and without --mmproj, after setting `size.longest_edge` to 512 in its
preprocessor_config.json, or each frame is cut into tiles. A version that still reads a frame twice, as one tile and as
its overview, is refused here: make its Idefics3 preprocessor return only the overview when there is one tile, as
transformers does. No patches are merged, as llama.cpp cannot do that.
"""

import argparse
import base64
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import timeit
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image
from timing import VIDCAP, process, race

from vidcap.configs.options import STYLES
from vidcap.configs.pretrained import FAST_VLM
from vidcap.configs.recipe import Sampling
from vidcap.cores import usable_cores
from vidcap.extractors.keyframes import keyframes
from vidcap.media.images import fit
from vidcap.media.video import sample_video
from vidcap.pretrained.vlm.chat import Question, Tokens, View
from vidcap.pretrained.vlm.exported import ExportedChat, SmolVlm, load_smol_vlm
from vidcap.workspace import Workdir

QUESTION = Question("Describe this video in one short sentence.", STYLES["short"].tokens, 1)
# Multiplications and additions for one frame: 12 layers over 1,024 tokens that are 768 wide.
PRODUCTS, ATTENTION = 2 * 12 * 1024 * 12 * 768**2, 4 * 12 * 1024**2 * 768
# Independent AVX-512 VNNI instructions, each of 128 operations, for as long as it takes to time them.
PEAK = r"""
#include <stdio.h>
#include <time.h>
#define ONE(n) "vpdpbusd %%zmm30, %%zmm31, %%zmm" #n "\n"
int main(void) {
    clock_t start = clock();
    for (long i = 0; i < 200000000; i++)
        __asm__ volatile(ONE(0) ONE(1) ONE(2) ONE(3) ONE(4) ONE(5) ONE(6) ONE(7) ONE(8) ONE(9) ONE(10) ONE(11) :::);
    printf("%f", 200000000.0 * 12 * 128 * CLOCKS_PER_SEC / (clock() - start));
}
"""


def ask_vidcap(chat: ExportedChat, view: View) -> tuple[str, int]:
    """The answer, and its length in tokens."""
    with (
        chat.about(view) as conversation,
        patch.object(Tokens, "answer", autospec=True, side_effect=Tokens.answer) as step,
    ):
        ((said, _),) = conversation.answers([QUESTION])
    return said, step.call_count


@contextmanager
def llama_server(command: list) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port), "--parallel", "1", "--cache-ram", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health")
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def ask_server(address: str, view: View, files: list[Path], tokens: int) -> dict:
    pictures = [f"data:image/bmp;base64,{base64.b64encode(file.read_bytes()).decode()}" for file in files]
    content = []
    for label, picture in zip(view.labels, pictures, strict=True):
        content += [{"type": "text", "text": label}] * bool(label) + [
            {"type": "image_url", "image_url": {"url": picture}}
        ]
    messages = [{"role": "user", "content": [*content, {"type": "text", "text": view.asking(QUESTION.instruction)}]}]
    body = {"messages": messages, "max_tokens": tokens, "ignore_eos": True, "temperature": 0, "cache_prompt": False}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{address}/v1/chat/completions", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as answer:
        return json.load(answer)


def compare(model: SmolVlm, frames: list[np.ndarray], options: argparse.Namespace, folder: Path) -> None:
    """A folder of numbered images is a clip, so both programs read the same files."""
    assert len(keyframes(frames, len(frames))) == len(frames), "vidcap would pass over some of these frames"
    (clip := folder / "clip").mkdir()
    files = [clip / f"{number}.bmp" for number in range(len(frames))]
    for file, frame in zip(files, frames, strict=True):
        Image.fromarray(frame).save(file)
    if len(frames) == 1:  # one image is no clip
        Image.fromarray(frames[0]).save(clip / "1.bmp")
    chat, view = ExportedChat(FAST_VLM, model, merged=False), View(frames, [0] * len(frames))
    said, tokens = ask_vidcap(chat, view)
    shown = model.shown([model.see(frames[0], False)] * len(frames), view.labels)
    prompt = len(shown) + len(model.asking(view.asking(QUESTION.instruction)))
    print(f"{len(frames)} frames\n  vidcap reads {prompt} tokens and says {tokens}: {said}")

    both = ["-m", options.model, "--mmproj", options.mmproj, "-t", usable_cores(), "-c", 1024, "--no-warmup"]
    with llama_server([options.programs / "llama-server", *both, *options.flags]) as address:
        answer = ask_server(address, view, files, tokens)
        usage, said = answer["usage"], answer["choices"][0]["message"]["content"]
        print(f"  llama.cpp reads {usage['prompt_tokens']} tokens and says {usage['completion_tokens']}: {said}\nwarm")
        if abs(usage["prompt_tokens"] - prompt) > 4 * len(frames) or usage["completion_tokens"] != tokens:
            sys.exit("The two do not do the same work. See --help.")
        warm = {"vidcap": lambda: ask_vidcap(chat, view)}
        race(warm | {"llama.cpp": lambda: ask_server(address, view, files, tokens)}, options.rounds)

    def ours() -> None:
        asked = ["--model", FAST_VLM, "--prompt", QUESTION.instruction, "--frames", len(frames)]
        process(*VIDCAP, "--workdir", tempfile.mkdtemp(dir=folder), "caption", clip, *asked)()

    asked = ["--image", ",".join(map(str, files)), "-p", QUESTION.instruction, "-n", tokens, "--ignore-eos"]
    theirs = process(options.programs / "llama-mtmd-cli", *both, *asked, "--temp", 0, *options.flags)
    print("cold")
    race({"vidcap": ours, "llama.cpp": theirs}, options.rounds)


def share_of_peak(frame: np.ndarray, folder: Path) -> None:
    """On one core."""
    subprocess.run(["cc", "-O2", "-x", "c", "-o", folder / "peak", "-"], input=PEAK.encode(), check=True)
    if (measured := subprocess.run([folder / "peak"], capture_output=True)).returncode:
        sys.exit("The 8-bit peak can be measured only on a processor with AVX-512 VNNI.")
    os.environ["OMP_NUM_THREADS"] = "1"
    model, peak = load_smol_vlm(FAST_VLM, None, Workdir(folder).exports), float(measured.stdout)
    seconds = min(timeit.repeat(lambda: model.see(frame, merged=False), number=1))
    rate = (PRODUCTS + ATTENTION) / seconds
    print(f"One core: a frame takes {seconds:.2f} s, at {rate / 1e9:.0f} G operations a second")
    print(f"  That is {rate / peak:.0%} of its 8-bit peak, {peak / 1e9:.0f} G operations a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", type=Path, help="the folder that has llama-mtmd-cli and llama-server")
    parser.add_argument("model", type=Path, help="the language model's .gguf")
    parser.add_argument("mmproj", type=Path, help="the vision tower's .gguf")
    parser.add_argument("video", type=Path)
    parser.add_argument("--frames", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--flags", type=str.split, default=[], help="more for llama.cpp, as --flags='-fa off'")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model = load_smol_vlm(FAST_VLM, None, Workdir(Path(scratch)).exports)
        for count in options.frames:
            sampled = sample_video(options.video, Sampling(max_frames=count)).frames
            frames = [fit(frame.rgb, model.facts.vision.preprocessing) for frame in sampled]
            compare(model, frames, options, Path(tempfile.mkdtemp(dir=scratch)))
        share_of_peak(frames[0], Path(scratch))


if __name__ == "__main__":
    main()
