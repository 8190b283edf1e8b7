"""Charts for `guess` and `compare --dominance`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leakgauge.errors import InputError
from leakgauge.numerics import label_of
from leakgauge.results.plots import BLACK, GREEN, GREY, RED, column, grouped
from leakgauge.results.plots.charts import Axis, Chart, Level, Look, Series
from leakgauge.results.rows import DominanceRow, GuessRow

_VERDICTS = {
    True: (Look(GREEN, "", "o", size=10), "never leaks more"),
    False: (Look(RED, "", "X", size=8), "can leak more"),
    None: (Look(GREY, "", "s", size=7, is_hollow=True), "not known"),
}


def guess_charts(rows: Sequence[GuessRow]) -> list[Chart]:
    charts = []
    for (secret,), own in grouped(rows, "secret").items():
        within = own[0].within
        aim = f"within {label_of(within)}" if within else "right"
        for field, title, axis in (
            ("chance", f"best guess is {aim}", Axis("chance", "chance")),
            ("error", "error of the estimate", Axis(f"root mean square error in {secret}")),
            ("guesses", "guesses needed", Axis(f"mean guesses at {secret}")),
            ("gain", "gain of the best action", Axis("mean gain", "linear")),
        ):
            if any(getattr(row, field) is not None for row in own):
                charts.append(_against_counts(own, field, f"{secret}: {title}", axis))
    if not charts:
        raise InputError("plot", "every field is null, so there is nothing to draw. See the notes.")
    return charts


def _against_counts(rows: Sequence[GuessRow], field: str, title: str, axis: Axis) -> Chart:
    by_items = len(grouped(rows, "items")) > len(grouped(rows, "measurements"))
    along, fixed = ("items", "measurements") if by_items else ("measurements", "items")
    has_several, marks = len(grouped(rows, fixed)) > 1, list[Series]()
    for index, ((protocol, count), series) in enumerate(grouped(rows, "protocol", fixed).items()):
        series.sort(key=lambda row: getattr(row, along))
        label = protocol + f", {fixed} = {count:,}" * has_several
        marks.append(Series.of(column(series, along), series, field, Look.nth(index), label))
    before, values = column(rows, f"{field}_before")[0], column(rows, field)
    is_vast = field == "guesses" and (values > 1e6).any()
    if is_vast or (field == "chance" and np.nanmin(values) > 0 and np.nanmax(values) < 1e-3):
        marks = [replace(mark, y=np.log10(mark.y), band=None) for mark in marks]
        before, axis = np.log10(before or np.nan), Axis(f"{axis.label}, power of 10", "linear")
    prior = [Level(before, Look(BLACK, ":"), "by the prior alone")] * bool(np.isfinite(before))
    return Chart(title, Axis(along, "count"), axis, [*marks, *prior])


def dominance_charts(rows: Sequence[DominanceRow]) -> list[Chart]:
    """One for each count that protocols share, and one for the pairs that share none."""
    groups: dict[tuple[str, str], list[DominanceRow]] = {}
    for row in rows:
        is_shared = row.measurements == row.other_measurements
        counts = f"n = {row.measurements:,}" if is_shared else "each at its most measurements"
        groups.setdefault((row.secret, counts), []).append(row)
    axis = Axis("protocol", names=tuple(dict.fromkeys(row.protocol for row in rows)))
    return [
        Chart(", ".join(key), replace(axis, label="than"), axis, _verdicts(own, axis.names))
        for key, own in groups.items()
    ]


def _verdicts(rows: Sequence[DominanceRow], names: tuple[str, ...]) -> list[Series]:
    marks = []
    for (verdict,), own in grouped(rows, "leaks_no_more").items():
        places = [(names.index(row.other), names.index(row.protocol)) for row in own]
        x, y = np.array(places, float).T
        marks.append(Series(x, y, *_VERDICTS[verdict]))
    return marks
