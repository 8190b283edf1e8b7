"""The result of `check`: a study in words, above the forecast for each row."""

import html
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rich.cells import cell_len

from leakgauge.model.outline import Section, as_html
from leakgauge.results.result import Result
from leakgauge.results.rows import CheckRow
from leakgauge.results.table import TextTable, printable

_WIDTH, _WIDEST_NAME = 100, 20


def roughly(seconds: float) -> str:
    """One digit is all that a forecast has."""
    return "<0.1" if seconds < 0.095 else f"{float(f'{seconds:.1g}'):,.9g}"


def in_text(words: Sequence[Section], verdict: str) -> str:
    """The caption of a `Checked`."""
    paragraphs = ("\n".join(_as_text(section)) for section in words)
    return "\n\n".join([*paragraphs, textwrap.fill(verdict, _WIDTH)])


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Checked(Result[CheckRow]):
    """Its `caption` has all the words, in lines, with the verdict as the last paragraph."""

    _words: Sequence[Section] = ()
    """The same, for HTML to lay out. A result that was loaded has only the caption."""

    _row_kinds = (CheckRow,)

    @property
    def _table(self) -> TextTable:
        rough: list[Any] = [row.seconds and roughly(row.seconds) for row in self.rows]
        rows = [replace(row, seconds=x) for row, x in zip(self.rows, rough, strict=True)]
        table = TextTable.of(rows, self.omitted)
        numeric = [name in ("measurements", "items", "seconds") for name in table.header]
        return replace(table, numeric=numeric)

    def __repr__(self) -> str:
        caption = "\n".join(map(printable, self.caption.split("\n")))
        return "\n\n".join(filter(None, [printable(self.title), caption, self._table.as_text()]))

    def _repr_html_(self) -> str:
        words, _, verdict = map(html.escape, self.caption.rpartition("\n\n"))
        above = as_html(self._words, self.title) if self._words else f"<pre>{words}</pre>"
        below = f"<p>{verdict}</p>{self._table.as_html()}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{above}{below}</div>'


def _as_text(section: Section) -> Iterator[str]:
    yield printable(section.heading)
    lines = [(printable(name), printable(text)) for name, text in section.lines]
    width = min(max(cell_len(name) for name, _ in lines), _WIDEST_NAME)
    for name, text in lines:
        first = f"  {name}{' ' * (width - cell_len(name))}  " if name else "  "
        later = " " * (width + 4 if name else 4)
        yield textwrap.fill(
            text, _WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
        )
