"""Numbers as people type them: with a decimal point or comma, and perhaps grouped digits."""

import re
from collections.abc import Iterable

_GROUPS = re.compile(r"(?<=\d)[ \u00a0\u202f'\u2019](?=\d{3}(?!\d))")
_STYLES = {
    point: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d+)(?:[{point}]\d*)?|[{point}]\d+)"
        r"(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for point, group in (".,", ",.")
}


def as_number(cell: str, point: str) -> float | None:
    """The cell's value if `point` is the decimal mark, or None."""
    cell = _GROUPS.sub("", cell).replace("\u2212", "-")
    if not _STYLES[point].fullmatch(cell):
        return None
    value = float(cell.replace("," if point == "." else ".", "").replace(",", "."))
    return value if abs(value) < float("inf") else None


def looks_numeric(cell: str) -> bool:
    return as_number(cell, ".") is not None or as_number(cell, ",") is not None


def decimal_mark(cells: Iterable[str], point_is_usual: bool) -> tuple[str, str | None]:
    """The decimal mark that the cells show; and a cell that reads two ways, if none shows it."""
    doubtful = None
    for cell in cells:
        if "," in cell or "." in cell:
            with_point, with_comma = as_number(cell, "."), as_number(cell, ",")
            if (with_point is None) != (with_comma is None):
                return ("," if with_point is None else "."), None
            if with_point != with_comma and not (point_is_usual and "." in cell):
                doubtful = doubtful or cell
    return ".", doubtful
