"""The result of `check`: a study in words, above the forecast for each row."""

import html
import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len

from leakgauge.model.outline import Section, as_html
from leakgauge.results.result import Result
from leakgauge.results.rows import CheckRow
from leakgauge.results.table import TextTable, printable

_WIDTH, _WIDEST_NAME = 100, 20
_RESULTS = ', "results": [\n'


def roughly(seconds: float) -> str:
    """One digit is all that a forecast has."""
    return "<0.1" if seconds < 0.095 else f"{float(f'{seconds:.1g}'):,g}"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Checked(Result[CheckRow]):
    words: Sequence[Section]

    def to_json(self) -> str:
        """With the `words` too: for each heading, pairs of a name and what is said of it."""
        words = json.dumps(dict(self.words))
        return super().to_json().replace(_RESULTS, f', "words": {words}{_RESULTS}', 1)

    @property
    def _table(self) -> TextTable:
        rough = (None if row.seconds is None else roughly(row.seconds) for row in self.rows)
        rows = [replace(row, seconds=x) for row, x in zip(self.rows, rough, strict=True)]  # type: ignore[arg-type]
        table = TextTable.of(rows, self.omitted)
        numeric = [name not in ("protocol", "secret", "method", "notes") for name in table.header]
        return replace(table, numeric=numeric)

    def __repr__(self) -> str:
        words = ("\n".join(_as_text(section)) for section in self.words)
        caption = textwrap.fill(self.caption, _WIDTH)
        parts = [printable(self.title), *words, caption, self._table.as_text()]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        below = f"<p>{html.escape(self.caption)}</p>{self._table.as_html()}"
        words = as_html(self.words, self.title)
        return f'<div class="tex2jax_ignore mathjax_ignore">{words}{below}</div>'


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
