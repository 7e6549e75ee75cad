"""Get a true caption from a small VLM: ask a few questions about each frame, and keep the best answer."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vidcap.configs.prompting import Prompting, Question
from vidcap.text.clauses import first_clause
from vidcap.text.ranking import PEOPLE, in_sequence, ranked, without_ill_fitting_people, without_invented_people
from vidcap.text.sentences import whole_sentences

if TYPE_CHECKING:
    from vidcap.extractors.matcher import Matcher
    from vidcap.pretrained.vlm import Answer, Vlm

_OPENINGS = ("A", "An", "Two", "Three", "People", "Several")  # so never "The video shows"
_ACTION = Question("What is happening in this video? Answer briefly.", openings=_OPENINGS)
_CAPTION = Question("Provide a one-sentence caption for the provided image.", openings=_OPENINGS)
_DESCRIPTION = Question("Describe this image in one short sentence.", openings=_OPENINGS)
_WITHOUT_PEOPLE = _CAPTION._replace(banned=PEOPLE)
_ALIKE = 0.9  # frames whose vectors have a greater cosine show one thing
_PEOPLE = -0.005  # under this, SigLIP sees nobody; a higher bar also doubts the hands of a cook


@dataclass(frozen=True)
class Asking:
    vlm: "Vlm"
    matcher: "Matcher | None"
    how: Prompting

    def captions(self, frames: list[np.ndarray], beam: int, each: int) -> list[str]:
        """Up to `each`. The first does not depend on how many are asked for."""
        if self.how.prompt:
            question = Question(self.how.prompt, self.how.tokens, self.how.sentences)
            (answers,) = self._answers([frames], [question, *[question._replace(sampled=True)] * (each - 1)], beam)
            return [whole_sentences(text, question.sentences, finished) for text, finished in answers]

        vectors = self.matcher.of_frames(frames) if self.matcher else None
        if vectors is not None and not self.how.frames and (vectors @ vectors.T).min() > _ALIKE:
            frames = [frames[int((vectors @ vectors.T).sum(1).argmax())]]
        doubtful = bool(self.matcher and vectors is not None and self.matcher.people(vectors) < _PEOPLE)
        questions = [_ACTION, _CAPTION, _DESCRIPTION, *[_WITHOUT_PEOPLE] * doubtful]
        sampled = [_DESCRIPTION._replace(sampled=True)] * math.ceil((each - 1) / len(frames))
        by_frame = self._answers([[frame] for frame in frames], questions + sampled, beam)
        witnesses = [text for answers in by_frame for text, _ in answers[1:3]]

        def best_first(by_frame: list[list["Answer"]], vectors: np.ndarray | None) -> list[str]:
            likeliest = _clauses([answers[: len(questions)] for answers in by_frame], witnesses)
            matches = self.matcher.matches(likeliest, vectors) if self.matcher and vectors is not None else {}
            kept = without_ill_fitting_people(likeliest, matches) if doubtful else likeliest
            others = _clauses([answers[len(questions) :] for answers in by_frame], witnesses)
            return list(dict.fromkeys(ranked(kept, matches) + others))

        if self.how.style == "short":
            return best_first(by_frame, vectors)[:each]
        moments = [best_first([own], None if vectors is None else vectors[[at]]) for at, own in enumerate(by_frame)]
        return [in_sequence([own[rank:] or own for own in moments], self.how.sentences) for rank in range(each)]

    def _answers(self, views: list[list[np.ndarray]], questions: list[Question], beam: int) -> list[list["Answer"]]:
        if beam == 1:
            return self.vlm.answers(views, questions)
        return [[self.vlm.best_answer(view, question, beam) for question in questions] for view in views]


def _clauses(by_frame: list[list["Answer"]], witnesses: list[str]) -> list[str]:
    return without_invented_people([first_clause(*answer) for answers in by_frame for answer in answers], witnesses)
