"""Panels for `assess` and `sweep`."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from leakgauge.numerics import Floats
from leakgauge.results.plots import Panel, column
from leakgauge.results.plots.canvas import plain
from leakgauge.results.plots.charts import counted
from leakgauge.results.plots.charts.averages import sweep_charts, term_charts, value_charts
from leakgauge.results.plots.painting import coloured, panels_of
from leakgauge.results.rows import AssessRow, SweepRow, ValueRow


def term_panels(rows: Sequence[AssessRow], unit: str) -> list[Panel]:
    return panels_of(term_charts(rows, unit))


def value_panels(rows: Sequence[ValueRow], unit: str) -> list[Panel]:
    return panels_of(value_charts(rows, unit))


def sweep_panels(rows: Sequence[SweepRow], unit: str) -> list[Panel]:
    varied = [name for name in rows[0].settings if len({row.settings[name] for row in rows}) > 1]
    varied = varied or list(rows[0].settings)[:1]
    if len(varied) == 1:
        return panels_of(sweep_charts(rows, varied[0], unit))
    panels: dict[str, list[SweepRow]] = {}
    for row in rows:
        rest = "".join(f", {name} = {row.settings[name]:g}" for name in varied[2:])
        title = f"{row.protocol}: {row.secret}, {counted(row.measurements, row.items)}{rest}"
        panels.setdefault(title, []).append(row)
    draw = partial(_heat_map, varied[:2], column(rows, "total"), unit)
    return [Panel(title, partial(draw, group)) for title, group in panels.items()]


def _heat_map(
    names: list[str], peers: Floats, unit: str, rows: Sequence[SweepRow], axes: Axes
) -> None:
    (xs, across), (ys, up) = (
        np.unique([row.settings[name] for row in rows], return_inverse=True) for name in names
    )
    totals = np.full((len(ys), len(xs)), np.nan)
    totals[up, across] = column(rows, "total")
    coloured(axes, totals, peers, f"total learning ({unit})", origin="lower", aspect="auto")
    for axis, values, name in ((axes.xaxis, xs, names[0]), (axes.yaxis, ys, names[1])):
        labels = [f"{value:.4g}" for value in values]
        room = min(7, 36 // (max(map(len, labels)) + 1)) if axis is axes.xaxis else 7
        step = -(-len(values) // room)
        axis.set_ticks(range(0, len(values), step), labels[::step])
        axis.set_label_text(plain(name))
