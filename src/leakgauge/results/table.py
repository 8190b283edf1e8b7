"""Rows as a table for people: values rounded to their error, and warnings as numbered notes."""

import html
import math
import textwrap
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields

from rich.cells import cell_len

from leakgauge import limits
from leakgauge.caller import in_terminal
from leakgauge.numerics import label_of
from leakgauge.results.rows import BudgetRow, Row

_AS_TYPED = {"value", "most_at", "map", "actual", "item", "limit"}


def printable(text: str) -> str:
    """Users' text with control characters escaped, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c
        for c in text
    )


def rounded(value: float | None, error: float = 0.0) -> str:
    if value is None:
        return "-"
    if not math.isfinite(value) or (value == 0 and not error):
        return f"{value + 0.0:g}"
    if error <= 1e-9 * abs(value):
        return f"{value:.4f}" if 1e-3 <= abs(value) < 1e9 else f"{value:.3e}"
    places = max(0, -math.floor(math.log10(error / 2.95)))
    if places > 6:
        return f"{value:.6g} ± {error:.1e}"
    return f"{round(value, places) + 0.0:.{places}f} ± {error:.{places}f}"


def _columns(row: Row, omitted: Collection[str]) -> list[str]:
    """The fields in their order, but with `settings` first, `entry` early and `method` last."""
    left_out = {*omitted, *row.unshown, "stderr", "warnings"}
    names = [field.name for field in fields(row) if field.name not in left_out]
    if "entry" in names:
        names.insert(names.index("total"), names.pop(names.index("entry")))
    return sorted(names, key=lambda name: (name != "settings", name == "method"))


def _cell(row: Row, name: str) -> str:
    value = getattr(row, name)
    if isinstance(value, Mapping):
        texts = (
            f"{key}={x}" if isinstance(x, str) else f"{key}={x:.6g}" for key, x in value.items()
        )
        return printable(" ".join(texts))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and (name not in _AS_TYPED or row.stderr.get(name)):
        return rounded(value, row.stderr.get(name, 0.0))
    if value is None:
        judged = isinstance(row, BudgetRow) and row.total not in (None, -math.inf)
        return "not reached" if judged else "-"
    if name in ("map", "actual") and isinstance(value, str) and value.count(", ") > 12:
        value = ", ".join(value.split(", ", 8)[:8]) + ", ..."  # a pattern
    return printable(label_of(value) if isinstance(value, float) else str(value))


@dataclass(frozen=True)
class TextTable:
    header: list[str]
    cells: list[list[str]]
    numeric: list[bool]
    notes: list[str]

    @staticmethod
    def of(
        rows: Sequence[Row], omitted: Collection[str], numbered: Sequence[str] = ()
    ) -> "TextTable":
        """Warnings that are `numbered` elsewhere keep those numbers."""
        if not rows:
            return TextTable([], [], [], [])
        names = _columns(rows[0], omitted)
        if "items" in names and all(getattr(row, "items", 1) == 1 for row in rows):
            names.remove("items")
        if "leak" in names and all(_cell(row, "leak") == _cell(row, "total") for row in rows):
            names.remove("total")
        groups = dict.fromkeys(row.warnings for row in rows)
        warnings = list(dict.fromkeys(warning for group in groups for warning in group))
        number = {warning: place for place, warning in enumerate(numbered or warnings, 1)}
        notes = [f"[{place}] {printable(warning)}" for warning, place in number.items()]
        listed = rows if len(rows) <= limits.PRINTED_ROWS else [*rows[:50], *rows[-50:]]
        cells = [
            [*(_cell(row, name) for name in names), ",".join(str(number[w]) for w in row.warnings)]
            for row in listed
        ]
        if len(listed) < len(rows):
            cells.insert(50, ["..."] * len(names) + [""])
            whole = "--csv and --json" if in_terminal() else "to_csv() and to_json()"
            notes.append(f"{len(rows) - 100:,} rows are left out here. {whole} have all.")
        numeric = [not isinstance(getattr(rows[0], name), str | Mapping | bool) for name in names]
        if not warnings:
            return TextTable(names, [row[:-1] for row in cells], numeric, notes)
        return TextTable([*names, "notes"], cells, [*numeric, False], notes)

    def as_text(self) -> str:
        table = [self.header, *self.cells]
        widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
        table.insert(1, ["-" * width for width in widths])
        lines = [
            "  ".join(
                (str.rjust if right else str.ljust)(cell, width + len(cell) - cell_len(cell))
                for cell, width, right in zip(row, widths, self.numeric, strict=True)
            ).rstrip()
            for row in table
        ]
        notes = [textwrap.fill(note, 100, subsequent_indent="    ") for note in self.notes]
        return "\n".join([*lines, *([""] if notes else []), *notes])

    def as_html(self, notes: bool = True) -> str:
        sides = ["right" if numeric else "left" for numeric in self.numeric]

        def line(row: list[str], tag: str) -> str:
            cells = (
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(row, sides, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>".replace("± ", "±&nbsp;")

        header = [name.replace("_", " ") for name in self.header]
        body = "".join(line(row, "td") for row in self.cells)
        below = "".join(f'<p class="note">{html.escape(note)}</p>' for note in self.notes if notes)
        return f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>{below}"
