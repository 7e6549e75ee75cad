"""Compare language tags, and keep a file's rows in one language."""

import re

from vidcap.data.annotations.rows import BadAnnotations, Sheet
from vidcap.errors import count, some


def subtags(tag: str) -> list[str]:
    """en-US, en_us and English (US) are all ['en', 'us']."""
    first, *rest = re.findall(r"[^\W_]+", tag.casefold()) or [""]
    return ["en" if first in ("eng", "english") else first, *rest]


def fits(tag: str, wanted: str) -> bool:
    """`en` fits every region, and every region fits `en`, but en-GB does not fit en-US."""
    return all(ours == theirs for ours, theirs in zip(subtags(tag), subtags(wanted), strict=False))


def keep_language(sheet: Sheet, wanted: str | None) -> None:
    """Of several languages, English is kept unless another is `wanted`."""
    present = sorted({row.language for row in sheet.rows if row.language})
    if not wanted and len({subtags(tag)[0] for tag in present}) <= 1:
        return
    wanted = wanted or "English"
    fitting = {tag for tag in present if fits(tag, wanted)}
    if not fitting:
        raise BadAnnotations(f"it has no captions in {wanted}. Pick one of {some(present, 20)} with `--language`.")
    if left := [row for row in sheet.rows if row.language not in fitting]:
        sheet.rows = [row for row in sheet.rows if row.language in fitting]
        number, tags = sum(len(row.captions) for row in left), {row.language or "no language" for row in left}
        sheet.notes.append(f"left out {count(number, 'caption')} not in {wanted} (`--language`): {some(sorted(tags))}")
