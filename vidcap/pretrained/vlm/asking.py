"""Get a true caption from a small VLM: have it answer a few questions many times over, and put the words to a vote."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vidcap.configs.options import Prompting
from vidcap.pretrained.siglip import Fit, Matcher
from vidcap.pretrained.vlm.chat import Answer, Chat, Conversation, Question, View
from vidcap.pretrained.vlm.voting import PEOPLE, Ballot
from vidcap.text.claims import names_in, plain_claim, stem, stems, words_of
from vidcap.text.english import whole_sentences

# Asked what is happening, a model finds actions, but may supply someone to do them. The last two of each seldom do.
_OF_A_VIDEO = (
    Question("What is happening in this video? Answer briefly."),
    Question("Describe the main action in a few words."),
    Question("Provide a one-sentence caption for the provided video."),
    Question("Write a short caption.", begun=" A"),
)
_OF_A_STILL = (
    Question("What is happening in this video? Answer briefly.", 18, begun=" A"),
    Question("Provide a one-sentence caption for the provided image.", 18, begun=" A"),
    Question("Describe this image in one short sentence.", 18, begun=" A"),
)
_TRIES, _FAST_TRIES = 6, 2  # at each question: its likeliest answer, and then samples
_ANYONE = "Are any people or hands visible?"
# By the log odds of "Yes". A person of no kind is either a pair of hands, which raises them, or made up.
_SURELY_NOBODY, _NOBODY, _NO_HANDS = -1.3, -0.7, 0.25
_OF_NO_KIND = frozenset({"person", "person's", "user", "someone", "hand"})
_LEAST_WITNESSES = 0.3  # of the answers to the last two questions, where a model's "Yes" is no guide
_LEAST_WITHOUT = 0.2  # of the answers; if fewer have nobody in them, there may be someone after all
_PLAIN_ACTION, _MISSED_BY = 0.145, 0.025  # for an action's fit, and its lead; any less, and the labels are noise


@dataclass(frozen=True)
class Asking:
    vlm: Chat
    matcher: Matcher | None
    how: Prompting
    beam: int = 1
    believed: bool = False  # when it says whether anyone is visible, which the smallest model cannot

    def captions(self, view: View, each: int, earlier: str = "") -> list[str]:
        """Up to `each`, the best first. `earlier` is the line before, in a film."""
        fit = self.fit(view)
        with self.vlm.about(view) as conversation:
            account = self.account(conversation, view, fit, _FAST_TRIES if self.how.fast else _TRIES)
        return account.ballot(fit).best(each, earlier)

    def own_answers(self, view: View, each: int) -> list[str]:
        """To the user's question, as the model gives them: the likeliest, and then samples."""
        question = Question(self.how.instruction, self.how.tokens, self.how.sentences)
        with self.vlm.about(view) as conversation:
            (answers,) = self.answers(conversation, [question], each)
        return [whole_sentences(text, question.sentences, finished) for text, finished in answers]

    def account(self, conversation: Conversation, view: View, fit: Fit | None, tries: int) -> "Claims":
        """What the model says happens. If it misses an action that SigLIP plainly sees, it is told, and asked again."""
        questions = _OF_A_VIDEO if len(view.frames) > 1 else _OF_A_STILL
        found = self._claims(conversation, questions, tries)
        if fit and fit.of_action > _PLAIN_ACTION and fit.of_action > found.ballot(fit).fit() + _MISSED_BY:
            told = [each._replace(instruction=f"This is {fit.action}. {each.instruction}") for each in questions]
            return replace(self._claims(conversation, told, tries), hint=fit.action)
        return found

    def _claims(self, conversation: Conversation, questions: Sequence[Question], tries: int) -> "Claims":
        """Less those that seem to make someone up."""
        found = Claims.of([each for own in self.answers(conversation, questions, tries) for each in own])
        if self.believed:
            return found.without_invented_people(conversation.log_odds(_ANYONE))
        witnessed = sum(not PEOPLE.isdisjoint(words_of(each.lower())) for each in found.said[-2 * tries :])
        return found if witnessed > _LEAST_WITNESSES * 2 * tries else found.without(PEOPLE)

    def answers(self, conversation: Conversation, questions: Sequence[Question], tries: int) -> list[list[Answer]]:
        """For each question, its likeliest answer and then samples. The first is the same however many are asked."""
        searched = self.beam > 1
        rows = [each._replace(sampled=bool(number)) for each in questions for number in range(searched, tries)]
        found = iter(conversation.answers(rows) if rows else [])
        return [
            [conversation.best_answer(each, self.beam) if searched else next(found)]
            + [next(found) for _ in range(tries - 1)]
            for each in questions
        ]

    def fit(self, view: View) -> Fit | None:
        return self.matcher.fit(view.frames) if self.matcher else None


@dataclass(frozen=True)
class Claims:
    """A plain sentence from each answer, and the words that the answers gave as names."""

    said: list[str]
    names: set[str]
    hint: str = ""  # the action that the model was told of

    @classmethod
    def of(cls, answers: Sequence[Answer]) -> "Claims":
        return cls([plain_claim(*each) for each in answers], names_in(each.text for each in answers))

    @classmethod
    def joined(cls, parts: Sequence["Claims"]) -> "Claims":
        said, names = [each for part in parts for each in part.said], {name for part in parts for name in part.names}
        return cls(said, names, " ".join(part.hint for part in parts))

    def without_invented_people(self, log_odds: float) -> "Claims":
        doubted = PEOPLE if log_odds < _NOBODY else _OF_NO_KIND if log_odds < _NO_HANDS else frozenset()
        return self.without(doubted, 0 if log_odds < _SURELY_NOBODY else _LEAST_WITHOUT)

    def without(self, words: frozenset[str], least: float = 0) -> "Claims":
        """Those that have none of the words, if they are more than that share of all."""
        kept = [each for each in self.said if each and words.isdisjoint(words_of(each.lower()))]
        return replace(self, said=kept) if len(kept) > least * len(self.said) else self

    def ballot(self, fit: Fit | None) -> Ballot:
        """A hint's words fit as well as it did whole: "arm" alone would be dropped from "arm wrestling"."""
        if not fit:
            return Ballot(self.said, self.names, None)

        def fits(words: Sequence[str]) -> np.ndarray:
            return np.maximum(fit.of_words(words), [_PLAIN_ACTION * (stem(w) in stems(self.hint)) for w in words])

        return Ballot(self.said, self.names, fits)
