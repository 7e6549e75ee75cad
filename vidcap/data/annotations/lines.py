"""Plain-text layouts: sidecars, `id caption`, Charades-STA, LSMDC, TRECVID, split lists and MSVD's vidN mapping."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from vidcap.data.annotations.columns import is_header, names_captions
from vidcap.data.annotations.rows import SAMPLE, BadAnnotations, ReadOptions, Row, Sheet, as_captions, as_name
from vidcap.data.annotations.source import numbered_lines, read_text
from vidcap.data.annotations.times import as_span
from vidcap.data.names import VIDEO_EXTENSIONS, clip_id, has_video_extension, names_video
from vidcap.data.splits import split_in_name

_CLOCK = r"\d\d\.\d\d\.\d\d\.\d{3}"
_LSMDC = re.compile(rf"([^\t]+)(?:\t{_CLOCK}){{4}}(?:\t(.*))?|([^\t]+_{_CLOCK}-{_CLOCK})\t(.*)")
_ID_AND_CAPTION = re.compile(
    rf"([^\t]++)\t+(.*)|((?:[^.]*+\.)+?(?i:{'|'.join(VIDEO_EXTENSIONS)}))(?::? +|$)(.*)|(\S+)\s*(.*)"
)
_TIME = r"(?:\d+:){1,2}\d\d(?:[.,]\d+)?|-?\d+\.\d+"
# Whole numbers may be a caption's first words, so they are times only before ## or a tab.
_TIMED = re.compile(
    rf"\[?({_TIME})[-\u2013>,\s]+({_TIME})(?:##|[]:\s]+(?:- )?|$)(.*)|(-?[\d.]+)\s+([\d.]+)(?: ?##|\t)(.*)"
)
_TRECVID_TEXT = re.compile(r"(\d+) {4}(.*)")
_TRECVID_LINK = re.compile(r"\d+\s+\d+\s+\d+")


def read_sidecar(text: str, path: Path, options: ReadOptions) -> Sheet | None:
    """clip.txt, with a caption a line."""
    if path.suffix.lower() != ".txt":
        return None
    beside = names_video(path.parent / path.stem)
    if not beside and clip_id(path.stem) not in options.videos:
        return None
    name, sheet = as_name(path.stem), Sheet(path, "sidecar text", relative=beside, optional=True)
    to_row = _row_reader(line for _, line in numbered_lines(text))
    sheet.fill(numbered_lines(text), lambda line: [to_row(name, line)])
    sheet.rows = sheet.rows or [Row(name)]
    return sheet


def read_lsmdc(text: str, path: Path, options: ReadOptions) -> Sheet | None:
    """Tab-separated with no header and no quoting. The times are the clip's place in its film."""
    if not any(_LSMDC.fullmatch(line) for _, line in islice(numbered_lines(text), 1)):
        return None

    def rows_in(line: str) -> list[Row]:
        if not (found := _LSMDC.fullmatch(line)):
            raise BadAnnotations("expected an LSMDC id, four times and a sentence, between tabs.")
        name = as_name(found[1] or found[3])
        film = re.sub(rf"_({_CLOCK}-{_CLOCK}|DVS\d+)$", "", name)
        return [Row(name, as_captions(found[2] or found[4]), source=film)]

    return Sheet(path, "LSMDC").fill(numbered_lines(text), rows_in)


def read_lines(text: str, path: Path, options: ReadOptions) -> Sheet:
    """The last resort, which raises if the text is no `id caption` list either."""

    def lines() -> Iterator[tuple[int, str]]:
        return (pair for pair in numbered_lines(text) if pair[1][0] != "#" or pair[1][1:2].strip())

    def every(test: Callable[[str], object]) -> bool:
        return all(test(line) for _, line in lines())

    if not (head := [line for _, line in islice(lines(), SAMPLE)]):
        raise BadAnnotations("it is empty.")
    if every(_TRECVID_LINK.fullmatch):
        return _trecvid(path, options)
    if every(_TRECVID_TEXT.fullmatch) and ("textDescription" in path.name or (path.parent / "vtt.gt").exists()):
        return _trecvid(path.parent / "vtt.gt", options)
    if every(re.compile(r"\S+\s+vid\d+").fullmatch):
        return Sheet(path, "MSVD mapping", aliases={line.split()[1]: line.split()[0] for _, line in lines()})
    if every(lambda line: re.fullmatch(r"[^\s,;]+", line) or (has_video_extension(line) and "," not in line)):
        if split_in_name(path.stem) is None:
            raise BadAnnotations(
                "it lists names but no captions. A split list needs train, val or test in its file name."
            )
        return Sheet(path, "split list", [Row(as_name(line)) for _, line in lines()])

    to_row = _row_reader(_id_and_rest(line)[1] for line in head)
    if to_row is _plain_row and (
        ("\t" in text and not every(lambda line: not re.search(r"\t[^\t\S]*+\S[^\t]*+\t", line)))
        or (
            not every(lambda line: "\t" in line)
            and (path.suffix.lower() in (".csv", ".tsv") or every(re.compile(r"\S+[,;|]\S").match))
        )
    ):
        raise BadAnnotations(
            "it looks like a table, but no header names a video and a caption column. Add a first line such as "
            "video,caption or name the columns with `--video-column` and `--caption-column`."
        )
    has_header = len(first := head[0].split()) == 2 and is_header(first, options) and names_captions(first, options)
    layout = "id and caption lines" if to_row is _plain_row else "Charades-STA" if "##" in head[0] else "timed lines"
    return Sheet(path, layout).fill(islice(lines(), has_header, None), lambda line: [to_row(*_id_and_rest(line))])


def _id_and_rest(line: str) -> tuple[str, str]:
    found = _ID_AND_CAPTION.fullmatch(line)
    assert found and found.lastindex
    return found[found.lastindex - 1], found[found.lastindex]


def _row_reader(captions: Iterable[str]) -> Callable[[str, str], Row]:
    """If any of the first captions follows a start and an end, all must."""
    timed = any((found := _TIMED.fullmatch(text)) and not _is_numbers(found) for text in islice(captions, SAMPLE))
    return _timed_row if timed else _plain_row


def _is_numbers(timed: re.Match[str]) -> bool:
    rest = timed[3] or timed[6] or ""
    return bool(rest) and not any(map(str.isalpha, rest))


def _plain_row(name: str, text: str) -> Row:
    return Row(as_name(name), as_captions(text))


def _timed_row(name: str, text: str) -> Row:
    if not (found := _TIMED.fullmatch(text)):
        raise BadAnnotations("other lines give a segment's start and end times before its caption, so this one must.")
    start, end, caption = (part for part in found.groups() if part is not None)
    if "\t" in caption.strip():
        raise BadAnnotations("it has more cells than times and a caption. Add a header that names the columns.")
    return Row(as_name(name), as_captions(caption), None, *as_span(start, end))


def _trecvid(links: Path, options: ReadOptions) -> Sheet:
    """TRECVID 2016: vtt.gt maps a video to a caption id in set A and one in set B, each a text file beside it."""
    sets = []
    for path in sorted(links.parent.iterdir()):
        if path.is_file() and re.search(r"(^|[._-])[AB]($|[._-])", path.name):
            found = [_TRECVID_TEXT.fullmatch(line) for _, line in numbered_lines(read_text(path, options.encoding)[0])]
            if found and all(found):
                sets.append({match[1]: match[2] for match in found if match})
    if len(sets) != 2 or not links.exists():
        raise BadAnnotations(
            "TRECVID 2016 needs vtt.gt and the two caption files (A and B in their names) in one folder."
        )

    def rows_in(line: str) -> list[Row]:
        video, *keys = line.split()
        if len(keys) != 2 or not all(key in texts for key, texts in zip(keys, sets, strict=True)):
            raise BadAnnotations("its caption ids are not in the caption files.")
        return [Row(video, as_captions([texts[key] for key, texts in zip(keys, sets, strict=True)]))]

    lines = numbered_lines(read_text(links, options.encoding)[0])
    return Sheet(links, "TRECVID VTT 2016").fill(lines, rows_in, f"{links.name}, line")
