"""Write captions as text, JSON Lines, CSV or COCO results."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from vidcap.text.tokens import one_line

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


@dataclass(frozen=True)
class Caption:
    id: str
    path: str
    caption: str


def json_line(value: Any) -> str:
    """Readable in any script, yet one line to every reader, and valid UTF-8 whatever a file was named."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def csv_text(rows: Iterable[Sequence[str | float | None]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay numbers."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row] for row in rows
    )
    return buffer.getvalue()


def unguarded(cell: str) -> str:
    """A cell as it was before `csv_text` guarded it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


FORMATS: dict[str, Callable[[Sequence[Caption]], str]] = {
    "text": lambda rows: "".join(f"{one_line(row.id)}\t{one_line(row.caption)}\n" for row in rows),
    "jsonl": lambda rows: "".join(json_line(vars(row)) for row in rows),
    "csv": lambda rows: csv_text([("id", "path", "caption"), *((row.id, row.path, row.caption) for row in rows)]),
    "coco": lambda rows: json_line([{"image_id": row.id, "caption": row.caption} for row in rows]),
}
