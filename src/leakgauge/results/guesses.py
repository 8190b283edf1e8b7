"""The results of `guess` and of `compare --dominance`, which say what they found in sentences."""

from dataclasses import dataclass

from leakgauge.numerics import label_of
from leakgauge.results.digits import chance, rounded
from leakgauge.results.plots import Panel, grouped
from leakgauge.results.plots.charts import counted
from leakgauge.results.result import Result
from leakgauge.results.rows import DominanceRow, GuessRow

_MOST_SENTENCES = 8


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Guesses(Result[GuessRow]):
    _row_kinds = (GuessRow,)

    def _panels(self) -> list[Panel]:
        from leakgauge.results.plots.charts.guesses import guess_charts
        from leakgauge.results.plots.painting import panels_of

        return panels_of(guess_charts(self.rows))

    def _remarks(self) -> list[str]:
        groups = grouped(self.rows, "protocol", "secret").values()
        last = [max(rows, key=lambda row: (row.items, row.measurements)) for rows in groups]
        found = [f"{r.protocol}, {r.secret}: {text}" for r in last if (text := in_words(r))]
        return found if len(found) <= _MOST_SENTENCES else []


def in_words(row: GuessRow) -> str:
    """Empty if there is nothing to say."""
    after = f"after {counted(row.measurements, row.items)}"
    if None not in (row.chance_before, row.chance):
        pair = ((getattr(row, n), row.stderr.get(n, 0)) for n in ("chance_before", "chance"))
        before, now = (_how_often(*each) for each in pair)
        of_time = " of the time" * before.endswith("%")
        aim = "right" if not row.within else f"within {label_of(row.within)} of the truth"
        return f"Before, their best guess is {aim} {before}{of_time}; {after}, {now}."
    if None not in (row.error_before, row.error):
        before, now = (
            rounded(getattr(row, n), row.stderr.get(n, 0)) for n in ("error_before", "error")
        )
        return f"Before, their estimate is off by {before} in root mean square; {after}, by {now}."
    return ""


def _how_often(value: float, error: float) -> str:
    if 1e-300 < value < 1e-4 and error < value / 10:
        return f"once in {1 / value:.2g} times"
    return chance(value, error, percent=True)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Dominance(Result[DominanceRow]):
    _row_kinds = (DominanceRow,)

    def _panels(self) -> list[Panel]:
        from leakgauge.results.plots.charts.guesses import dominance_charts
        from leakgauge.results.plots.painting import panels_of

        return panels_of(dominance_charts(self.rows))

    def _remarks(self) -> list[str]:
        found = [
            f"About {row.secret}, {row.protocol} with {counted(row.measurements)} never leaks more "
            f"than {row.other} with {row.other_measurements:,}."
            for row in self.rows
            if row.leaks_no_more
        ]
        if not found and all(row.leaks_no_more is False for row in self.rows):
            return ["No protocol dominates: which leaks less depends on the prior and the gain."]
        return found if len(found) <= _MOST_SENTENCES else []
