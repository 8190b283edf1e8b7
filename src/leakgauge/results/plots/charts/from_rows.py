"""Charts for a loaded result whose file lacks the arrays: what its rows alone can show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leakgauge.model.table import as_labels
from leakgauge.numerics import Floats, is_text
from leakgauge.results.arrays import Trajectories
from leakgauge.results.digits import rounded
from leakgauge.results.plots import BLUE, RED, column, grouped
from leakgauge.results.plots.charts import (
    ZERO,
    Axis,
    Bars,
    Chart,
    Level,
    Look,
    Series,
    steps,
    value_axis,
)
from leakgauge.results.plots.charts.inspections import MEASURES
from leakgauge.results.rows import CaseRow, EstimateRow, ObserveRow, SimulateRow

_SUMMARIES = {"mean": (BLUE, "-"), "median": (RED, "--")}
_NAMED_ENTRIES = 24


def _step_name(rows: Sequence[SimulateRow | CaseRow]) -> str:
    return "items" if any(row.items > 1 for row in rows) else "measurements"


def summary_charts(rows: Sequence[SimulateRow], unit: str) -> list[Chart]:
    charts = []
    for (protocol, secret), group in grouped(rows, "protocol", "secret").items():
        along, marker = _step_name(group), "o" * (len(group) <= 12)
        axes = Axis(along, "count"), Axis(f"{unit} about {secret}")
        for measure, name in MEASURES.items():
            lines = []
            for summary, look in _SUMMARIES.items():
                field = f"{measure}_{summary}"
                label = summary + " (not finite)" * bool(np.isnan(column(group, field)).any())
                lines.append(
                    Series.of(column(group, along), group, field, Look(*look, marker, 2), label)
                )
            charts.append(Chart(f"{protocol}: {secret}, {name}", *axes, [ZERO, *lines]))
    return charts


def trajectories_of(rows: Sequence[CaseRow]) -> dict[tuple[str, str], Trajectories]:
    """With the two measures, which are all that is drawn."""
    found, none = {}, np.empty(0)
    for key, group in grouped(rows, "protocol", "secret").items():
        cases = grouped(group, "case").values()
        learning, drop = (
            np.array([[getattr(row, name) for row in case] for case in cases], float)
            for name in MEASURES
        )
        found[key] = Trajectories(
            _step_name(group), none, learning, drop, none, none, None, np.nan, np.nan
        )
    return found


def posterior_chart(title: str, row: ObserveRow) -> Chart:
    name, look = row.secret, Look(BLUE)
    if row.posterior:
        return _chances(title, name, row.posterior)
    if row.posterior_by_entry:
        return _entries(title, name, row.posterior_by_entry)
    if row.posterior_density:
        x, y = (np.array(row.posterior_density[key]) for key in ("values", "density"))
        axes = Axis(name, "linear"), Axis(f"density of {name}", "linear")
        return Chart(title, *axes, [ZERO, Series(x, y, look, "posterior")])
    if row.posterior_draws:
        return _ranges(title, name, row.posterior_draws)
    marks = [Series.key(Look(dashes=""), "the posterior is not in the file")]
    return Chart(title, Axis(name, "linear"), Axis(f"probability of {name}", "chance"), marks)


def _chances(title: str, name: str, chances: Mapping[str, float]) -> Chart:
    (axis, x), y = value_axis(as_labels(chances).tolist(), name), np.array([*chances.values()])
    order = np.argsort(x)
    if len(x) <= 8:
        mark: Series = Bars(x, y, Look(BLUE, width=0.6), "posterior")
    else:
        mark = steps(x[order], y[order], Look(BLUE), "posterior")
    return Chart(title, axis, Axis(f"probability of {name}", "linear"), [ZERO, mark])


def _entries(title: str, name: str, entries: Sequence[Mapping[str, float]]) -> Chart:
    """Each entry's mean or, for labels, its chance of the very first."""
    labels = list(dict.fromkeys(label for entry in entries for label in entry))
    values, label = as_labels(labels), f"mean of {name}"
    if is_text(values):
        values, label = values == labels[0], f"chance of {labels[0]} in {name}"
    worth = dict(zip(labels, values.tolist(), strict=True))
    means = np.array([sum(worth[key] * p for key, p in entry.items()) for entry in entries], float)
    line = steps(np.arange(float(len(means))), means, Look(BLUE), "posterior")
    return Chart(title, Axis(f"entry of {name}", "index"), Axis(label, "linear"), [line])


def _ranges(title: str, name: str, draws: Mapping[str, Sequence[Any]]) -> Chart:
    numbers = {entry: own for entry, own in draws.items() if not isinstance(own[0], str)}
    low, middle, high = np.quantile([*numbers.values()], [0.05, 0.5, 0.95], axis=1)
    x: Floats = np.arange(float(len(numbers)))
    names = tuple(numbers) if len(x) <= _NAMED_ENTRIES else ()
    axis = Axis(f"entries of {name}: medians and 90% ranges", "index", names)
    points = Series(x, middle, Look(BLUE, "", "o"), "posterior", (low, high))
    return Chart(title, axis, Axis(f"value in {name}", "linear"), [points])


def estimate_chart(row: EstimateRow, unit: str) -> Chart:
    bar = Series.of(np.zeros(1), [row], "estimate", Look(BLUE, width=0.4))
    marks: list[Series | Level] = [
        ZERO,
        Bars(bar.x, bar.y, bar.look, band=bar.band, tags=[rounded(row.estimate)]),
        Level(row.lower_bound, Look(RED, "--"), "95% lower bound"),
    ]
    axes = (
        Axis(f"from {row.samples:,} rows", names=("estimate",)),
        Axis(f"held-out learning ({unit})", "linear"),
    )
    return Chart(f"learning about {row.secret}", *axes, marks)
