"""Numbers as people type them: with a decimal point or comma, and perhaps grouped digits."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from leakgauge.numerics import Floats

MARKS = ".,"
TRUTH_VALUES = {"true": "1", "false": "0"}
_SPACERS = " \u00a0\u202f'\u2019"
_END = "\0"  # joins a column's cells, so that one regular expression checks them all


def _pattern(mark: str, group: str) -> str:
    whole = rf"[1-9][0-9]{{0,2}}(?:[{group}{_SPACERS}][0-9]{{3}})+|[0-9]+"
    return rf"[+\u2212-]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_NUMBER = {mark: re.compile(pattern) for mark, pattern in _PATTERNS.items()}
_OTHER_CELL = {mark: re.compile(rf"{_END}(?!{p}{_END}|\Z)") for mark, p in _PATTERNS.items()}
_PLAIN = {mark: re.compile(rf"[0-9eE{mark}{_END}+-]*") for mark in MARKS}
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}\u2212", ".-", group + _SPACERS) for mark, group in (".,", ",.")
}
_LONG_INTEGER = re.compile(r"-?[0-9]{1,40}")
_MISSING = re.compile(r"[+-]?(?i:nan|inf|infinity|null|n/a)|NA|None|#[A-Z/0]+[!?]|#N/A")


def marks_of(cell: str) -> set[str]:
    """The decimal marks with which the cell is a number."""
    return {mark for mark in MARKS if _NUMBER[mark].fullmatch(cell)}


def looks_numeric(cell: str, mark: str | None = None) -> bool:
    if mark is not None:
        return bool(_NUMBER[mark].fullmatch(cell))
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def is_missing(cell: str) -> bool:
    """What programs write where they have no number."""
    return bool(_MISSING.fullmatch(cell))


def is_name(cell: str) -> bool:
    """A word, as opposed to a number, a mistyped one or the stand-in for one."""
    return any(map(str.isalpha, cell)) and not looks_numeric(cell) and not is_missing(cell)


def parsed(cells: list[str], mark: str) -> Floats | None:
    """The cells' values with this decimal mark, or None unless every cell is a number."""
    joined = _END.join(cells)
    if not _PLAIN[mark].fullmatch(joined) and _OTHER_CELL[mark].search(_END + joined + _END):
        return None
    plain = joined.translate(_TO_PYTHON[mark])
    try:
        values = np.array(cells if plain == joined else plain.split(_END), float)
    except ValueError:
        return None
    return values if len(values) == len(cells) else None


def numeric_labels(cells: Sequence[str], mark: str | None = None) -> Floats | None:
    values = parsed(list(cells), mark or ("," if "," in "".join(cells) else "."))
    return values if values is not None and np.isfinite(values).all() else None


def long_integers(cells: list[str]) -> Floats | None:
    """Whole numbers less the least of them, which keeps digits that a float would lose."""
    if not all(map(_LONG_INTEGER.fullmatch, cells)):
        return None
    start = min(map(int, cells))
    return np.array([int(cell) - start for cell in cells], float)


def marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell leaves no doubt about: 0,5 does, and 1,234 does not."""
    joined = _END + _END.join(cells) + _END
    return {
        mark
        for mark, other in (".,", ",.")
        if re.search(f"{_END}(?!{_PATTERNS[other]}{_END}){_PATTERNS[mark]}{_END}", joined)
    }
