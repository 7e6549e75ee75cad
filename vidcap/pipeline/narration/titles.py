"""Choose the text on screen that is read out: titles and names, unless the dialogue says them."""

import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from vidcap.pipeline.hearing import Hearing
from vidcap.pipeline.hearing.dialogue import stored_dialogue
from vidcap.pipeline.screen_text import ScreenText, stored_titles
from vidcap.pipeline.screen_text.titles import Title
from vidcap.text.english import keywords
from vidcap.text.formats import Caption
from vidcap.text.tokens import words
from vidcap.workspace import Workdir, feedback
from vidcap.workspace.catalogue import Clip

_SHORTEST = 1.5  # seconds on screen; a sign that the camera passes is briefer
_MOST_WORDS = 16  # a slide or a page of credits has more, and would leave no room for anything else
_LETTERS = 0.6  # the least share of its characters; a dashboard or a score has fewer
_AROUND = 10.0  # seconds on either side, in which the dialogue may say it
_SAID = 0.6  # the share of a line's words that must be said, as Whisper may spell a name otherwise


def find_titles(clip: Clip, workdir: Workdir, device: str) -> None:
    """Make what `with_titles` reads. The dialogue is transcribed only if there is a title that it might say."""
    if feedback.script_of(clip.digest, workdir).complete:
        return
    screen_text = ScreenText(workdir)
    screen_text.add(screen_text.lacking([clip]))
    if any(map(_is_worth_reading, stored_titles(clip.digest, workdir) or ())):
        Hearing(workdir, device, any_transcript=True).add([clip], dict[Path, str]())


def with_titles(rows: Sequence[Caption], clip: Clip, workdir: Workdir, can_say: Callable[[str], bool]) -> list[Caption]:
    """A model's descriptions, and among them the stored titles. A script that a person has taken over gets none."""
    if feedback.script_of(clip.digest, workdir).complete:
        return list(rows)
    transcripts = dialogue.transcripts if (dialogue := stored_dialogue(clip.digest, workdir)) else []
    said = [(cue.start, cue.end, cue.caption) for each in transcripts for cue in each.cues]
    said += [(row.start or 0, row.end or 0, row.caption) for row in rows]
    titles = [title for title in stored_titles(clip.digest, workdir) or () if can_say(title.caption)]
    read = [
        Caption(clip.id, str(clip.path), f"Text reads: {text}", title.start, title.end, read_out=True)
        for title, text in _unsaid(filter(_is_worth_reading, titles), said)
    ]
    return sorted([*read, *rows], key=lambda row: row.start or 0)


def _is_worth_reading(title: Title) -> bool:
    characters = "".join(title.caption.split())
    is_words = sum(map(str.isalpha, characters)) >= _LETTERS * len(characters)
    fits = title.end - title.start >= _SHORTEST and len(title.caption.split()) <= _MOST_WORDS
    return title.prominent and is_words and fits


def _unsaid(titles: Iterable[Title], said: list[tuple[float, float, str]]) -> Iterator[tuple[Title, str]]:
    """Each with the words to say. A name that comes again is not read again, nor are subtitles in the picture."""
    known: list[set[str]] = []
    for title in titles:
        around = (text for start, end, text in said if end > title.start - _AROUND and start < title.end + _AROUND)
        near = {word for text in around for word in words(text)}
        lines = title.caption.split("\n")
        own = [set(keywords(words(line))) for line in lines]
        if all(len(each & near) >= _SAID * len(each) for each in own) or any(set().union(*own) <= old for old in known):
            continue
        known.append(set().union(*own))
        yield title, _sentence(lines)


def _sentence(lines: list[str]) -> str:
    """The voice would spell out a word in capitals."""
    lines = [string.capwords(line) if line.isupper() else line for line in lines]
    text = lines[0]
    for line in lines[1:]:
        text += f", {line}" if text[-1].isalnum() and not line[0].islower() else f" {line}"
    return text if text[-1] in ".!?" else f"{text}."
