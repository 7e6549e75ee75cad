"""A tuned adapter on the exported SmolVLM, and the vocabulary that it is tuned in. Needs no torch.

It searches as `models.generation` does in training, with the same random numbers.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from vidcap.configs import Config, SearchConfig
from vidcap.pretrained.vlm.exported import SmolVlm
from vidcap.pretrained.vlm.llama import ROOT, Branch, Packed, beam_search, log_softmax
from vidcap.text.vocabulary import END, LEAST_END_ODDS, START, UNSAID, Vocabulary

LORA_SCALE = 2  # the adapter's alpha, over its rank
_END_OF_TURN = "<end_of_utterance>"
_MOTION_LENGTH = 2  # which sets how fast its matrix learns, beside the adapter's
_LEAST_MOTION = 0.04  # as a share of a token's length; less is mostly noise, and is not magnified


class Subwords(Vocabulary):
    """Its words are the tokenizer's ordinary tokens. It keeps case and punctuation, and can say no control token."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, tokenizer.encode_special_tokens = tokenizer, True  # a caption that spells one stays text
        control = tokenizer.get_added_tokens_decoder()
        ordinary = sorted((token, word) for word, token in tokenizer.get_vocab().items() if token not in control)
        self._ordinary, self._end = [token for token, _ in ordinary], tokenizer.token_to_id(_END_OF_TURN)
        super().__init__([word for _, word in ordinary])

    def base_tokens(self, start: int) -> list[int]:
        """The base model's token for each number. START stands for the prompt's last token."""
        assert self._end is not None
        return [start, start, self._end, start, *self._ordinary]

    def split(self, text: str) -> list[str]:
        """An answer begins with a space."""
        return self._tokenizer.encode(f" {text.strip()}", add_special_tokens=False).tokens

    def decode(self, numbers: Iterable[int]) -> str:
        return " ".join(self._tokenizer.decoder.decode(self.tokens(numbers)).split())


def moment_weights(frames: int, tokens: int) -> np.ndarray:
    """(3, frames * tokens): each token's time, alone and multiplied by its column and its row. The middle is 0."""
    side = math.isqrt(tokens)
    rows, columns = np.meshgrid(*[np.linspace(-2, 2, side)] * 2, indexing="ij")
    places = np.stack([np.ones(tokens), columns.ravel(), rows.ravel()]) / tokens
    return np.kron(np.linspace(-1, 1, frames), places).astype(np.float32)


def motion_in(images: Any, weights: Any) -> Any:
    """(P, frames * tokens, width) -> (P, 3 * width), as arrays or as tensors.

    These moments tell what came or went, what moved right, and what moved down. An order or a direction is then a
    sign, which a few clips can teach. Attention alone is slow to learn to compare frames.
    """
    moments = (weights @ images).reshape(len(images), -1)
    noise = _LEAST_MOTION**2 * (images**2).sum(2).mean(1)
    return _MOTION_LENGTH * moments / ((moments**2).sum(1) + noise)[:, None] ** 0.5


class Tuned:
    """A clip is given as (prompts, frames, tokens * width), and each sentence answers one. Threads can share it."""

    def __init__(self, model: SmolVlm, weights: Mapping[str, np.ndarray], config: Config) -> None:
        *asking, start = model.asking(config.vlm.prompt)
        self.vocabulary = Subwords(model.tokenizer)
        self._model, self._asking, self._most = model, model.embed(asking), config.data.max_words
        self._tokens = np.array(self.vocabulary.base_tokens(start))
        self._adapter, self._motion = _adapter_inputs(weights, model), weights.get("decoder.language.motion")

    def sentences(self, features: np.ndarray, search: SearchConfig) -> tuple[list[int], list[list[int]]]:
        """The likeliest after the middle prompt, and `search.samples` others, which take the prompts in turn."""
        sequence, prompts = self._read(features)

        def logits(branches: list[Branch], said: list[list[int]]) -> tuple[list[Branch], np.ndarray]:
            last = self._model.embed(self._tokens[[own[-1] if own else START for own in said]])
            branches, everything = sequence.extend(branches, list(last[:, None]))
            return branches, everything.take(self._tokens, 1)

        def step(branches: list[Branch], said: list[list[int]]) -> tuple[list[Branch], np.ndarray]:
            branches, following = logits(branches, said)
            return branches, self._forbid(log_softmax(following), said, search.no_repeat)

        turns = [prompts[(len(prompts) // 2 + number) % len(prompts)] for number in range(search.samples + 1)]
        likeliest = beam_search(step, turns[0], search.beam, self._most + 1, {END}, search.length_power)[:-1]
        samples: list[list[int]] = [[] for _ in range(search.samples)]
        going = dict(enumerate(turns[:-1]))
        for luck in _torch_rand(self._most + 1, search.samples):
            if not going:
                break
            said = [samples[number] for number in going]
            branches, following = logits(list(going.values()), said)
            following = self._forbid(following, said, search.no_repeat)
            following[following[:, END] < following.max(1) + math.log(LEAST_END_ODDS), END] = -np.inf
            drawn = zip(going, branches, _draw(following / search.temperature, luck[list(going)]), strict=True)
            going = {}
            for number, branch, word in drawn:
                if word != END:
                    going[number] = branch
                    samples[number].append(word)
        return likeliest, samples

    def embedding(self, features: np.ndarray) -> np.ndarray:
        """The mean of the prompts' values, in every layer."""
        sequence, prompts = self._read(features)
        return sequence.values(np.concatenate(prompts)).mean(2).ravel()

    def _read(self, features: np.ndarray) -> tuple[Packed, list[Branch]]:
        sequence = self._model.sequence(self._adapter)
        return sequence, sequence.extend([ROOT] * len(features), [self._prompt(frames) for frames in features])[0]

    def _prompt(self, frames: np.ndarray) -> np.ndarray:
        images = [self._model.image_in(frame) for frame in frames]
        prompt = np.concatenate([self._model.shown(images), self._asking])
        if self._motion is not None:
            motion = motion_in(np.concatenate(images)[None], moment_weights(len(images), len(images[0])))
            prompt[-len(self._model.facts.template.after_images) - len(self._asking) :] += motion @ self._motion
        return prompt

    def _forbid(self, following: np.ndarray, said: list[list[int]], no_repeat: int) -> np.ndarray:
        """Rule out special tokens, an empty or over-long sentence, and loops."""
        following[:, UNSAID] = -np.inf
        for row, own in zip(following, said, strict=True):
            if not own:
                row[END] = -np.inf
            if len(own) == self._most:
                row[END + 1 :] = -np.inf
            if no_repeat:
                runs = [own[at : at + no_repeat] for at in range(len(own) - no_repeat + 1)]
                row[own[-1:] + [run[-1] for run in runs if run[:-1] == own[len(own) + 1 - no_repeat :]]] = -np.inf
        return following


def _adapter_inputs(weights: Mapping[str, np.ndarray], model: SmolVlm) -> dict[str, np.ndarray]:
    """From peft's matrices. Queries, keys and values are one product in the graph, and the keys are not adapted."""
    inputs: dict[str, np.ndarray] = {}
    for number in range(model.facts.sizes.layers):
        layer = f"decoder.language.body.layers.{number}.self_attn"
        (q, v, out), (q_up, v_up, out_up) = (
            [weights[f"{layer}.{name}_proj.lora_{side}.default.weight"].T for name in "qvo"] for side in "AB"
        )
        up = np.concatenate(
            [np.pad(q_up, ((0, 0), (0, 2 * v_up.shape[1]))), np.pad(v_up, ((0, 0), (q_up.shape[1] + v_up.shape[1], 0)))]
        )
        own = {"qkv_down": np.hstack([q, v]), "qkv_up": LORA_SCALE * up, "out_down": out, "out_up": LORA_SCALE * out_up}
        inputs |= {f"{name}{number}": np.ascontiguousarray(array) for name, array in own.items()}
    return inputs


def _torch_rand(rows: int, columns: int) -> np.ndarray:
    """What `torch.rand` gives from seed 0: the low 24 bits of the same Mersenne Twister."""
    return (np.random.RandomState(0).randint(2**32, size=(rows, columns), dtype=np.uint32) % 2**24) / 2**24


def _draw(logits: np.ndarray, luck: np.ndarray) -> list[int]:
    """(N, V), and a number in [0, 1) for each row."""
    bounds = np.exp(logits - logits.max(1, keepdims=True)).cumsum(1, float)
    return [int(own.searchsorted((1 - number) * own[-1])) for own, number in zip(bounds, luck, strict=True)]
