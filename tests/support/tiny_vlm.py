"""A SmolVLM with random weights and a token for each byte. Making it needs no network."""

SIDE = 64  # of an image: 64 patches, which become 16 tokens
_MARKS = {
    "fake_image_token": "<fake_token_around_image>",
    "image_token": "<image>",
    "global_image_token": "<global-img>",
    "end_of_utterance_token": "<end_of_utterance>",
    "video_token": "<video>",
}
_TEMPLATE = (
    "<s>User:{{ ' ' if messages[0].content[0].text }}"
    "{% for part in messages[0].content %}{{ part.text or '<image>' }}{% endfor %}<end_of_utterance>\nAnswer:"
)


def save_tiny_vlm(folder, width=20):
    """A `width` that is no multiple of 32 is not rounded to 8 bits, so its export must equal it exactly."""
    import torch
    import transformers as hf
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    words = Tokenizer(models.BPE({letter: number for number, letter in enumerate(alphabet)}, []))
    words.pre_tokenizer, words.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    words.add_special_tokens(["<s>", "<pad>", *_MARKS.values()])
    end = _MARKS["end_of_utterance_token"]
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=words, bos_token="<s>", pad_token="<pad>", eos_token=end, extra_special_tokens=_MARKS
    )
    ends = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id, "bos_token_id": None}
    layers = {"num_hidden_layers": 2, "hidden_size": width, "intermediate_size": width}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": width // 2}
    config = hf.SmolVLMConfig(
        text_config=layers | heads | ends | {"model_type": "llama", "vocab_size": len(tokenizer)},
        vision_config=layers | {"num_attention_heads": 2, "image_size": SIDE, "patch_size": 8},
        image_token_id=words.token_to_id("<image>"),
        pad_token_id=tokenizer.pad_token_id,
        scale_factor=2,
    )
    torch.manual_seed(0)
    model = hf.SmolVLMForConditionalGeneration(config)
    for name, weight in model.named_parameters():
        noise = torch.randn_like(weight) * (1.5 * weight[0].numel() ** -0.5 if weight.dim() > 1 else 0.1)
        weight.data = (noise + ("norm" in name and name.endswith("weight"))).half().float()
    model.save_pretrained(folder)
    sizes = {"size": {"longest_edge": SIDE}, "max_image_size": {"longest_edge": SIDE}}
    images, videos = hf.SmolVLMImageProcessor(**sizes), hf.SmolVLMVideoProcessor(**sizes)
    hf.SmolVLMProcessor(images, tokenizer, videos, image_seq_len=16, chat_template=_TEMPLATE).save_pretrained(folder)
    return str(folder)
