"""Several models' captions of one video: side by side, or one at a time for blind rating."""

import logging
import random
import secrets
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path

from vidcap.data.examples import Example
from vidcap.data.names import has_sound_extension
from vidcap.errors import VidcapError
from vidcap.files import key_of
from vidcap.media import stamp_of
from vidcap.pipeline.captioning import Describer
from vidcap.pipeline.captioning.descriptions import Descriptions
from vidcap.pipeline.captioning.loading import choose
from vidcap.server.library import Unknown
from vidcap.server.schemas import Ballot, RunCaption, SideBySide, Vote
from vidcap.server.service import Service
from vidcap.text.tokens import one_line
from vidcap.workspace import feedback
from vidcap.workspace.catalogue import Clip
from vidcap.workspace.runs import Run, all_runs

log = logging.getLogger(__name__)
_MOST_RUNS = 8  # the latest


@dataclass(frozen=True)
class _Member:
    describer: Describer
    clips: dict[str, Example]  # its run's whole clips, by digest
    model_labelled: bool = False


class Rater:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._load = lru_cache(maxsize=_MOST_RUNS)(self._member)
        self._skipped: dict[tuple[str, str], int] = {}  # by digest and weights; the latest has the highest number
        self._skips = count(1)

    def side_by_side(self, key: str) -> SideBySide:
        clip, runs, references, labelled = self._service.library.film(key).clip, [], tuple[str, ...](), False
        for member in self._members():
            own = member.clips.get(key)
            if own and not references:
                references, labelled = own.captions, member.model_labelled
            name, caption = one_line(member.describer.name), self._caption(member.describer, clip)
            runs.append(RunCaption(run=name, caption=caption, split=own.split if own else None))
        return SideBySide(runs=runs, references=list(references), model_labelled=labelled)

    def ballot(self) -> Ballot:
        """Every model is rated on a video before the next comes up, and videos that none was trained on come first."""
        members, (left, total) = self._members(), self._unrated()
        if not total:
            raise Unknown("The library has no videos to rate. Add one first.")
        if not left:
            return Ballot(rated=total, total=total)

        def turn(pair: tuple[Clip, Describer]) -> tuple[int, bool, str, float]:
            digest, weights = pair[0].digest, pair[1].weights
            trained = any(digest in each.clips and each.clips[digest].split == "train" for each in members)
            return self._skipped.get((digest, weights), 0), trained, key_of(digest), random.random()

        return self._offer(*min(left, key=turn), total - len(left), total)

    def vote(self, vote: Vote) -> None:
        clip, model = self._redeem(vote.ticket)
        if self._rating(clip, model):
            raise Unknown("That caption has been rated. Ask for the next.")
        rating = feedback.Rating(
            clip.id, clip.digest, model.name, model.weights, self._caption(model, clip), vote.score
        )
        feedback.record(rating, self._service.workdir)

    def skip(self, ticket: str) -> None:
        clip, model = self._redeem(ticket)
        self._skipped[clip.digest, model.weights] = next(self._skips)

    def take_back(self, ticket: str) -> Ballot:
        clip, model = self._redeem(ticket)
        if not (old := self._rating(clip, model)):
            raise Unknown("That caption has no rating to take back.")
        undoing = feedback.Rating(old.id, old.digest, old.model, old.weights, old.caption, old.score, undoes=True)
        feedback.record(undoing, self._service.workdir)
        left, total = self._unrated()
        return self._offer(clip, model, total - len(left), total)

    def _unrated(self) -> tuple[list[tuple[Clip, Describer]], int]:
        """And how many captions there are in all."""
        rated = {(rating.digest, rating.weights) for rating in feedback.ratings(self._service.workdir)}
        models = {member.describer.weights: member.describer for member in self._members()}.values()
        clips = [video.clip for video in self._service.library.videos().values()]
        clips = [clip for clip in clips if clip.path.exists() and not has_sound_extension(clip.path.name)]
        left = [(clip, model) for clip in clips for model in models if (clip.digest, model.weights) not in rated]
        return left, len(clips) * len(models)

    def _offer(self, clip: Clip, model: Describer, rated: int, total: int) -> Ballot:
        return Ballot(
            rated=rated,
            total=total,
            ticket=_ticket(clip.digest, secrets.token_hex(8), model),
            id=one_line(clip.id),
            video=clip.digest,
            caption=self._caption(model, clip),
            seconds=self._service.library.length(clip),
        )

    def _redeem(self, ticket: str) -> tuple[Clip, Describer]:
        digest, salt, *_ = *ticket.split("-"), ""
        for member in self._members():
            if _ticket(digest, salt, member.describer) == ticket:
                return self._service.library.video(digest).clip, member.describer
        raise Unknown("That caption's model is gone. Ask for the next.")

    def _rating(self, clip: Clip, model: Describer) -> feedback.Rating | None:
        given = feedback.ratings(self._service.workdir)
        return next((each for each in given if (each.digest, each.weights) == (clip.digest, model.weights)), None)

    def _caption(self, describer: Describer, clip: Clip) -> str:
        return Descriptions(describer, self._service.workdir, looking=True).caption(clip)

    def _members(self) -> list[_Member]:
        """The latest runs, and the served model. A run that cannot caption is left out."""
        runs = sorted((run for run in all_runs(self._service.workdir) if run.best.exists()), key=_age)[:_MOST_RUNS]
        members = list(filter(None, (self._load(run.folder, stamp_of(run.best)) for run in runs)))
        if all(member.describer.weights != self._service.describer.weights for member in members):
            members.append(_Member(self._service.describer, {}))
        return members

    def _member(self, folder: Path, stamp: str | None) -> _Member | None:
        run = Run(folder)
        try:
            if (record := run.record()).recipe.imported:
                return None
            describer = choose(run.best, self._service.workdir, self._service.choice.device).describer
            clips = {example.digest: example for example in run.examples() if example.start is None}
        except VidcapError as error:
            log.warning("%s", error)
            return None
        served = self._service.describer
        return _Member(served if served.weights == describer.weights else describer, clips, bool(record.labelled_by))


def _ticket(digest: str, salt: str, model: Describer) -> str:
    """It holds all that a vote needs, so it outlives the server, and the salt keeps it from showing the model."""
    return f"{digest}-{salt}-{key_of(digest, salt, model.weights, model.settings(None))}"


def _age(run: Run) -> float:
    return -run.best.stat().st_mtime
