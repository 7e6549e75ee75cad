"""Run a trained model on clips' features. Validation, `caption`, `evaluate` and the plots all come here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from vidcap.configs.schema import SearchConfig
from vidcap.data.frames import interleave, pad_frames
from vidcap.models.captioner import Captioner
from vidcap.models.generation import beam_search, sample
from vidcap.models.tensors import Memory
from vidcap.pipeline.captioning.rerank import Reranker
from vidcap.pipeline.checkpoint import Description
from vidcap.text.mbr import Words, agreement, mbr_choice
from vidcap.text.stopwords import keywords
from vidcap.text.tokens import words
from vidcap.text.vocabulary import END, PAD

_CLIPS_AT_ONCE = 32
_SENTENCES_AT_ONCE = 512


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
        sizes = [sum(map(len, views)) for views in clips]
        parts = features, *self.model.encode(features, mask)
        features, *rest = (pad_sequence(list(part[mask].split(sizes)), batch_first=True) for part in parts)
        frames = Memory(*rest)
        return Encoded(frames, self.model.recalled(frames, features), self.model.looks(features, frames.mask))
