"""What every command returns: rows, and the ways to show and save them."""

from __future__ import annotations

import csv
import html
import io
import json
import math
import os
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, SupportsIndex, TypeVar, overload

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.files.disk import as_path, write_whole
from leakgauge.results.columns import in_blocks, records
from leakgauge.results.json_forms import encoded, encoded_rows
from leakgauge.results.plots import Panel
from leakgauge.results.rows import NESTED, AssessRow, BoundsRow, Row, SweepRow, ValueRow
from leakgauge.results.saved import RESULT_FORMAT as RESULT_FORMAT
from leakgauge.results.saved import DamageError, arrays_of, damaged, head_of, read_result
from leakgauge.results.table import TextTable, printable
from leakgauge.version import __version__

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

RowT_co = TypeVar("RowT_co", bound=Row, covariant=True)


def defined(value: float) -> float | None:
    """A number for a row, in which undefined is None."""
    return None if math.isnan(value) else float(value) + 0.0


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(Generic[RowT_co]):
    """Frozen `rows` with the JSON's fields, in `unit`. Length, index and loops go by row."""

    rows: tuple[RowT_co, ...]
    unit: str
    seed: int
    title: str = ""
    caption: str = ""
    omitted: frozenset[str] = frozenset()
    """Fields that do not apply, such as `utility` in a study without one."""
    _file: Path | None = field(default=None, repr=False)
    """The one that it was loaded from."""

    _plot_columns: ClassVar[int | None] = None
    _row_kinds: ClassVar[tuple[type[Row], ...]] = ()
    """`load` makes this subclass for these."""
    _kept: ClassVar[tuple[str, ...]] = ()
    """The fields that the JSON holds for the plot. People share it, so none may give away the
    truth, an actual value or a light."""

    def __len__(self) -> int:
        return len(self.rows)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[RowT_co]:
        return iter(self.rows)

    @overload
    def __getitem__(self, place: SupportsIndex) -> RowT_co: ...
    @overload
    def __getitem__(self, place: slice) -> tuple[RowT_co, ...]: ...
    def __getitem__(self, place: SupportsIndex | slice) -> RowT_co | tuple[RowT_co, ...]:
        if isinstance(place, str):
            column = f"result.to_pandas()[{place!r}]"
            raise TypeError(f"A result is indexed by the row's number. For a column: {column}")
        return self.rows[place]

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Result[Any]:
        """Read what `to_json`, `--json`, or the `output` of `sweep` or `design` wrote."""
        stored = read_result(path := as_path(path))
        try:
            head = head_of(stored)
            first = next(iter(head["rows"]), None)
            fitting = (own for own in Result.__subclasses__() if isinstance(first, own._row_kinds))
            kind = next(fitting, Result)
            result = kind(**head, **arrays_of(stored, kind, kind._kept), _file=path)
        except DamageError as error:
            raise damaged(path, error) from None
        with result._blaming_the_file():
            repr(result)
        return result

    @contextmanager
    def _blaming_the_file(self) -> Iterator[None]:
        """An edited file can have every type right, and rows that no command would give."""
        try:
            yield
        except (
            LookupError,
            ValueError,
            TypeError,
            ArithmeticError,
            AttributeError,
            AssertionError,
        ) as error:
            if self._file is None or isinstance(error, InputError):
                raise
            raise damaged(self._file, f"its parts do not fit together: {error!r}") from error

    def _names(self) -> list[str]:
        names = [f.name for row in self.rows[:1] for f in fields(row) if f.name not in self.omitted]
        return sorted(names, key=lambda name: name in ("method", "stderr", "warnings"))

    @overload
    def to_json(self, path: None = None) -> str: ...
    @overload
    def to_json(self, path: str | os.PathLike[str]) -> None: ...
    def to_json(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Strict JSON, one row a line: infinities are "inf" and "-inf", and undefined is null.

        With a path, the text goes into that file, for `Result.load`.
        """
        head = {"format": RESULT_FORMAT, "version": __version__}
        head |= {"unit": self.unit, "seed": self.seed}
        head |= {"title": self.title, "caption": self.caption}
        names = self._names()
        rows = ",\n".join(encoded_rows(names, in_blocks(self.rows, names)))
        kept = (f'"{name}": {encoded(own)}' for name in self._kept if (own := getattr(self, name)))
        plot = ", ".join(text for text in kept if len(text) <= limits.KEPT_CHARACTERS)
        end = f', "plot": {{{plot}}}}}' if plot else "}"
        return _sent(f'{encoded(head)[:-1]}, "results": [\n{rows}\n]{end}', path)

    def _flat(self) -> tuple[list[str], list[dict[str, Any]]]:
        """Records with a column `stderr.total` for each entry of an object, and the columns."""
        found = []
        for record in records(self.rows, self._names()):
            flat: dict[str, Any] = {}
            for name, value in record.items():
                if name in NESTED:
                    flat[name] = json.dumps(value) if value else None
                elif isinstance(value, Mapping):
                    flat |= {f"{name}.{key}": entry for key, entry in value.items()}
                else:
                    flat[name] = " ".join(value) if isinstance(value, tuple) else value
            found.append(flat)
        layouts = dict.fromkeys(map(tuple, found))
        return list(dict.fromkeys(name for layout in layouts for name in layout)), found

    @overload
    def to_csv(self, path: None = None) -> str: ...
    @overload
    def to_csv(self, path: str | os.PathLike[str]) -> None: ...
    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """The same rows, with text that a spreadsheet will not take for a formula.

        With a path, the text goes into that file.
        """
        (columns, records), text = self._flat(), io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_inert(record.get(name)) for name in columns] for record in records)
        return _sent(text.getvalue(), path)

    def to_pandas(self) -> Any:
        """A DataFrame with the columns of the CSV."""
        try:
            import pandas
        except ImportError:
            raise InputError("to_pandas", "needs pandas. Run: pip install pandas") from None
        columns, records = self._flat()
        return pandas.DataFrame(records, columns=columns)

    def plot(
        self, path: str | os.PathLike[str] | None = None, *, ax: Axes | Iterable[Any] | None = None
    ) -> Figure:
        """Draw the result, and save the figure as PNG, SVG or PDF if a path is given.

        `ax` is your own Matplotlib axes to draw into, or a list or array with one for each panel.
        """
        from leakgauge.results.plots import canvas

        if hasattr(path, "figure"):
            raise InputError("path", "is for a file. Give axes by name: plot(ax=...).")
        if path is not None:
            canvas.check_target(as_path(path))
        if not self.rows:
            raise InputError("plot", "this result has no rows, so there is nothing to draw.")
        with self._blaming_the_file():
            if ax is None:
                figure = canvas.figure_of(self._panels(), self.title, self._plot_columns)
            else:
                figure = canvas.drawn_into(ax, self._panels())
            if path is not None:
                canvas.save(figure, path)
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


def _sent(text: str, path: str | os.PathLike[str] | None) -> str | None:
    if path is None:
        return text
    write_whole(as_path(path), text.encode(errors="backslashreplace"))
    return None


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return str(value).lower() if isinstance(value, bool) else value
    text = printable(value)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
