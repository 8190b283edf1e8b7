"""Panels for `assess` and `sweep`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from leakgauge.results.plots import BLACK, BLUE, GREEN, GREY, RED, Panel, column, errors, grouped
from leakgauge.results.plots.canvas import bars, count_axis, legend, line, plain, style, value_axis
from leakgauge.results.rows import AssessRow, SweepRow, ValueRow

_TERMS: dict[str, dict[str, Any]] = {
    "total": {"color": BLACK, "marker": "o", "linewidth": 2},
    "natural": {"color": BLUE, "marker": "s", "linestyle": "--"},
    "corrective": {"color": GREEN, "marker": "^", "linestyle": "-."},
    "mismatch": {"color": RED, "marker": "v", "linestyle": ":"},
}


def counted(measurements: int, items: int = 1) -> str:
    text = f"{measurements:,} measurement{'s' * (measurements > 1)}"
    return f"{items:,} items, {text} each" if items > 1 else text


def term_panels(rows: Sequence[AssessRow], unit: str) -> list[Panel]:
    panels = []
    for (protocol, secret), group in grouped(rows, "protocol", "secret").items():
        by_items = len(grouped(group, "items")) > len(grouped(group, "measurements"))
        along, fixed = ("items", "measurements") if by_items else ("measurements", "items")
        for (count,), series in grouped(group, fixed).items():
            extra = f", {counted(count)} each" if by_items else f", {count} items" * (count > 1)
            draw = partial(_terms, sorted(series, key=lambda row: getattr(row, along)), along, unit)
            panels.append(Panel(f"{protocol}: {secret}{extra}", draw))
    return panels


def _terms(rows: Sequence[AssessRow], along: str, unit: str, axes: Axes) -> None:
    axes.set_ylabel(f"learning ({unit})")
    axes.axhline(0, color=GREY, linewidth=0.8)
    if len(rows) == 1:
        heights, half = (np.hstack([of(rows, name) for name in _TERMS]) for of in (column, errors))
        colours = [look["color"] for look in _TERMS.values()]
        drawn = bars(
            axes, list(_TERMS), np.nan_to_num(heights), half, 0.6, color=colours, ecolor=GREY
        )
        values = (getattr(rows[0], name) for name in _TERMS)
        labels = ["undefined" if value is None else f"{value:.3g}" for value in values]
        axes.bar_label(drawn, labels, fontsize=8, padding=2)
        axes.margins(y=0.12)
        axes.set_xlabel(f"after {counted(rows[0].measurements)}")
        return
    counts = column(rows, along)
    for name, look in _TERMS.items():
        note = " (not finite)" * bool(np.isnan(column(rows, name)).any())
        line(axes, counts, rows, name, label=name + note, markersize=4, **look)
    count_axis(axes, counts, along)
    legend(axes)


def value_panels(rows: Sequence[ValueRow], unit: str) -> list[Panel]:
    return Panel.for_each(["protocol", "secret"], rows, "{}: by value of {}", _values, unit)


def _values(rows: Sequence[ValueRow], unit: str, axes: Axes) -> None:
    groups = grouped(rows, "measurements", "items")
    for index, (counts, series) in enumerate(groups.items()):
        x = value_axis(axes, [row.value for row in series], f"true {rows[0].secret}")
        look, totals = style(index, label=counted(*counts)), column(series, "total")
        if len(series) > 8:
            line(axes, x, series, "total", markevery=0.1, **look)
        else:
            width, half = 0.7 / len(groups), errors(series, "total")
            x = x + width * (index - (len(groups) - 1) / 2)
            bars(axes, x, totals, half, width, color=look["color"], label=look["label"])
        if np.isfinite(mean := float(column(series, "probability") @ totals)):
            colour = look["color"] if len(groups) > 1 else BLACK
            axes.axhline(mean, color=colour, linestyle=":", label=None if index else "the average")
    axes.set_ylabel(f"total learning ({unit})")
    legend(axes)


def sweep_panels(rows: Sequence[SweepRow], unit: str) -> list[Panel]:
    varied = [name for name in rows[0].settings if len({row.settings[name] for row in rows}) > 1]
    varied = varied or list(rows[0].settings)[:1]
    if len(varied) == 1:
        return Panel.for_each(["secret"], rows, "learning about {}", _lines, varied[0], unit)
    panels: dict[str, list[SweepRow]] = {}
    for row in rows:
        rest = "".join(f", {name} = {row.settings[name]:g}" for name in varied[2:])
        title = f"{row.protocol}: {row.secret}, {counted(row.measurements, row.items)}{rest}"
        panels.setdefault(title, []).append(row)
    return [
        Panel(title, partial(_heat_map, group, varied[:2], unit)) for title, group in panels.items()
    ]


def _lines(rows: Sequence[SweepRow], name: str, unit: str, axes: Axes) -> None:
    groups = grouped(rows, "protocol", "measurements", "items")
    for index, ((protocol, *counts), series) in enumerate(groups.items()):
        series.sort(key=lambda row: row.settings[name])
        x = np.array([row.settings[name] for row in series])
        look = style(index, label=plain(f"{protocol}, {counted(*counts)}"))
        line(axes, x, series, "total", **look)
    if x[0] > 0 and len(x) > 2 and np.median(x) < 0.15 * x[-1]:
        axes.set_xscale("log")
    axes.set(xlabel=plain(name), ylabel=f"total learning ({unit})")
    legend(axes, below=True)


def _heat_map(rows: Sequence[SweepRow], names: list[str], unit: str, axes: Axes) -> None:
    (xs, across), (ys, up) = (
        np.unique([row.settings[name] for row in rows], return_inverse=True) for name in names
    )
    totals = np.full((len(ys), len(xs)), np.nan)
    totals[up, across] = column(rows, "total")
    image = axes.imshow(totals, origin="lower", aspect="auto", cmap="viridis")
    blank = "; white: no finite total" * bool(np.isnan(totals).any())
    axes.figure.colorbar(image, ax=axes, label=f"total learning ({unit}){blank}")
    axes.grid(False)
    for axis, values, name in ((axes.xaxis, xs, names[0]), (axes.yaxis, ys, names[1])):
        step = -(-len(values) // 7)
        axis.set_ticks(range(0, len(values), step), [f"{value:.4g}" for value in values[::step]])
        axis.set_label_text(plain(name))
