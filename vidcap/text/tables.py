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
    best: bool = False  # in its column
    significant: bool = False  # its difference from the first row


class Interval(NamedTuple):
    value: float
    low: float
    high: float


Cell = str | int | Spread | Interval | None
_LATEX_SIZES = {33: "TABLE\n", 38: "{\\footnotesize%\nTABLE}\n"}  # by the width of an article's text, in their ems
_LATEX_GAP, _LATEX_NARROWEST = 1.2, 6  # ems between two columns, and the fewest to wrap a name in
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
    """For booktabs, and no wider than an article's text: long names wrap, then the type shrinks, then all is scaled."""
    names, *others = (max(map(_ems, column)) + _LATEX_GAP for column in zip(*table.cells(), strict=True))
    for width, wrapper in _LATEX_SIZES.items():
        if (room := width - sum(others)) >= min(names, _LATEX_NARROWEST):
            return wrapper.replace("TABLE", _tabular(table, None if names <= room else room - _LATEX_GAP))
    return f"\\resizebox{{\\linewidth}}{{!}}{{% needs graphicx\n{_tabular(table, None)}}}\n"


def _tabular(table: Table, name_width: float | None) -> str:
    header, rows = list(map(_latex_cell, table.headers)), [list(map(_latex_cell, row)) for row in table.rows]
    for row in rows if name_width else ():
        row[0] = r"\raggedright\hspace{0pt}" + re.sub(r"\\_|[=+/.-]", r"\g<0>\\allowbreak{}", row[0])
    top, *body = (" & ".join(line) + r" \\" for line in [header, *rows])
    kinds = (f"p{{{name_width:.1f}em}}" if name_width else "l") + "r" * (len(header) - 1)
    return "\n".join(
        [rf"\begin{{tabular}}{{{kinds}}}", r"\toprule", top, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    )


def _latex_cell(cell: Cell) -> str:
    text = _shown(cell).translate(str.maketrans(_LATEX))
    if not isinstance(cell, Spread):
        return text
    mean, space, rest = text.partition(" ")
    return (rf"\textbf{{{mean}}}" if cell.best else mean) + space + rest + (r"\rlap{$^\dagger$}" * cell.significant)


def _ems(text: str) -> float:
    """A little more than its width in Computer Modern."""
    return sum(
        0.35 if char in " .,-il" else 0.8 if char.isupper() or char in "±=+%mw" else 0.56 for char in text.strip()
    )


def spread_out(table: Table) -> dict[str, list[str | float | None]]:
    """By header, with a number a cell: a spread takes two columns and an interval three."""
    suffixes = {Spread: ("", " sd"), Interval: ("", " low", " high")}
    columns: dict[str, list[str | float | None]] = {}
    for header, *cells in zip(table.headers, *table.rows, strict=True):
        names = next((suffixes[type(cell)] for cell in cells if isinstance(cell, tuple)), ("",))
        for at, suffix in enumerate(names):
            columns[f"{header}{suffix}"] = [cell[at] if isinstance(cell, tuple) else cell for cell in cells]
    return columns


def _csv(table: Table) -> str:
    columns = spread_out(table)
    rows = ([round(v, 3) if isinstance(v, float) else v for v in row] for row in zip(*columns.values(), strict=True))
    return csv_text([list(columns), *rows])


TABLE_FORMATS: dict[str, Callable[[Table], str]] = {"text": _text, "markdown": _markdown, "latex": _latex, "csv": _csv}
