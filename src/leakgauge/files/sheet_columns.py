"""Make a table of columns that are given in Python."""

from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from leakgauge.caller import option
from leakgauge.errors import InputError, listed, shown
from leakgauge.files.cells import WORKBOOK
from leakgauge.files.layout import Layout
from leakgauge.files.sheet import Sheet


def sheet_of(columns: Any, where: str, layout: Layout, uneven: bool = False) -> Sheet:
    """Columns by name, from Python. A two-dimensional one becomes NAME[0], NAME[1] and so on."""
    layout.check_unused(where, "columns that are not in a file")
    flat: dict[str, list[Any]] = {}
    for name in columns:
        flat |= _flattened(name, columns[name], where)
    lengths = set(map(len, flat.values()))
    if not lengths or 0 in lengths or (len(lengths) > 1 and not uneven):
        advice = "Give filled ones." if uneven else "Give equal, filled ones."
        if where == "samples" and not uneven:
            advice += f" If each holds the readings of one class, give {option('wide', True)}."
        raise InputError(where, f"has columns of the lengths {listed(lengths)}. {advice}")
    rows = [tuple(map(_as_cell, row)) for row in zip_longest(*flat.values())]
    lines = list(range(1, len(rows) + 1))
    return Sheet(Path(where), tuple(flat), rows, lines, [], WORKBOOK, is_named=True)


def _flattened(name: object, given: Any, where: str) -> dict[str, list[Any]]:
    try:
        values = np.atleast_1d(given)
    except ValueError:
        raise InputError(
            where, f"the rows of {shown(name)} differ in length. Make them equal."
        ) from None
    if values.dtype.kind == "U":  # NumPy would spell a NaN among labels as the label "nan"
        values = np.atleast_1d(np.array(given, object))
    if values.ndim > 2:
        raise InputError(where, f"{shown(name)} has {values.ndim} dimensions. Give one or two.")
    if values.ndim == 1:
        return {str(name): values.tolist()}
    return {f"{name}[{entry}]": column for entry, column in enumerate(values.T.tolist())}


def _as_cell(value: object) -> str:
    """None, NaN, and pandas' NA and NaT are empty cells."""
    text = str(value)
    return "" if text in ("None", "nan", "<NA>", "NaT") and not isinstance(value, str) else text
