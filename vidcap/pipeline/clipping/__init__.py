"""Get moments out of videos: as a training set for a video generator, or as clips and timelines for an editor."""

import re

_LONGEST_STEM = 48  # characters, which may take four bytes each
# Hugging Face's loader takes a file with one of these words in its name for a split, and leaves out all the others.
_SPLIT_WORD = re.compile(r"(?<![^-_0-9])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?)(?![^-_0-9])")


def file_stem(video_id: str) -> str:
    """What a clip's name starts with. It is safe in any file system, shell and trainer."""
    stem = re.sub(r"[^\w-]+", "_", video_id)[-_LONGEST_STEM:].strip("-_") or "video"
    return _SPLIT_WORD.sub(lambda word: word[0].capitalize(), stem)
