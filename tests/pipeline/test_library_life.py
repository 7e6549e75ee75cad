"""Whatever happens to the files between commands, no correction is lost, nor anything of a video out of reach."""

import logging
import shutil
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

import vidcap
from tests.support import needs_ffmpeg, remuxed
from tests.support.colours import colour_video
from vidcap.files import file_digest
from vidcap.pipeline.captioning.loading import choose
from vidcap.pipeline.commands.clean import find_stale
from vidcap.server.schemas import NewCorrection
from vidcap.server.service import Service
from vidcap.workspace import Workdir

picks, folders = st.integers(0, 11), st.sampled_from(["home", "drive"])
with_files = precondition(lambda life: life.at_hand())


class Life(RuleBasedStateMachine):
    """A video is known here by its colour, whatever its bytes and wherever they are."""

    def __init__(self, root, url, caplog):
        super().__init__()
        self.root, self.caplog, self.names = root, caplog, count()
        self.work = Workdir(root / "work")
        self.model = {"model": "mock", "server": url, "workdir": self.work.root}
        self.service = Service(choose("mock", self.work, server=url))
        self.plugged, self.files, self.corrections = True, {}, {}
        self.given = {}  # the digest of each file that a command was given, and that has stayed as it was
        for folder, colour in (("home", "red"), ("home", "green"), ("drive", "blue"), ("drive", "white")):
            self.files[colour_video(self.new_path(folder), (colour, 1))] = colour
        self.index()
        self.correct(0)
        self.correct(2)

    def new_path(self, folder, suffix=".mp4"):
        return self.root / (folder if self.plugged else "home") / f"{next(self.names)}{suffix}"

    def at_hand(self):
        return [path for path in self.files if self.plugged or path.parent.name == "home"]

    def pick(self, number):
        return self.at_hand()[number % len(self.at_hand())]

    def lose(self, path):
        self.given.pop(path, None)
        return self.files.pop(path)

    @with_files
    @rule(number=picks, folder=folders)
    def move(self, number, folder):
        path = self.pick(number)
        self.files[path.rename(self.new_path(folder, path.suffix))] = self.lose(path)

    @with_files
    @rule(number=picks, folder=folders)
    def copy(self, number, folder):
        path = self.pick(number)
        self.files[Path(shutil.copy2(path, self.new_path(folder, path.suffix)))] = self.files[path]

    @with_files
    @rule(number=picks, suffix=st.sampled_from([".mp4", ".mkv"]))
    def retag(self, number, suffix):
        path = self.pick(number)
        new = remuxed(path, path.with_suffix(suffix), "-metadata", f"title={next(self.names)}")
        self.files[new] = self.lose(path)
        if new != path:
            path.unlink()

    @with_files
    @rule(number=picks)
    def delete(self, number):
        self.lose(path := self.pick(number))
        path.unlink()

    @rule(mount_point=st.booleans())
    def unplug_or_replug(self, mount_point):
        drive, away = self.root / "drive", self.root / "away"
        if self.plugged:
            drive.rename(away)
            if mount_point:
                drive.mkdir()
        else:
            shutil.rmtree(drive, ignore_errors=True)
            away.rename(drive)
        self.plugged = not self.plugged

    @with_files
    @rule()
    def index(self):
        assert not vidcap.index(self.at_hand(), workers=1, workdir=self.work.root).failed
        self.given |= {path: file_digest(path) for path in self.at_hand()}

    @with_files
    @rule(number=picks)
    def caption(self, number):
        said = vidcap.load(**self.model).caption(path := self.pick(number))
        self.given[path] = file_digest(path)
        assert said == self.corrections.get(self.files[path]) or (
            said.startswith("Picture") and self.files[path] not in self.corrections
        )

    @with_files
    @rule(number=picks)
    def correct(self, number):
        self.caption(number)
        path, words = self.pick(number), f"Granny {next(self.names)}"
        self.service.correct(NewCorrection(video=self.given[path], caption=words))
        self.corrections[self.files[path]] = words

    @precondition(lambda life: life.given.keys() & life.at_hand())
    @rule()
    def search(self):
        self.caplog.clear()
        hits, here = vidcap.search("Granny", top=50, **self.model), self.given.keys() & self.at_hand()
        found = {(self.files[Path(hit.path)], hit.caption) for hit in hits if "Granny" in hit.caption}
        assert found <= self.corrections.items()
        assert {self.files[path] for path in here} & self.corrections.keys() <= {colour for colour, _ in found}
        if set(self.given.values()) - {file_digest(path) for path in self.at_hand()}:
            assert "out of reach" in self.caplog.text

    @rule()
    def clean(self):
        """Nothing is stale but the features and words of videos that are nowhere."""
        before = {path for path in self.work.root.rglob("[!.]*") if path.is_file()}
        find_stale(self.work).remove()
        for path in (path for path in before if not path.exists()):
            assert path.suffix == ".h5" or path.parent in (self.work.transcripts, self.work.screen_text)
            assert path.name.partition(".")[0] not in self.given.values()

    def teardown(self):
        self.clean()
        if not self.plugged:
            self.unplug_or_replug(False)
        for number in range(len(self.files)):
            self.caption(number)


@pytest.mark.slow
@needs_ffmpeg
def test_the_life_of_a_library(colour_sight, chat_server, tmp_path_factory, caplog):
    caplog.set_level(logging.WARNING, "vidcap")
    run_state_machine_as_test(
        lambda: Life(tmp_path_factory.mktemp("life"), chat_server.url, caplog),
        settings=settings(max_examples=8, stateful_step_count=25, phases=[Phase.generate]),
    )
