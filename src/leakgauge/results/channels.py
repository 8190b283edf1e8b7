"""A channel as arrays, for other tools."""

import html
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from leakgauge.errors import InputError
from leakgauge.numerics import Floats
from leakgauge.results.rows import Value
from leakgauge.results.table import printable


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Channel:
    """The chance of each outcome, given each value of a secret. As an array, it is `true`."""

    protocol: str
    secret: str
    measurements: int
    rows: tuple[Value, ...]
    """The secret's values."""
    columns: tuple[Value | tuple[Value, ...], ...]
    """The outcomes. Each is the value of the one statistic, or a tuple of those of several."""
    statistics: tuple[str, ...]
    true: Floats
    assumed: Floats
    """The inspector's channel."""
    truth: Floats
    prior: Floats
    cut_off: float
    """The most probability that any row lacked, before it was scaled to sum to 1."""
    warnings: tuple[str, ...]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.true, dtype, copy=copy)

    def to_pandas(self, *, assumed: bool = False) -> Any:
        """The true channel as a labelled DataFrame, or else the inspector's."""
        try:
            import pandas
        except ImportError:
            raise InputError("to_pandas", "needs pandas. Run: pip install pandas") from None
        if len(self.statistics) > 1:
            columns = pandas.MultiIndex.from_tuples(self.columns, names=self.statistics)
        else:
            columns = pandas.Index(self.columns, name="".join(self.statistics))
        index = pandas.Index(self.rows, name=self.secret)
        return pandas.DataFrame(self.assumed if assumed else self.true, index, columns)

    def _sentences(self) -> list[str]:
        outcomes = f" of {' and '.join(self.statistics)}" * bool(self.statistics)
        summary = (
            f"The channel of {self.protocol}, with n = {self.measurements:,}: {len(self.rows):,} "
            f"values of {self.secret} by {len(self.columns):,} outcomes{outcomes}. "
            f"Probability cut off: {self.cut_off:.1g} in a row, at most."
        )
        return [printable(text) for text in (summary, *self.warnings)]

    def __repr__(self) -> str:
        return "\n".join(textwrap.fill(text, 100) for text in self._sentences())

    def _repr_html_(self) -> str:
        paragraphs = "".join(f"<p>{html.escape(text)}</p>" for text in self._sentences())
        return f'<div class="tex2jax_ignore mathjax_ignore">{paragraphs}</div>'
