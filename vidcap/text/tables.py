"""One table as plain text, Markdown, LaTeX or CSV. Names in it stay text in each."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vidcap.text.formats import csv_text
from vidcap.text.tokens import one_line


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # None for a single run


class Interval(NamedTuple):
    value: float
    low: float
    high: float


Cell = str | int | Spread | Interval | None
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "[": "{[}",  # after a row's \\ it would start an optional argument
} | {char: f"\\{char}" for char in "&%$#_{}"}


@dataclass(frozen=True)
class Table:
    headers: list[str]
    rows: list[list[Cell]]

    def cells(self, escape: Callable[[str], str] = str) -> list[list[str]]:
        """The header and the rows as text, padded to line up."""
        rows: list[Sequence[Cell]] = [self.headers, *self.rows]
        lines = [[escape(_shown(cell)) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return [[(str.rjust if n else str.ljust)(text, widths[n]) for n, text in enumerate(line)] for line in lines]


def _shown(cell: Cell) -> str:
    match cell:
        case Spread(mean, deviation):
            return f"{mean:.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")
        case Interval(value, low, high):
            return f"{value:+.1f} [{low:+.1f}, {high:+.1f}]"
        case int():
            return f"{cell:,}"
    return "-" if cell is None else one_line(cell)


def _text(table: Table) -> str:
    return "".join("  ".join(line).rstrip() + "\n" for line in table.cells())


def _markdown(table: Table) -> str:
    # Brackets make a link only before a parenthesis, and an underscore inside a word is no emphasis.
    header, *rows = table.cells(lambda text: re.sub(r"[\\`*|<>&~$(@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text))
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, rule, *rows])


def _latex(table: Table) -> str:
    header, *rows = (
        " & ".join(line) + r" \\" for line in table.cells(lambda text: text.translate(str.maketrans(_LATEX)))
    )
    opening = rf"\begin{{tabular}}{{l{'r' * (len(table.headers) - 1)}}}"
    return "\n".join([opening, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])


def _csv(table: Table) -> str:
    """A number a cell: a spread takes two columns and an interval three."""
    suffixes = {Spread: ("", " sd"), Interval: ("", " low", " high")}
    columns: list[list[str | float | None]] = []
    for header, *cells in zip(table.headers, *table.rows, strict=True):
        names = next((suffixes[type(cell)] for cell in cells if isinstance(cell, tuple)), ("",))
        for at, suffix in enumerate(names):
            values = [cell[at] if isinstance(cell, tuple) else cell for cell in cells]
            columns.append([f"{header}{suffix}", *(round(v, 3) if isinstance(v, float) else v for v in values)])
    return csv_text(zip(*columns, strict=True))


TABLE_FORMATS: dict[str, Callable[[Table], str]] = {"text": _text, "markdown": _markdown, "latex": _latex, "csv": _csv}
