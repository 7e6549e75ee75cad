"""What a training set holds beside its clips: their captions, the list of them, and the files to review it by.

A caption is the user's once it differs from what vidcap wrote, in its own file or in the list.
"""

import json
import logging
import os
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

from vidcap.files import bytes_digest, locked, read_cached, set_aside, write_bytes, write_record
from vidcap.media.images import contact_sheet
from vidcap.pipeline.clipping.folder import FORMAT, Piece, SetFolder
from vidcap.pipeline.clipping.selection import Rejection
from vidcap.text.formats import Caption, csv_text, json_line
from vidcap.text.tokens import one_line
from vidcap.workspace import Workdir
from vidcap.workspace.outputs import remember

log = logging.getLogger(__name__)
_ON_A_SHEET = 40


@dataclass(frozen=True)
class _Written:
    text: str
    words: str = ""  # the model's, without the prefix
    model: str = ""


@dataclass(frozen=True)
class _Listed:
    captions: dict[str, str]  # by file name, as vidcap last wrote them into the list


class Listing:
    def __init__(self, folder: SetFolder, workdir: Workdir) -> None:
        self._folder, self._workdir = folder, workdir
        self._metadata, self._listed = folder.root / "metadata.jsonl", folder.state / "captions.listed"
        self.review = folder.root / "review"  # some trainers would train on a picture that lay beside the clips

    def _sidecar(self, piece: Piece) -> Path:
        return self._folder.video(piece).with_suffix(".txt")

    def _text(self, piece: Piece) -> str | None:
        try:
            content = self._sidecar(piece).read_bytes()
        except FileNotFoundError:
            return None
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace").strip()

    def _written(self, piece: Piece) -> _Written | None:
        """None if the user has edited the caption."""
        if (text := self._text(piece)) is None:
            return _Written("")
        written = read_cached(self._folder.state / f"{piece.name}.caption", _Written, FORMAT)
        return written if written and written.text == text else None

    def lacks_caption(self, piece: Piece, again: bool) -> bool:
        return (written := self._written(piece)) is not None and (again or not written.words)

    def caption(self, piece: Piece, prefix: str, words: str | None = None, model: str = "") -> None:
        """Unless the user has edited it. Without `words`, it keeps those that it has, and only its prefix changes."""
        if (before := self._written(piece)) is None:
            return
        words, model = (before.words, before.model) if words is None else (one_line(words), model)
        if (text := one_line(f"{prefix} {words}")) != before.text:
            content, row = text.encode(errors="backslashreplace"), Caption("", str(self._folder.video(piece)), text)
            write_record(self._folder.state / f"{piece.name}.caption", _Written(content.decode(), words, model), FORMAT)
            if model:
                remember([bytes_digest(content)], self._workdir, model, [row])
            write_bytes(self._sidecar(piece), content)

    def write_list(self) -> int:
        """Returns how many clips it has. Columns and rows that the user added stay, and so do edited captions."""
        with locked(self._folder.state / "set"):
            old, listed = self._rows(), (read_cached(self._listed, _Listed, FORMAT) or _Listed({})).captions
            rows: dict[str, dict[str, Any]] = {}
            for source, piece in self._present():
                name = self._folder.video(piece).name
                caption = self._settled(piece, old.get(name, {}).get("caption"), listed.get(name))
                own = {
                    "file_name": name,
                    "caption": caption,
                    "source": _valid(source),
                    "start": piece.start,
                    "end": piece.end,
                }
                rows[name] = old.pop(name, {}) | own | {"media_path": name}
            others = [row for name, row in old.items() if (self._folder.root / name).is_file()]
            if rows or old:
                _update(self._metadata, "".join(map(json_line, [*rows.values(), *others])).encode())
                write_record(self._listed, _Listed({name: row["caption"] for name, row in rows.items()}), FORMAT)
            return len(rows)

    def _settled(self, piece: Piece, in_list: object, listed: str | None) -> str:
        """A clip's caption. One that was edited in the list goes into its own file too."""
        text = self._text(piece) or ""
        if not isinstance(in_list, str) or listed is None or in_list in (listed, text):
            return text
        if text != listed and self._written(piece) is None:
            aside = set_aside(self._sidecar(piece))
            log.warning(
                "%s: this caption was also edited in %s, which is used. It is kept here.", aside, self._metadata
            )
        write_bytes(self._sidecar(piece), in_list.encode(errors="backslashreplace"))
        return in_list.strip()

    def _rows(self) -> dict[str, dict[str, Any]]:
        try:
            lines = self._metadata.read_text("utf-8-sig").split("\n")
            return {str(row["file_name"]): row for row in map(json.loads, filter(str.strip, lines))}
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError):
            log.warning("%s: it cannot be read, so it is kept as %s.", self._metadata, set_aside(self._metadata))
            return {}

    def _present(self) -> list[tuple[str, Piece]]:
        """With their sources."""
        records = self._folder.records().values()
        return [(each.source, piece) for each in records for piece in each.pieces if self._folder.video(piece).exists()]

    def write_review(self) -> None:
        with locked(self._folder.state / "set"):
            rejected = [astuple(each) for record in self._folder.records().values() for each in record.rejected]
            table = csv_text([[field.name for field in fields(Rejection)], *rejected])
            _update(self.review / "rejected.csv", table.encode(errors="backslashreplace"))
            pieces = [piece for _, piece in self._present() if self._folder.preview(piece).exists()]
            pages = [pieces[at : at + _ON_A_SHEET] for at in range(0, len(pieces), _ON_A_SHEET)]
            # Names that ended in a running number would pass for the frames of a video.
            paths = [self.review / f"contact-sheet-{n + 1}-of-{len(pages)}.jpg" for n in range(len(pages))]
            for path, page in zip(paths, pages, strict=True):
                _update(path, contact_sheet({piece.name: self._folder.preview(piece) for piece in page}))
            for path in set(self.review.glob("contact-sheet-*-of-*.jpg")).difference(paths):
                path.unlink()


def _update(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        write_bytes(path, content)


def _valid(path: str) -> str:
    """One name that is not UTF-8 would make the whole list unreadable to Hugging Face's loader."""
    return os.fsencode(path).decode(errors="replace")
