"""A pretrained language model as the decoder. Each sentence answers a prompt that shows `vlm.frames` frames in order.

All of a clip's sentences are packed into one sequence, behind its prompts, with a mask that lets each see only its own
prompt and its own words. So a prompt, which is longer than a caption, is read once however many follow it.
"""

from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from vidcap.configs import Config
from vidcap.media.sampling import deal
from vidcap.models.captioner import Captioner
from vidcap.models.decoder import Batch, Decoder, Memory, Reading, State, masked_mean
from vidcap.text.vocabulary import PAD, START

if TYPE_CHECKING:
    from vidcap.pretrained.vlm.adapter import LanguageModel


class TunedVlm(Captioner):
    """Its memory holds the language model's own keys and values for each of a clip's prompts."""

    decoder: "_PackedDecoder"

    def __init__(self, config: Config, feature_width: int, language: "LanguageModel") -> None:
        super().__init__(config, feature_width)
        self.decoder, self.loss_weights = _PackedDecoder(language), {"decoder": 1.0}

    def encode(self, features: Tensor, mask: Tensor) -> Memory:
        language = self.decoder.language
        shown = [clip[deal(count, language.frames)] for clip, count in zip(features, mask.sum(1).tolist(), strict=True)]
        real = pad_sequence([mask.new_ones(len(prompts)) for prompts in shown], batch_first=True)
        keys, values = (
            read.new_zeros(*real.shape, read.shape[1]).index_put((real,), read)
            for read in language.read(torch.cat(shown))
        )
        return Memory(keys, values, real)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"decoder": self.caption_loss(self.encode(batch.features, batch.mask), batch)}

    def embed(self, memory: Memory) -> Tensor:
        return self.decoder.language.by_layer(masked_mean(memory.values, memory.mask)).mean(3).flatten(1)


class _Caches(dict[int, Any]):
    """One for each clip. The words of sentences that were dropped stay in it, unseen."""

    def select(self, rows: Tensor) -> Self:
        return self


class _PackedDecoder(Decoder):
    """A sentence's state is its clip, its prompt, and where its words so far lie in the clip's cache."""

    def __init__(self, language: "LanguageModel") -> None:
        super().__init__()
        self.language = language

    def begin(self, memory: Memory, rows: Tensor) -> tuple[_Caches, State]:
        """A clip's sentences take its prompts in turn. The first, from which a beam grows, takes the middle one."""
        caches, prompts = _Caches(), torch.empty_like(rows)
        for clip in rows.unique().tolist():
            count, own = int(memory.mask[clip].sum()), rows == clip
            caches[clip] = self.language.cache_of(memory.keys[clip, :count], memory.values[clip, :count])
            prompts[own] = (count // 2 + torch.arange(int(own.sum()), device=rows.device)) % count
        return caches, (rows, prompts, rows.new_zeros(len(rows), 0))

    def predict(self, words: Tensor, state: State, context: _Caches) -> tuple[Tensor, State]:
        clips, prompts, slots = state
        slots, order, logits = F.pad(slots, (0, 1)), [], []
        for clip in clips.unique().tolist():
            rows, cached = (clips == clip).nonzero()[:, 0], context[clip].get_seq_length()
            slots[rows, -1] = cached + torch.arange(len(rows), device=rows.device)
            visible = self._along(prompts[rows], cached + len(rows)).scatter(1, slots[rows], True)
            logits.append(self.language(words[rows], torch.full_like(rows, slots.shape[1] - 1), visible, context[clip]))
            order.append(rows)
        return torch.cat(logits)[torch.cat(order).argsort()], (clips, prompts, slots)

    def forward(self, memory: Memory, captions: Tensor, owners: Tensor) -> Reading:
        caches, (_, prompts, _) = self.begin(memory, owners)
        inputs, parts = F.pad(captions[:, :-1], (1, 0), value=START), []
        for clip, cache in caches.items():
            rows, places = ((captions != PAD) & (owners == clip)[:, None]).nonzero().T
            earlier = (rows[:, None] == rows) & (places[:, None] >= places)
            visible = torch.cat([self._along(prompts[rows], cache.get_seq_length()), earlier], 1)
            parts.append((self.language(inputs[rows, places], places, visible, cache), captions[rows, places], rows))
        logits, targets, rows = map(torch.cat, zip(*parts, strict=True))
        return Reading(logits, targets, rows, F.one_hot(prompts[rows], memory.mask.shape[1]).float())

    def _along(self, prompts: Tensor, length: int) -> Tensor:
        """(N, length): true along each of N prompts."""
        return torch.arange(length, device=prompts.device) // self.language.prompt_length == prompts[:, None]
