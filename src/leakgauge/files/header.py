"""Find where a table starts, under any titles, and whether it starts with a header.

Only rows that cannot be data are passed over. A doubtful row stays in the table, where reading it
as numbers fails with its place.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from leakgauge.files.cells import Row
from leakgauge.files.numbers import TRUTH_VALUES, is_name, looks_numeric, numeric_labels
from leakgauge.numerics import Floats

TITLE_ROWS = 50
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Body:
    """What the rows of data look like: their usual width, and the columns that hold numbers."""

    width: int
    numeric: list[int]

    @classmethod
    def of(cls, rows: list[Row]) -> "Body":
        middle = len(rows) // 2
        sample = rows[middle : middle + SAMPLE_ROWS]
        sample = [row for row in sample if any(map(looks_numeric, row))] or sample
        widths = Counter(map(len, sample))
        width = max(widths, key=lambda width: (widths[width], width))
        numbers = Counter(c for row in sample for c, cell in enumerate(row) if looks_numeric(cell))
        return cls(width, [c for c in range(width) if 2 * numbers[c] >= len(sample)])

    def above_numbers(self, row: Row) -> Row:
        return tuple(row[c] for c in self.numeric if c < len(row) and row[c])

    def is_data(self, row: Row) -> bool:
        if not self.numeric:
            return len(row) == self.width
        return len(row) >= self.width and any(map(looks_numeric, self.above_numbers(row)))

    def is_heading(self, row: Row) -> bool:
        cells = self.above_numbers(row)
        return any(map(is_name, cells)) and not any(map(looks_numeric, cells))


def find_top(
    rows: list[Row], lines: list[int], is_wanted: Callable[[str], bool], titled: bool
) -> tuple[int, bool]:
    """The index of the table's first row, and whether it is a header. It is 0 unless `titled`."""
    if (named := _row_with_names(rows, is_wanted, TITLE_ROWS if titled else 1)) is not None:
        return named, True
    body = Body.of(rows)
    if len(rows) == 1:
        return 0, not body.numeric
    lead = list(takewhile(lambda row: not body.is_data(row), rows[:-1][:TITLE_ROWS]))
    if lead and body.width == 1 and lead[-1][0][:1].isdecimal():
        lead.pop()  # 4O or 44 cps: taken as a header, it would shift the whole vector
    lead = lead if titled else lead[:1]
    if (header := _best_heading(lead, lines, body)) is not None:
        return header, True
    top = len(list(takewhile(lambda row: titled and _is_title(row, rows), lead)))
    return top, not body.numeric and _is_words_apart(rows[top], rows)


def _is_words_apart(row: Row, rows: list[Row]) -> bool:
    """Over cells that are no numbers, a header shows as words that never come again."""
    is_value = (looks_numeric(cell) or cell.casefold() in TRUTH_VALUES for cell in row)
    return (
        any(is_name(cell) and not cell[0].isdecimal() for cell in row[-1:])
        and not any(is_value)
        and not any(comes_again(rows, row, column) for column, cell in enumerate(row) if cell)
    )


def counts_up(labels: Floats | None) -> bool:
    if labels is None or not len(labels):
        return False
    return labels[0] in (0, 1) and bool((np.diff(labels) == 1).all())


def towers_over(labels: Floats, rows: list[Row]) -> bool:
    """Labels such as 10, 20, 50 above probabilities are no row of them."""
    below = numeric_labels([cell for row in rows for cell in row])
    return below is not None and labels[-1] >= 2 and bool((np.abs(below) <= 1).all())


def comes_again(rows: list[Row], row: Row, column: int) -> bool:
    """A cell that another row repeats in its column is a value, not a name."""
    cell = row[column : column + 1]
    return any(other[column : column + 1] == cell for other in rows if other is not row)


def _row_with_names(rows: list[Row], is_wanted: Callable[[str], bool], within: int) -> int | None:
    """The row with the most wanted names; of equals, the first that holds no number."""
    top, sample = rows[:within], rows[:SAMPLE_ROWS]

    def rank(row: Row) -> tuple[int, bool]:
        return sum(map(is_wanted, row)), not any(map(looks_numeric, row))

    best = max(top, key=rank)
    named = (column for column, cell in enumerate(best) if is_wanted(cell))
    return None if all(comes_again(sample, best, c) for c in named) else top.index(best)


def _best_heading(lead: list[Row], lines: list[int], body: Body) -> int | None:
    """Of the headings above the data, the one that names the most columns."""

    def is_header(index: int) -> bool:
        row, apart = lead[index], lines[index + 1] > lines[index] + 1
        is_short_title = len(row) < body.width and (len(row) == 1 or apart)
        return body.is_heading(row) and not is_short_title

    def rank(index: int) -> tuple[int, int, int, bool]:
        row, empty_rows_above = lead[index], lines[index] - index
        comment_order = index if row[0].startswith("#") else len(lead)  # plain rows, else the last
        return len(body.above_numbers(row)), empty_rows_above, comment_order, len(row) == body.width

    return max(filter(is_header, range(len(lead))), key=rank, default=None)


def _is_title(row: Row, rows: list[Row]) -> bool:
    """Words alone, which are not a row's label with its numbers missing."""
    column = next(column for column, cell in enumerate(row) if cell)
    return (
        is_name(row[column])
        and not any(map(looks_numeric, row))
        and not comes_again(rows[:SAMPLE_ROWS], row, column)
    )
