"""Other families of VLM, tiny and with random weights, must say what their own `generate` says."""

import re

import numpy as np
import pytest
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import vidcap
from tests.support import noise_video
from vidcap.pretrained.vlm.chat import Question, View
from vidcap.pretrained.vlm.eager import EagerChat

MARKS = ["<pad>", "<bos>", "<eos>", "<unk>", "<start>", "<end>", "<|image_pad|>", "<|video_pad|>"]
WORDS = [*MARKS, "A", "Two", "person", "what", "is", "this", "says", *(f"w{number}" for number in range(80))]
TEXT = {
    "vocab_size": len(WORDS),
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "initializer_range": 0.3,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
QWEN = {"vision_start_token_id": 4, "vision_end_token_id": 5, "image_token_id": 6, "video_token_id": 7}
ROPE = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3], "partial_rotary_factor": 1.0}


def template(first, image):
    parts = f"{{% for part in messages[0].content %}}{{{{ part.text or '{image}' }}}} {{% endfor %}}"
    return f"{first}{parts}says"


def tokenizer(adds_bos=False, **marks):
    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    words.add_special_tokens(MARKS)
    if adds_bos:
        words.post_processor = processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 1)])
    ends = {"pad_token": "<pad>", "bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=words, **ends, extra_special_tokens=marks)


def qwen(config, processor, videos):
    images = hf.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 64 * 64, "longest_edge": 96 * 96})
    return config, processor(images, tokenizer(), videos(), template("", "<start><|image_pad|><end>"))


def qwen2_vl():
    vision = {"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 2, "patch_size": 16}
    config = hf.Qwen2VLConfig(text_config=TEXT | {"rope_parameters": ROPE}, vision_config=vision, **QWEN)
    return qwen(config, hf.Qwen2VLProcessor, hf.Qwen2VLVideoProcessor)


def qwen3_5():
    """A hybrid: its first layer keeps a running state in place of keys and values."""
    linear = {"linear_num_key_heads": 1, "linear_num_value_heads": 2, "linear_key_head_dim": 8}
    text = TEXT | linear | {"rope_parameters": ROPE, "layer_types": ["linear_attention", "full_attention"]}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "out_hidden_size": 32, "num_heads": 2}
    config = hf.Qwen3_5Config(text_config=text, vision_config=vision, **QWEN)
    return qwen(config, hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor)


def gemma3():
    text = TEXT | {
        "tie_word_embeddings": False,
        "sliding_window": 8,
        "layer_types": ["sliding_attention", "full_attention"],
    }
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    marks = {"boi_token_index": 4, "eoi_token_index": 5, "image_token_index": 6, "mm_tokens_per_image": 4}
    config = hf.Gemma3Config(
        text_config=text, vision_config=vision | {"image_size": 32}, tie_word_embeddings=False, **marks
    )
    words = tokenizer(True, boi_token="<start>", eoi_token="<end>", image_token="<|image_pad|>")
    images = hf.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    return config, hf.Gemma3Processor(images, words, template("<bos>", "<start>"), image_seq_length=4)


@pytest.fixture(scope="module", params=[qwen2_vl, qwen3_5, gemma3])
def folder(request, tmp_path_factory):
    folder, (config, processor) = tmp_path_factory.mktemp("family"), request.param()
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    for weight in model.parameters():
        if weight.dim() == 2:
            torch.nn.init.normal_(weight, std=0.3)
    model.generation_config.update(do_sample=True, top_p=0.001, top_k=1, suppress_tokens=None)  # as Qwen2-VL ships
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def test_answers_to_several_questions_equal_those_that_generate_gives_one_by_one(folder):
    vlm = EagerChat(str(folder), torch.device("cpu"))
    views = [list(pair) for pair in np.random.default_rng(0).integers(0, 256, (2, 2, 64, 96, 3), np.uint8)]
    questions = [Question(text, tokens, 1) for text, tokens in [("what is", 3), ("what is this w1 w2", 9), ("this", 6)]]
    said = []
    for frames in views:
        with vlm.about(View(frames, [0, 1], 2)) as conversation:
            said.append([conversation.best_answer(question, 1) for question in questions])
            assert conversation.answers(questions) == said[-1] and conversation.answers(questions[1:]) == said[-1][1:]
            assert conversation._inputs("what")["input_ids"][0].tolist().count(1) <= 1  # Gemma's template has a <bos>
    assert said[0] != said[1]


def test_labels_differ_whatever_sampling_the_model_ships_with(folder, tmp_path):
    video = noise_video(tmp_path / "videos/a.mp4")
    _, first, *others = vidcap.label("videos", model=folder, per_clip=4, prompt="what").file.read_text().splitlines()
    assert len(others) == 3 and vidcap.load(folder, prompt="what").caption(video) in first
    assert not re.search(r"(?i)\bw\d", vidcap.load(folder).caption(video))  # to the vote, these words are names
