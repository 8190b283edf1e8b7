"""A study as the keys of its file: plain tables, lists, numbers and text."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import BaseModel

from leakgauge.errors import InputError
from leakgauge.files.scipy_laws import in_words
from leakgauge.model.any_of import AnyOf
from leakgauge.model.parts import DataFile, Protocol, StudyKeys
from leakgauge.model.table import Table, as_labels
from leakgauge.model.values import Grid, Range, Rows
from leakgauge.numerics import Values, label_of

_INLINE = 256
"""A list or a table with more numbers goes into a file."""
_PROTOCOL = ("measurements", "items", "variables", "choices", "outputs", "assumed")
"""These keys come first, so that a name stands above its uses."""
_FOR_FUNCTIONS = " Write a function as a formula, or as a table among the constants."
_FOR_LAWS = ' Write a distribution as text, such as "weights(exp(-x))", or as probabilities.'
_Where = tuple[str, ...]
Store = Callable[[_Where, Values], str]
"""Takes an array and its place in the study, and gives the name of its file."""


def keys_of(study: StudyKeys, store: Store) -> dict[str, Any]:
    """Its data must be named files, and not read ones."""
    keys = _Keys(store)
    found = {"format": study.format, **keys.of(study, ())}
    if faults := [f"the function {name}" for name in study.functions] + keys.faults:
        advice = _FOR_FUNCTIONS * bool(study.functions) + _FOR_LAWS * bool(keys.faults)
        raise InputError(
            "save", f"a study file cannot hold {', '.join(faults)}, so nothing was written.{advice}"
        )
    return found


@dataclass
class _Keys:
    store: Store
    faults: list[str] = field(default_factory=list)

    def of(self, given: Any, where: _Where) -> Any:
        match given:
            case str() | int() | float():
                return given
            case BaseModel():
                return self._part(given, where)
            case tuple():  # names or counts
                return given[0] if len(given) == 1 and where[-1] != "reveal" else list(given)
            case list() | np.ndarray():
                return self._array(given, where)
            case dict() if len(given) > _INLINE and _is_of_law(where):
                return self._file(Table(np.array([*given.values()]), np.array([*given])), where)
            case dict():
                return {name: self.of(own, (*where, name)) for name, own in given.items()}
            case Table():
                return self._table(given, where)
            case Grid():
                return _grid(given)
            case Range():
                return {"from": given.low, "to": given.high}
            case Rows():
                return {"rows": given.name}
            case AnyOf(grid=Grid() as grid):
                return {"any": _grid(grid)}
            case AnyOf():
                return {"any": [self.of(option, where) for option in given.options]}
        if (text := in_words(given)) is None:
            name = getattr(getattr(given, "dist", given), "name", type(given).__name__)
            fault = f"the distribution {name} in {'.'.join(where)}"
            self.faults += [fault] * (fault not in self.faults)
        return text

    def _part(self, part: BaseModel, where: _Where) -> Any:
        """Keys at their default are left out."""
        known, keys = type(part).model_fields, {}
        names = dict.fromkeys([*_PROTOCOL * isinstance(part, Protocol), *known])
        for name in (name for name in names if name not in ("functions", "text")):
            value, default = getattr(part, name), known[name].default
            if type(value) is not type(default) or value != default:
                keys[name] = self.of(value, (*where, name))
        return part.file if isinstance(part, DataFile) and len(keys) == 1 else keys

    def _array(self, given: Any, where: _Where) -> Any:
        values = np.asarray(given)
        return values.tolist() if values.size <= _INLINE else {"file": self.store(where, values)}

    def _table(self, table: Table, where: _Where) -> Any:
        if table.rows is None and table.columns is None:
            return self._array(table.values, where)
        if table.values.size > _INLINE or not _suits_keys(table):
            return self._file(table, where)
        entries = table.values.tolist()
        if table.columns is not None:
            entries = [_by_label(table.columns, row) for row in entries]
        return _by_label(table.rows, entries)

    def _file(self, table: Table, where: _Where) -> dict[str, Any]:
        sides = {"rows": table.rows, "columns": table.columns}
        labels = {k: self._array(x, (*where, k)) for k, x in sides.items() if x is not None}
        return {"file": self.store(where, table.values), **labels}


def _is_of_law(where: _Where) -> bool:
    """Whether a table there goes from labels to numbers, and not from names to their entries."""
    depth = {"variables": 3, "hoaxes": 3, "protocols": 5}.get(where[0])
    return len(where) == depth


def _by_label(labels: Any, entries: list[Any]) -> dict[str, Any]:
    return dict(zip(map(label_of, labels.tolist()), entries, strict=True))


def _suits_keys(table: Table) -> bool:
    """As keys, labels that look like numbers would become numbers, and `any` a hoax's range."""
    sides = [side.tolist() for side in (table.rows, table.columns) if side is not None]
    are_kept = all(as_labels(map(label_of, side)).tolist() == side for side in sides)
    return table.rows is not None and are_kept and (table.values.ndim == 1 or "any" not in sides[0])


def _grid(grid: Grid) -> dict[str, Any]:
    high = grid.low + grid.step * (grid.count - (not grid.cells))
    spacing = {"cells": grid.count} if grid.cells else {"step": float(grid.step)}
    return {"from": float(grid.low), "to": float(high), **spacing}
