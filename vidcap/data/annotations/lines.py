"""Plain-text layouts: `id caption`, LSMDC, TRECVID, split lists and MSVD's vidN mapping."""

import re
from pathlib import Path

from vidcap.data.annotations.columns import is_header, names_captions
from vidcap.data.annotations.rows import BadAnnotations, ReadOptions, Row, Sheet, as_captions, as_name
from vidcap.data.annotations.source import numbered_lines, read_text
from vidcap.data.names import VIDEO_EXTENSIONS, has_video_extension
from vidcap.data.splits import split_in_name

_CLOCK = r"\d\d\.\d\d\.\d\d\.\d{3}"
_LSMDC = re.compile(rf"([^\t]+)(?:\t{_CLOCK}){{4}}(?:\t(.*))?|([^\t]+_{_CLOCK}-{_CLOCK})\t(.*)")
_ID_AND_CAPTION = re.compile(
    rf"([^\t]+)\t+(.*)|(.+?\.(?:{'|'.join(VIDEO_EXTENSIONS)}))(?::? +|$)(.*)|(\S+)\s*(.*)", re.IGNORECASE
)
_TRECVID_TEXT = re.compile(r"(\d+) {4}(.*)")
_TRECVID_LINK = re.compile(r"\d+\s+\d+\s+\d+")


def read_lsmdc(text: str, path: Path, options: ReadOptions) -> Sheet | None:
    """Tab-separated with no header and no quoting. The times are the clip's place in its film."""
    if not _LSMDC.fullmatch(text.lstrip().partition("\n")[0].rstrip()):
        return None
    rows = []
    for number, line in numbered_lines(text):
        if not (found := _LSMDC.fullmatch(line)):
            raise BadAnnotations(f"line {number}: expected an LSMDC id, four times and a sentence, between tabs.")
        name = as_name(found[1] or found[3], f"line {number}")
        film = re.sub(rf"_({_CLOCK}-{_CLOCK}|DVS\d+)$", "", name)
        rows.append(Row(name, as_captions(found[2] or found[4], f"line {number}"), source=film))
    return Sheet(path, "LSMDC", rows)


def read_lines(text: str, path: Path, options: ReadOptions) -> Sheet:
    """The last resort, which raises if the text is no `id caption` list either."""
    lines = [(number, line) for number, line in numbered_lines(text) if not re.match(r"#(\s|$)", line)]
    texts = [line for _, line in lines]
    if not lines:
        raise BadAnnotations("it is empty.")
    if all(map(_TRECVID_LINK.fullmatch, texts)):
        return _trecvid(path, options)
    if all(map(_TRECVID_TEXT.fullmatch, texts)) and (
        "textDescription" in path.name or (path.parent / "vtt.gt").exists()
    ):
        return _trecvid(path.parent / "vtt.gt", options)
    if all(re.fullmatch(r"\S+\s+vid\d+", line) for line in texts):
        return Sheet(path, "MSVD mapping", [], aliases={line.split()[1]: line.split()[0] for line in texts})
    if all(re.fullmatch(r"[^\s,;]+", line) or (has_video_extension(line) and "," not in line) for line in texts):
        if split_in_name(path.stem) is None:
            raise BadAnnotations(
                "it lists names but no captions. A split list needs train, val or test in its file name."
            )
        return Sheet(path, "split list", [Row(as_name(line, f"line {number}")) for number, line in lines])

    tabbed = all("\t" in line for line in texts)
    if any(re.search(r"\t[^\t]*\S[^\t]*\t", line) for line in texts) or (
        not tabbed and (path.suffix.lower() in (".csv", ".tsv") or all(re.match(r"\S+[,;|]\S", line) for line in texts))
    ):
        raise BadAnnotations(
            "it looks like a table, but no header names a video and a caption column. Add a first line such as "
            "video,caption or name the columns with `--video-column` and `--caption-column`."
        )
    if len(first := texts[0].split()) == 2 and is_header(first, options) and names_captions(first, options):
        lines = lines[1:]
    sheet = Sheet(path, "id and caption lines", [_row(line, f"line {number}") for number, line in lines])
    if bare := sum(not row.captions for row in sheet.rows):
        sheet.notes.append(f"no caption on {bare} of its lines")
    return sheet


def _row(line: str, where: str) -> Row:
    found = _ID_AND_CAPTION.fullmatch(line)
    assert found
    name, caption = (part for part in found.groups() if part is not None)
    return Row(as_name(name, where), as_captions(caption, where))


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
    rows = []
    for number, line in numbered_lines(read_text(links, options.encoding)[0]):
        video, *keys = line.split()
        if len(keys) != 2 or not all(key in texts for key, texts in zip(keys, sets, strict=True)):
            raise BadAnnotations(f"line {number} of {links.name}: its caption ids are not in the caption files.")
        rows.append(
            Row(video, as_captions([texts[key] for key, texts in zip(keys, sets, strict=True)], f"line {number}"))
        )
    return Sheet(links, "TRECVID VTT 2016", rows)
