"""Very many rows, held as columns. A row is made when it is asked for."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, SupportsIndex, TypeVar, overload

import numpy as np

from leakgauge import limits
from leakgauge.numerics import Values, slices
from leakgauge.results.rows import Row

_RowT = TypeVar("_RowT", bound=Row, covariant=True)


@dataclass(frozen=True, eq=False, repr=False)
class Columns(Sequence[_RowT]):
    """It acts as the tuple of its rows does. Every field has a column, of objects or of numbers;
    among the latter NaN stands for None."""

    kind: type[_RowT]
    columns: Mapping[str, Values]

    def __len__(self) -> int:
        return len(self.columns["warnings"])

    def __iter__(self) -> Iterator[_RowT]:
        return (self.kind(**record) for record in records(self, list(self.columns)))

    @overload
    def __getitem__(self, place: SupportsIndex) -> _RowT: ...
    @overload
    def __getitem__(self, place: slice) -> tuple[_RowT, ...]: ...
    def __getitem__(self, place: SupportsIndex | slice) -> _RowT | tuple[_RowT, ...]:
        if not isinstance(place, slice):
            row = range(len(self))[place]
            return self[row : row + 1][0]
        return tuple(Columns(self.kind, {name: x[place] for name, x in self.columns.items()}))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, tuple | Columns):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __add__(self, other: Sequence[Row]) -> tuple[Row, ...]:
        return (*self, *other)

    def __radd__(self, other: Sequence[Row]) -> tuple[Row, ...]:
        return (*other, *self)

    def __repr__(self) -> str:
        return f"({self[0]!r}, ... {len(self) - 2:,} more ..., {self[-1]!r})"


def rows_from(kind: type[_RowT], columns: Mapping[str, Values]) -> Sequence[_RowT]:
    rows = Columns(kind, columns)
    return rows if len(rows) > limits.TUPLE_ROWS else tuple(rows)


def objects(values: Iterable[Any]) -> Values:
    """A column that leaves tuples whole."""
    return np.fromiter(values, object)


def repeated(value: object, count: int) -> Values:
    """A column that takes no memory."""
    return np.broadcast_to(objects([value]), count)


def column_of(rows: Sequence[Any], name: str) -> list[Any]:
    if not isinstance(rows, Columns):
        return [getattr(row, name) for row in rows]
    if (column := rows.columns[name]).dtype.kind == "f":
        column = np.where(np.isnan(column), np.array(None), column + 0.0)
    return list(column.tolist())


def in_blocks(rows: Sequence[Row], names: Sequence[str]) -> Iterator[list[list[Any]]]:
    """These fields' columns, for some rows at a time."""
    for part in slices(len(rows), 2**14):
        if isinstance(rows, Columns):
            some: Sequence[Row] = Columns(rows.kind, {n: x[part] for n, x in rows.columns.items()})
        else:
            some = rows[part]
        yield [column_of(some, name) for name in names]


def records(rows: Sequence[Row], names: Sequence[str]) -> Iterator[dict[str, Any]]:
    for columns in in_blocks(rows, names):
        yield from map(dict, map(zip, repeat(names), zip(*columns, strict=True)))
