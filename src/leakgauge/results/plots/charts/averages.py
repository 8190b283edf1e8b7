"""Charts for `assess`, `policy` and `sweep`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leakgauge.results.digits import rounded
from leakgauge.results.plots import BLACK, BLUE, GREEN, RED, column, grouped
from leakgauge.results.plots.charts import (
    ZERO,
    Axis,
    Bars,
    Chart,
    Level,
    Look,
    Series,
    counted,
    value_axis,
)
from leakgauge.results.rows import AssessRow, PolicyRow, SweepRow, ValueRow

_TERMS = {
    "total": Look(BLACK, "-", "o", 2),
    "natural": Look(BLUE, "--", "s"),
    "corrective": Look(GREEN, "-.", "^"),
    "mismatch": Look(RED, ":", "v"),
}
_STRATEGIES = {
    "next step": (Look.nth(0), "picks for the next step"),
    "all steps": (Look.nth(2, dashes="-."), "plans all steps"),
    "fixed": (Look.nth(1, dashes="--"), "best fixed setting"),
}


def term_charts(rows: Sequence[AssessRow], unit: str) -> list[Chart]:
    charts, y = [], Axis(f"learning ({unit})")
    for (protocol, secret), group in grouped(rows, "protocol", "secret").items():
        by_items = len(grouped(group, "items")) > len(grouped(group, "measurements"))
        along, fixed = ("items", "measurements") if by_items else ("measurements", "items")
        for (count,), series in grouped(group, fixed).items():
            extra = f", {counted(count)} each" if by_items else f", {count} items" * (count > 1)
            series.sort(key=lambda row: getattr(row, along))
            x, marks = _term_lines(series, along) if len(series) > 1 else _term_bars(series[0])
            charts.append(Chart(f"{protocol}: {secret}{extra}", x, y, [ZERO, *marks]))
    return charts


def _term_lines(rows: Sequence[AssessRow], along: str) -> tuple[Axis, list[Series]]:
    lines = []
    for name, look in _TERMS.items():
        note = " (not finite)" * bool(np.isnan(column(rows, name)).any())
        lines.append(Series.of(column(rows, along), rows, name, look, name + note))
    return Axis(along, "count"), lines


def _term_bars(row: AssessRow) -> tuple[Axis, list[Series]]:
    bars: list[Series] = []
    for place, (name, look) in enumerate(_TERMS.items()):
        bar, value = Series.of(np.array([1.0 * place]), [row], name, look), getattr(row, name)
        tag = "undefined" if value is None else rounded(value, row.stderr[name]).split(" ")[0]
        look = Look(look.colour, width=0.6)
        bars.append(Bars(bar.x, np.nan_to_num(bar.y), look, band=bar.band, tags=[tag]))
    return Axis(f"after {counted(row.measurements)}", names=tuple(_TERMS)), bars


def value_charts(rows: Sequence[ValueRow], unit: str) -> list[Chart]:
    return [_values(group, unit) for group in grouped(rows, "protocol", "secret").values()]


def _values(rows: Sequence[ValueRow], unit: str) -> Chart:
    groups, secret = grouped(rows, "measurements", "items"), rows[0].secret
    marks: list[Series | Level] = [ZERO]
    for index, (counts, series) in enumerate(groups.items()):
        axis, x = value_axis([row.value for row in series], f"true {secret}")
        line = Series.of(x, series, "total", Look.nth(index), counted(*counts))
        if len(series) > 8:
            marks.append(line)
        else:
            look = Look(line.look.colour, width=0.7 / len(groups))
            x = x + look.width * (index - (len(groups) - 1) / 2)
            marks.append(Bars(x, line.y, look, line.label, line.band))
        if np.isfinite(mean := float(column(series, "probability") @ line.y)):
            look = Look(line.look.colour if len(groups) > 1 else BLACK, ":")
            marks.append(Level(mean, look, "" if index else "the average"))
    title = f"{rows[0].protocol}: by value of {secret}"
    return Chart(title, axis, Axis(f"total learning ({unit})"), marks)


def policy_charts(rows: Sequence[PolicyRow], unit: str) -> list[Chart]:
    charts, axes = [], (Axis("measurements", "count"), Axis(f"total learning ({unit})"))
    has_items = any(row.items > 1 for row in rows)
    for (protocol, secret, items), group in grouped(rows, "protocol", "secret", "items").items():
        group.sort(key=lambda row: row.measurements)
        lines = [
            Series.of(column(series, "measurements"), series, "total", *_STRATEGIES[strategy])
            for (strategy,), series in grouped(group, "strategy").items()
        ]
        title = f"{protocol}: {secret}" + f", items = {items}" * has_items
        charts.append(Chart(title, *axes, [ZERO, *lines]))
    return charts


def sweep_charts(rows: Sequence[SweepRow], name: str, unit: str) -> list[Chart]:
    """Against the one constant that is varied."""
    charts, axes = [], (Axis(name), Axis(f"total learning ({unit})"))
    for (secret,), own in grouped(rows, "secret").items():
        lines, groups = [], grouped(own, "protocol", "measurements", "items")
        for index, ((protocol, *counts), series) in enumerate(groups.items()):
            series.sort(key=lambda row: row.settings[name])
            x = np.array([row.settings[name] for row in series], float)
            line = Series.of(x, series, "total", Look.nth(index))
            lines.append(replace(line, label=f"{protocol}, {counted(*counts)}"))
        charts.append(Chart(f"learning about {secret}", *axes, lines))
    return charts
