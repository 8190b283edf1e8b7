"""Rows as a table for people: the digits that matter, and warnings as numbered notes."""

import html
import math
import textwrap
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

from rich.cells import cell_len

from leakgauge import limits
from leakgauge.caller import in_terminal
from leakgauge.numerics import label_of
from leakgauge.results.columns import column_of
from leakgauge.results.digits import chance, rounded
from leakgauge.results.rows import BudgetRow, DesignRow, Row

_AS_TYPED = {"value", "most_at", "map", "actual", "item"}
_AS_TYPED |= {"limit", "required_detection", "false_alarm", "doubt"}
_DETECTIONS = {"detection", "rule_ceiling", "best_detection", "joint_detection"}
_CHANCES = {*_DETECTIONS, "completeness", "rule_completeness", "rule_detection", "pass_chance"}
_CHANCES |= {"probability", "p_value", "bayes_risk", "guess_risk", "chance", "chance_before"}
_IF_ANY = {n + when for n in ("chance", "error", "guesses", "gain") for when in ("", "_before")}
_IF_ANY |= {"hardest"}
"""The columns that are left out where no row has a value."""
_COMPARED_ROWS = 30
"""A longer table is a curve or a map, in which a row is compared only with the two beside it."""


def printable(text: str) -> str:
    """Users' text with control characters escaped, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c
        for c in text
    )


def _columns(row: Row, omitted: Collection[str]) -> list[str]:
    """The fields in their order, but with `settings` first, `entry` early and `method` last."""
    left_out = {*omitted, *row.unshown, "stderr", "warnings"}
    names = [field.name for field in fields(row) if field.name not in left_out]
    if "entry" in names:
        names.insert(names.index("total"), names.pop(names.index("entry")))
    return sorted(names, key=lambda name: (name != "settings", name == "method"))


def _bars(row: Row, name: str) -> list[float]:
    """What the row itself requires of this field."""
    if name == "completeness":
        rate = getattr(row, "false_alarm", None)
        return [] if rate is None else [1 - rate]
    bar = getattr(row, "required_detection" if name in _DETECTIONS else "limit", None)
    return [] if bar is None else [bar]


def _cells(rows: Sequence[Row], names: list[str]) -> Iterator[list[str]]:
    for place, row in enumerate(rows):
        near = rows if len(rows) <= _COMPARED_ROWS else rows[max(place - 1, 0) : place + 2]
        beside = [getattr(row, name) for name in names if name not in _AS_TYPED]
        yield [
            _cell(row, name, [*beside, *(getattr(other, name) for other in near)]) for name in names
        ]


def _aligned(column: Sequence[str]) -> Sequence[str]:
    """Padded so that the decimal points line up."""
    if any("±" in cell for cell in column):
        return column
    tails = [len(cell) - cell.index(".") if "." in cell[1:-1] else 0 for cell in column]
    return [cell + " " * (max(tails) - tail) for cell, tail in zip(column, tails, strict=True)]


def _cell(row: Row, name: str, others: Sequence[object] = ()) -> str:
    value = getattr(row, name)
    if isinstance(value, Mapping):
        digits = 12 if isinstance(row, DesignRow) else 6  # a design may lie on the edge
        texts = (
            f"{k}={x}" if isinstance(x, str) else f"{k}={x:.{digits}g}" for k, x in value.items()
        )
        return printable(" ".join(texts))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and (name not in _AS_TYPED or row.stderr.get(name)):
        rivals = (other for other in others if isinstance(other, float))
        form = chance if name in _CHANCES else rounded
        return form(value, row.stderr.get(name, 0.0), rivals, _bars(row, name))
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
        if {"leak", "total"} <= {*names} and all(
            leak == total for leak, total in _cells(rows, ["leak", "total"])
        ):
            names.remove("total")
        for name in _IF_ANY.intersection(names):
            if all(getattr(row, name) is None for row in rows):
                names.remove(name)
        groups = dict.fromkeys(column_of(rows, "warnings"))
        warnings = list(dict.fromkeys(warning for group in groups for warning in group))
        number = {warning: place for place, warning in enumerate(numbered or warnings, 1)}
        notes = [f"[{place}] {printable(warning)}" for warning, place in number.items()]
        listed = rows if len(rows) <= limits.PRINTED_ROWS else [*rows[:50], *rows[-50:]]
        cells = [
            [*own, ",".join(str(number[w]) for w in row.warnings)]
            for row, own in zip(listed, _cells(listed, names), strict=True)
        ]
        if len(listed) < len(rows):
            cells.insert(50, ["..."] * len(names) + [""])
            whole = "--csv and --json" if in_terminal() else "to_csv() and to_json()"
            notes.append(f"{len(rows) - 100:,} rows are left out here. {whole} have all.")
        numeric = [
            not any(isinstance(getattr(row, name), str | Mapping | bool) for row in listed)
            for name in names
        ]
        if not warnings:
            return TextTable(names, [row[:-1] for row in cells], numeric, notes)
        return TextTable([*names, "notes"], cells, [*numeric, False], notes)

    def as_text(self) -> str:
        columns = zip(zip(*self.cells, strict=True), self.numeric, strict=True)
        padded = (_aligned(column) if is_numeric else column for column, is_numeric in columns)
        table = [self.header, *map(list, zip(*padded, strict=True))]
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
