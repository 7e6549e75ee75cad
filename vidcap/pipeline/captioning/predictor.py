"""Run a trained model on clips' features. Validation, `caption`, `evaluate` and the plots all come here.

Its sentences may be reranked by the captions of the most similar training clips (Devlin et al., 2015).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from vidcap.configs import SearchConfig
from vidcap.data.batches import Batches
from vidcap.data.examples import interleave, pad_frames
from vidcap.models.captioner import Captioner
from vidcap.models.decoder import Memory
from vidcap.models.generation import beam_search, sample
from vidcap.pipeline.checkpoint import Description
from vidcap.scoring.consensus import Cider, Words, agreement, mbr_choice
from vidcap.text.english import keywords
from vidcap.text.tokens import words
from vidcap.text.vocabulary import END, PAD

_MOST_CLIPS = 20_000
_FALL = 0.1  # a neighbour's weight falls by a factor of e for this much less likeness
_MBR_WEIGHT = 0.5  # of the samples' own agreement, beside a CIDEr-D of up to 10; this and _FALL are from validation
_CLIPS_AT_ONCE = 32
_SENTENCES_AT_ONCE = 512


@dataclass(frozen=True)
class Reranker:
    """M training clips, as the tensors that a checkpoint stores."""

    looks: Tensor  # (M, D) unit vectors: each clip's mean standardised features
    sizes: Tensor  # (M,) how many captions each has
    lengths: Tensor  # of every caption
    words: Tensor  # of all captions, end to end

    @classmethod
    def of(cls, batches: Batches, model: Captioner) -> "Reranker":
        references = batches.references()[:_MOST_CLIPS]
        means = torch.from_numpy(np.stack([batches.read(clip).mean(0) for clip in batches.examples[:_MOST_CLIPS]]))
        looks = F.normalize(model.standardise(means.to(model.feature_mean.device))).cpu().half()
        captions = list(chain(*references))
        numbers = list(map(len, references)), list(map(len, captions)), list(chain(*captions))
        return cls(looks, *(torch.tensor(each, dtype=torch.int32) for each in numbers))

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {"looks": self.looks, "sizes": self.sizes, "lengths": self.lengths, "words": self.words}

    def scores(self, look: Tensor, agreement: dict[tuple[int, ...], float], search: SearchConfig) -> np.ndarray:
        """Each sentence's CIDEr-D against those clips' captions, and a little of its `agreement` with the others."""
        likeness, clips = (self._looks @ F.normalize(look.cpu(), dim=0)).topk(min(search.jury, len(self.looks)))
        shares = np.zeros(len(self.looks))
        shares[clips.numpy()] = (
            ridge_shares(self._looks[clips], likeness, search.ridge) if search.ridge else (likeness / _FALL).softmax(0)
        ).numpy()
        scores = self._cider.weighted(shares, [(*sentence, END) for sentence in agreement])
        return scores + _MBR_WEIGHT * np.array([*agreement.values()])

    @cached_property
    def _looks(self) -> Tensor:
        return self.looks.float()

    @cached_property
    def _cider(self) -> Cider:
        words = iter(self.words.tolist())
        captions = (list(islice(words, length)) for length in self.lengths.tolist())
        return Cider([list(islice(captions, size)) for size in self.sizes.tolist()])


def ridge_shares(looks: Tensor, likeness: Tensor, penalty: float) -> Tensor:
    """How much each of K clips says about a new one, by kernel ridge regression with an intercept. They sum to 1.

    Clips that resemble each other split one share. A negative share cancels what a near clip has and the new one lacks.
    """
    kernel = (looks @ looks.T - 1).exp().double() + penalty * torch.eye(len(looks))
    targets = torch.stack([(likeness - 1).exp(), torch.ones_like(likeness)], 1).double()
    shares, even = torch.linalg.solve(kernel, targets).T
    return shares + even * (1 - shares.sum()) / even.sum()


@dataclass(frozen=True)
class Attention:
    words: list[str]
    frames: np.ndarray  # (T,) the numbers of the frames that were read
    weights: np.ndarray  # (words, T)


@dataclass(frozen=True)
class Encoded:
    frames: Memory
    memory: Memory  # with any retrieved captions too
    looks: torch.Tensor  # (B, D) mean standardised features


@dataclass(frozen=True)
class Predictor:
    model: Captioner  # in evaluation mode
    description: Description
    search: SearchConfig
    reranker: Reranker | None = None

    @property
    @torch.inference_mode()
    def has_joint_space(self) -> bool:
        return self.model.embed_captions(torch.tensor([[END]], device=self.model.feature_mean.device)) is not None

    @torch.inference_mode()
    def text_vector(self, text: str) -> np.ndarray | None:
        """In the joint space, from the words that the model knows. None if none of those says anything."""
        numbers, said = self.description.vocabulary.numbers, words(text)
        if not any(word in numbers for word in keywords(said)):
            return None
        caption = [*(numbers[word] for word in said if word in numbers), END]
        vectors = self.model.embed_captions(torch.tensor([caption], device=self.model.feature_mean.device))
        return None if vectors is None else vectors[0].cpu().numpy()

    def captions(self, clips: Iterable[np.ndarray]) -> Iterator[str]:
        """A sentence for each clip's features (frames, width)."""
        vocabulary = self.description.vocabulary
        for batch in self.encoded(clips):
            yield from map(vocabulary.decode, self._say(batch))

    @torch.inference_mode()
    def embeddings(self, clips: Iterable[np.ndarray]) -> np.ndarray:
        return torch.cat([self.model.embed(batch.frames) for batch in self.encoded(clips)]).cpu().numpy()

    @torch.inference_mode()
    def attention(self, clip: np.ndarray) -> Attention:
        """The clip's caption, and where the decoder looked for each word of it."""
        batch = next(self.encoded([clip]))
        memory, (numbers,) = batch.memory, self._say(batch)
        caption = torch.tensor([[*numbers, END]], device=memory.mask.device)
        weights = self.model.decoder(memory, caption, caption.new_zeros(1)).attention[:-1].cpu().numpy()
        frames = np.concatenate(self._views(len(clip)))
        return Attention(self.description.vocabulary.tokens(numbers), np.sort(frames), weights[:, np.argsort(frames)])

    def _say(self, batch: Encoded) -> Sequence[Sequence[int]]:
        task = self.model.decoder, batch.memory, self.search, self.description.config.data.max_words
        likeliest = beam_search(*task)
        if not self.search.samples:
            return likeliest
        clips, rarity = zip(likeliest, sample(*task), strict=True), self.description.rarity
        if not self.reranker:
            return [mbr_choice(best, drawn, rarity) for best, drawn in clips]
        said = []
        for number, (best, drawn) in enumerate(clips):
            candidates = agreement(best, drawn, rarity)
            scores = self.reranker.scores(batch.looks[number], candidates, self.search)
            if self.search.match:
                scores += self.search.match * self._cosines(candidates, batch.frames, number)
            said.append(list(candidates)[scores.argmax()])
        return said

    @torch.inference_mode()
    def _cosines(self, sentences: Iterable[Words], frames: Memory, clip: int) -> np.ndarray | float:
        """Of each sentence with one clip of a batch, in the joint space. 0 for a model that has none."""
        captions = pad_sequence([torch.tensor([*each, END]) for each in sentences], batch_first=True, padding_value=PAD)
        vectors = self.model.embed_captions(captions.to(frames.mask.device))
        return 0.0 if vectors is None else (vectors @ self.model.embed(frames)[clip]).cpu().numpy()

    def _views(self, frames: int) -> list[np.ndarray]:
        return interleave(frames, self.description.span, self.search.views)

    def encoded(self, clips: Iterable[np.ndarray]) -> Iterator[Encoded]:
        # Cut into views at once, so that a batch of long videos is never whole in memory.
        viewed = ([clip[frames] for frames in self._views(len(clip))] for clip in clips)
        room = _SENTENCES_AT_ONCE // max(self.search.beam, self.search.samples)
        most = 1 if self.description.config.model == "vlm" else _CLIPS_AT_ONCE  # it packs each clip on its own
        while batch := list(islice(viewed, max(1, min(most, room)))):
            yield self._encode(batch)

    @torch.inference_mode()
    def _encode(self, clips: Sequence[list[np.ndarray]]) -> Encoded:
        """Encode each view alone, then let the decoder attend to all of a clip's views together."""
        arrays = pad_frames([view for views in clips for view in views])
        features, mask = (torch.from_numpy(array).to(self.model.feature_mean.device) for array in arrays)
        memory, views = self.model.encode(features, mask), list(map(len, clips))
        frames = Memory(*_by_clip(memory, memory.mask, views))
        features, mask = _by_clip((features, mask), mask, views)
        return Encoded(frames, self.model.recalled(frames, features), self.model.looks(features, mask))


def _by_clip(parts: Iterable[Tensor], mask: Tensor, views: list[int]) -> list[Tensor]:
    """Each has a row for every view. Lay the real steps of a clip's views end to end."""
    sizes = [int(own.sum()) for own in mask.cpu().split(views)]
    return [pad_sequence(list(part[mask].split(sizes)), batch_first=True) for part in parts]
