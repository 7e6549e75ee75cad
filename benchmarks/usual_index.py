"""The baseline of `search.py speed`: a plain decord and transformers loop, at a frame a second.

python benchmarks/usual_index.py MODEL VIDEO
"""

import sys

import decord
import numpy as np
import torch
from transformers import AutoImageProcessor, SiglipVisionModel

BATCH = 8

if __name__ == "__main__":
    name, path = sys.argv[1:]
    model = SiglipVisionModel.from_pretrained(name, local_files_only=True).eval()
    processor = AutoImageProcessor.from_pretrained(name, local_files_only=True)
    reader = decord.VideoReader(path)
    numbers, vectors = np.arange(0, len(reader), reader.get_avg_fps()).astype(int), []
    with torch.inference_mode():
        for at in range(0, len(numbers), BATCH):
            frames = list(reader.get_batch(numbers[at : at + BATCH]).asnumpy())
            vectors.append(model(**processor(images=frames, return_tensors="pt")).pooler_output)
    print(torch.cat(vectors).shape)
