"""Run a trained model on clips' features. Validation, `caption`, `evaluate` and the plots all come here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from vidcap.configs.schema import SearchConfig
from vidcap.data.frames import interleave, pad_frames
from vidcap.models.captioner import Captioner
from vidcap.models.generation import beam_search, sample
from vidcap.models.tensors import Memory
from vidcap.pipeline.captioning.rerank import Reranker
from vidcap.pipeline.checkpoint import Description
from vidcap.text.mbr import Scores, agreement, best_first
from vidcap.text.stopwords import keywords
from vidcap.text.tokens import words
from vidcap.text.vocabulary import END

_CLIPS_AT_ONCE = 32
_SENTENCES_AT_ONCE = 512
_MATCHED = 8  # SigLIP reads only this many of the best sentences, as each costs about as much as a frame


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
    features: torch.Tensor  # (B, T, D) raw, and zero past a clip's end


@dataclass(frozen=True)
class Predictor:
    model: Captioner  # in evaluation mode
    description: Description
    search: SearchConfig
    reranker: Reranker | None = None
    text_tower: Callable[[Sequence[str]], np.ndarray] | None = None  # that of `description.matcher`

    @property
    def most_frames(self) -> int:
        return self.description.span * self.search.views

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
        said = []
        for look, features, best, drawn in zip(batch.looks, batch.features, likeliest, sample(*task), strict=True):
            scores = agreement(best, drawn, self.description.rarity)
            if self.reranker:
                scores = self.reranker.scores(look, scores, self.search.jury)
            said.append(best_first(self._matched(scores, features))[0])
        return said

    def _matched(self, scores: Scores, features: torch.Tensor) -> Scores:
        """The leaders gain by their cosine with the clip's mean SigLIP vector, which is its features' last part."""
        if not self.text_tower or len(leaders := best_first(scores)[:_MATCHED]) == 1:
            return scores
        texts = self.text_tower([self.description.vocabulary.decode(each) for each in leaders])
        clip = F.normalize(F.normalize(features[:, -texts.shape[1] :]).sum(0), dim=0).cpu().numpy()
        return {each: scores[each] + self.search.match * cos for each, cos in zip(leaders, texts @ clip, strict=True)}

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
        sizes = [sum(map(len, views)) for views in clips]
        parts = features, *self.model.encode(features, mask)
        features, *rest = (pad_sequence(list(part[mask].split(sizes)), batch_first=True) for part in parts)
        frames = Memory(*rest)
        return Encoded(frames, self.model.recalled(frames, features), self.model.looks(features, frames.mask), features)
