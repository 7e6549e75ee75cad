"""Generated videos of plain colours, and a tiny SigLIP that is trained here to name them."""

import numpy as np

from vidcap.media.pyav.write import write_video

COLOURS = {
    "red": (220, 30, 30),
    "green": (30, 200, 50),
    "blue": (40, 60, 230),
    "yellow": (235, 220, 40),
    "white": (240, 240, 240),
    "black": (10, 10, 10),
}
_OTHER_WORDS = "a the wall video man woman people".split()
_MATCH = 0.14  # the cosine of a colour to its name, as the real model might give; any other pair has 0


def plain(colour):
    return np.full((48, 64, 3), COLOURS.get(colour, colour), np.uint8)


def colour_video(path, *shots):
    """Each shot is a colour, by name or as RGB, and its seconds."""
    write_video(path, (plain(colour) for colour, seconds in shots for _ in range(round(2 * seconds))), 2)
    return path


def save_colour_model(folder):
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    words = {word: number for number, word in enumerate(["<unk>", "<pad>", *COLOURS, *_OTHER_WORDS])}
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "<unk>"))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, pad_token="<pad>").save_pretrained(folder)
    layers = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = layers | {"vocab_size": len(words), "max_position_embeddings": 6, "eos_token_id": 1, "bos_token_id": 1}
    model = transformers.SiglipModel(
        transformers.SiglipConfig(text_config=text, vision_config=layers | {"image_size": 16})
    )
    _train(model, len(words))
    model.save_pretrained(folder)
    transformers.SiglipImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    return folder


def _train(model, words):
    """Each colour gets an axis of its own. Texts point mostly along another, so they lie apart as real ones do."""
    import torch
    from torch.nn.functional import normalize

    axes, levels = torch.eye(64), torch.tensor(list(COLOURS.values())) / 127.5 - 1
    optimiser, steps = torch.optim.Adam(model.parameters()), 250
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for _ in range(steps):
        shown, named = torch.randint(6, (32,)), torch.randint(7, (32,))  # the seventh names no colour
        pixels = (levels[shown] + 0.03 * torch.randn(32, 3))[..., None, None].expand(-1, -1, 16, 16)
        tokens, lengths = torch.randint(7, words, (32, 6)), torch.randint(1, 7, (32, 1))
        tokens[tokens == 7] = 0
        tokens[range(32), torch.randint(60, (32,)) % lengths[:, 0]] = (named + 2) % 8
        tokens[torch.arange(6) >= lengths] = 1
        seen = normalize(model.vision_model(pixel_values=pixels).pooler_output)
        said = model.text_model(input_ids=tokens).pooler_output
        loss = (seen - axes[shown]).square().sum() + (said - axes[named]).square().sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    seen = model.vision_model(pixel_values=levels[..., None, None].expand(-1, -1, 16, 16)).pooler_output.detach()
    model.text_model.head.bias.data += torch.linalg.svd(seen).Vh[-1] / _MATCH  # at right angles to every colour
