"""What every command returns: rows, and the ways to show and save them."""

from __future__ import annotations

import csv
import html
import io
import json
import math
import os
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from leakgauge.errors import InputError
from leakgauge.results.plots import Panel
from leakgauge.results.rows import NESTED, AssessRow, BoundsRow, Row, SweepRow, ValueRow
from leakgauge.results.table import TextTable, printable
from leakgauge.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULT_FORMAT = 1
RowT_co = TypeVar("RowT_co", bound=Row, covariant=True)


def defined(value: float) -> float | None:
    """A number for a row, in which undefined is None."""
    return None if math.isnan(value) else float(value) + 0.0


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(Generic[RowT_co]):
    """Frozen `rows` with the JSON's fields, in `unit`."""

    rows: tuple[RowT_co, ...]
    unit: str
    seed: int
    title: str = ""
    caption: str = ""
    omitted: frozenset[str] = frozenset()
    """Fields that do not apply, such as `utility` in a study without one."""

    _plot_columns: ClassVar[int | None] = None

    def _records(self) -> Iterator[dict[str, Any]]:
        names = [f.name for row in self.rows[:1] for f in fields(row) if f.name not in self.omitted]
        names.sort(key=lambda name: name in ("method", "stderr", "warnings"))
        return ({name: getattr(row, name) for name in names} for row in self.rows)

    def to_json(self) -> str:
        """Strict JSON, one row a line: infinities are "inf" and "-inf", and undefined is null."""
        head = {"format": RESULT_FORMAT, "version": __version__}
        head |= {"unit": self.unit, "seed": self.seed}
        encode, lines = json.JSONEncoder(allow_nan=False).encode, []
        for record in self._records():
            for name in [name for name, value in record.items() if value in (math.inf, -math.inf)]:
                record[name] = str(record[name])
            lines.append(encode(record))
        return encode(head)[:-1] + ', "results": [\n' + ",\n".join(lines) + "\n]}"

    def _flat(self) -> tuple[list[str], list[dict[str, Any]]]:
        """Records with a column `stderr.total` for each entry of an object, and the columns."""
        records = []
        for record in self._records():
            flat: dict[str, Any] = {}
            for name, value in record.items():
                if name in NESTED:
                    flat[name] = json.dumps(value) if value else None
                elif isinstance(value, Mapping):
                    flat |= {f"{name}.{key}": entry for key, entry in value.items()}
                else:
                    flat[name] = " ".join(value) if isinstance(value, tuple) else value
            records.append(flat)
        layouts = dict.fromkeys(map(tuple, records))
        return list(dict.fromkeys(name for layout in layouts for name in layout)), records

    def to_csv(self) -> str:
        """The same rows, with text that a spreadsheet will not take for a formula."""
        (columns, records), text = self._flat(), io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_inert(record.get(name)) for name in columns] for record in records)
        return text.getvalue()

    def to_pandas(self) -> Any:
        """A DataFrame with the columns of the CSV."""
        try:
            import pandas
        except ImportError:
            raise InputError("to_pandas", "needs pandas. Run: pip install pandas") from None
        columns, records = self._flat()
        return pandas.DataFrame(records, columns=columns)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw the result, and save it as PNG, SVG or PDF if a path is given."""
        from leakgauge.results.plots.canvas import figure_of, save

        figure = figure_of(self._panels(), self.title, self._plot_columns)
        if path is not None:
            save(figure, path)
        return figure

    def _panels(self) -> list[Panel]:
        from leakgauge.results.plots import averages, decisions

        rows: tuple[Any, ...] = self.rows
        match rows:
            case [BoundsRow(), *_]:
                return decisions.bounds_panels(rows, self.unit)
            case [SweepRow(), *_]:
                return averages.sweep_panels(rows, self.unit)
            case [ValueRow(), *_]:
                return averages.value_panels(rows, self.unit)
            case [AssessRow(), *_]:
                return averages.term_panels(rows, self.unit)
        raise InputError("plot", "this result has nothing to draw. Print it instead.")

    def _remarks(self) -> list[str]:
        """Sentences for below the table."""
        return []

    def __repr__(self) -> str:
        above = [printable(self.title), textwrap.fill(printable(self.caption), 100)]
        table = TextTable.of(self.rows, self.omitted).as_text()
        below = ("\n" + textwrap.fill(printable(text), 100) for text in self._remarks())
        return "\n".join([*filter(None, above), "", table, *below])

    def _repr_html_(self) -> str:
        above = f"<p><b>{html.escape(self.title)}</b><br>{html.escape(self.caption)}</p>"
        table = TextTable.of(self.rows, self.omitted).as_html()
        below = "".join(f"<p>{html.escape(text)}</p>" for text in self._remarks())
        return f'<div class="tex2jax_ignore mathjax_ignore">{above}{table}{below}</div>'


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return str(value).lower() if isinstance(value, bool) else value
    text = printable(value)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
