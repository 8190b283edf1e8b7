"""Charts for `compare`, `bounds` and `budget`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leakgauge.results.arrays import HoaxRange, Ranges, Rocs, Searches
from leakgauge.results.plots import BLACK, BLUE, GREEN, GREY, RED, column, errors, grouped
from leakgauge.results.plots.charts import ZERO, Axis, Chart, Level, Look, Series
from leakgauge.results.rows import BoundsRow, BudgetRow, CompareRow

_BOUNDS = {"total": (BLACK, "o"), "ceiling": (RED, "<"), "capacity": (GREEN, "X")}


def comparison_charts(rows: Sequence[CompareRow], curves: Rocs, leak_name: str) -> list[Chart]:
    hoaxes = grouped(rows, "hoax").values()
    if not curves:
        return [_trade_off(own, leak_name) for own in hoaxes]
    return [chart for own in hoaxes for chart in (_trade_off(own, leak_name), _roc(own, curves))]


def _trade_off(rows: Sequence[CompareRow], leak_name: str) -> Chart:
    front = [row for row in rows if row.pareto and row.leak is not None]
    front.sort(key=lambda row: (row.leak, row.best_detection))
    x, y = (np.repeat(column(front, name), 2) for name in ("leak", "best_detection"))
    marks = [Series(x[1:], y[:-1], Look(GREY, width=3, opacity=0.4), "Pareto front")]
    groups = grouped(rows, "protocol")
    is_numbered = len(rows) > len(groups)
    for index, ((protocol,), series) in enumerate(groups.items()):
        look = Look.nth(index, size=6, dashes="")
        points = Series.of(column(series, "leak"), series, "best_detection", look, protocol)
        tags = [f"{row.measurements}" for row in series if is_numbered]
        marks.append(replace(points, x_errors=errors(series, "leak"), tags=tags))
    return Chart(
        f"hoax {rows[0].hoax}: detection against leak"
        + "; numbers count measurements" * is_numbered,
        Axis(leak_name),
        Axis(f"best detection at {100 * rows[0].false_alarm:g}% false alarms", "chance"),
        [replace(ZERO, axis="x"), *marks],
    )


def _roc(rows: Sequence[CompareRow], curves: Rocs) -> Chart:
    """Each protocol at its most measurements, or one protocol at each of its counts."""
    groups, marks = grouped(rows, "protocol").values(), []
    longest = [max(group, key=lambda row: row.measurements) for group in groups]
    drawn = rows if len(groups) == 1 else longest
    for index, row in enumerate(drawn):
        rates, power = (x[1:] for x in curves[row.protocol, row.hoax, row.measurements])
        marks.append(
            Series(rates, power, Look.nth(index), f"{row.protocol}, n = {row.measurements}")
        )
        if row.completeness is not None and row.detection is not None:
            point = np.array([[max(1 - row.completeness, rates[0])], [row.detection]])
            ring = Look.nth(index, dashes="", size=9, is_hollow=True)
            marks.append(Series(point[0], point[1], ring))
    if any(row.detection is not None for row in drawn):
        marks.append(Series.key(Look(BLACK, "", "o", size=7, is_hollow=True), "its accept rule"))
    marks.append(Series(rates, rates, Look(GREY, ":"), "chance"))
    axes = Axis("false-alarm rate", "log"), Axis("detection", "chance")
    return Chart(f"hoax {rows[0].hoax}: the best test's ROC", *axes, marks)


def range_charts(ranges: Ranges) -> list[Chart]:
    """Each protocol at its most measurements, or one protocol at each of its counts."""
    most = {protocol: n for protocol, _, n in sorted(ranges)}
    by_hoax: dict[str, dict[str, HoaxRange]] = {}
    for (protocol, hoax, n), members in ranges.items():
        if len(most) == 1 or n == most[protocol]:
            by_hoax.setdefault(hoax, {})[f"{protocol}, n = {n:,}"] = members
    return [_range(hoax, lines) for hoax, lines in by_hoax.items()]


def _range(hoax: str, lines: dict[str, HoaxRange]) -> Chart:
    """Along the `any` of numbers that has most values, with the least over the others."""
    first, marks = next(iter(lines.values())), []
    name = max(first.numbers, key=lambda key: len({*first.numbers[key]}), default=None)
    places = np.array(first.numbers[name] if name else range(len(first.names)), float)
    x, index = np.unique(places, return_inverse=True)
    for place, (label, members) in enumerate(lines.items()):
        for chances, look, text in (
            (members.best_detection, Look.nth(place), label),
            (members.detection, Look.nth(place, dashes="--", is_hollow=True), ""),
        ):
            if chances is not None:
                np.minimum.at(least := np.ones(len(x)), index, chances)
                marks.append(Series(x, least, look, text))
    if any(members.detection is not None for members in lines.values()):
        marks.append(Series.key(Look(BLACK, "--"), "its accept rule"))
    others = "; the least over the rest" * (len(x) < len(index))
    axis = Axis(name + others) if name else Axis("member", names=tuple(first.names))
    title = f"hoax {hoax}: detection across its range"
    return Chart(title, axis, Axis("best detection", "chance"), marks)


def bounds_charts(rows: Sequence[BoundsRow], unit: str) -> list[Chart]:
    return [_bounds(group, unit) for group in grouped(rows, "secret").values()]


def _bounds(rows: Sequence[BoundsRow], unit: str) -> Chart:
    y = np.arange(len(rows) - 1.0, -1, -1)
    marks: list[Series | Level] = [replace(ZERO, axis="x")]
    if np.isfinite(most := column(rows, "most")).any():
        ends = np.stack([column(rows, "least"), most, np.nan * y], axis=1).ravel()
        label = f"least to most, doubt {rows[0].doubt:g}"
        marks.append(Series(ends, np.repeat(y, 3), Look(BLUE, width=7, opacity=0.45), label))
    for name, (colour, marker) in _BOUNDS.items():
        if np.isfinite(column(rows, name)).any():
            marks.append(Series(column(rows, name), y, Look(colour, "", marker, size=5), name))
    names = tuple(
        f"{r.protocol}, n = {r.measurements}"
        + f", {r.items} items" * (r.items > 1)
        + ", most = inf" * (r.most == np.inf)
        for r in reversed(rows)
    )
    title = f"bounds on learning about {rows[0].secret}"
    return Chart(title, Axis(f"learning ({unit})"), Axis("", names=names), marks)


def budget_charts(rows: Sequence[BudgetRow], curves: Searches, unit: str) -> list[Chart]:
    charts, axes = [], (Axis("measurements", "count"), Axis(f"total learning ({unit})"))
    for (secret,), group in grouped(rows, "secret").items():
        marks: list[Series | Level] = [ZERO]
        for index, row in enumerate(group):
            last = row.max_measurements
            alone = np.array([last or np.nan]), column([row], "total")
            counts, totals = curves.get((row.protocol, row.secret, row.items), alone)
            allowed = "not reached" if last is None else f"up to {last:,}"
            label = row.protocol + f", {row.items} items" * (row.items > 1) + f": {allowed}"
            marks.append(Series(counts.astype(float), totals, Look.nth(index), label))
        marks.append(Level(group[0].limit, Look(BLACK, "--"), "limit"))
        charts.append(Chart(f"budget for {secret}", *axes, marks))
    return charts
