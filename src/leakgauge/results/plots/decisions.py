"""Panels for `compare`, `bounds`, `budget` and `estimate`."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from leakgauge.results.arrays import LearningCurve, Rocs, Searches
from leakgauge.results.plots import BLACK, BLUE, GREEN, GREY, RED, Panel, column, errors, grouped
from leakgauge.results.plots.canvas import count_axis, label_point, legend, plain, style
from leakgauge.results.rows import BoundsRow, BudgetRow, CompareRow, EstimateRow


def comparison_panels(rows: Sequence[CompareRow], curves: Rocs, leak_name: str) -> list[Panel]:
    trade_offs = Panel.for_each(
        ["hoax"], rows, "hoax {}: detection against leak", _trade_off, leak_name
    )
    rocs = Panel.for_each(["hoax"], rows, "hoax {}: the best test's ROC", _roc, curves)
    return [panel for pair in zip(trade_offs, rocs, strict=True) for panel in pair]


def _trade_off(rows: Sequence[CompareRow], leak_name: str, axes: Axes) -> None:
    front = [row for row in rows if row.pareto and row.leak is not None]
    front.sort(key=lambda row: (row.leak, row.best_detection))
    x, y = column(front, "leak"), column(front, "best_detection")
    axes.step(x, y, where="post", color=GREY, linewidth=3, alpha=0.4, label="Pareto front")
    for index, ((protocol,), series) in enumerate(grouped(rows, "protocol").items()):
        x, y = column(series, "leak"), column(series, "best_detection")
        look = style(index, markersize=6, linestyle="none", label=plain(protocol))
        axes.errorbar(x, y, errors(series, "best_detection"), errors(series, "leak"), **look)
        for row, point in zip(series, zip(x, y, strict=True), strict=True):
            if len(series) > 1 and np.isfinite(point).all():
                label_point(
                    axes, f"{row.measurements}", point, (5, -9), fontsize=7, color=look["color"]
                )
    numbered = "; numbers count measurements" * (len(rows) > len(grouped(rows, "protocol")))
    axes.set(
        xlabel=plain(leak_name + numbered, 60),
        ylabel=f"best detection at {100 * rows[0].false_alarm:g}% false alarms",
        ylim=(-0.05, 1.05),
    )
    legend(axes)


def _roc(rows: Sequence[CompareRow], curves: Rocs, axes: Axes) -> None:
    """Each protocol at its most measurements, or one protocol at each of its counts."""
    groups = grouped(rows, "protocol").values()
    longest = [max(group, key=lambda row: row.measurements) for group in groups]
    drawn = rows if len(groups) == 1 else longest
    for index, row in enumerate(drawn):
        rates, power = (x[1:] for x in curves[row.protocol, row.hoax, row.measurements])
        label = plain(f"{row.protocol}, n = {row.measurements}", 28)
        axes.plot(rates, power, **style(index, label=label, markevery=(0.03 * index, 0.2)))
        if row.completeness is not None and row.detection is not None:
            ring = style(index, markersize=9, markerfacecolor="none")
            axes.plot(max(1 - row.completeness, rates[0]), row.detection, **ring)
    if any(row.detection is not None for row in drawn):
        axes.plot([], [], "o", color=BLACK, markerfacecolor="none", label="its accept rule")
    axes.plot(rates, rates, color=GREY, linestyle=":", label="chance")
    axes.set(xscale="log", xlabel="false-alarm rate", ylabel="detection", ylim=(-0.05, 1.05))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}"))
    legend(axes, below=True)


def bounds_panels(rows: Sequence[BoundsRow], unit: str) -> list[Panel]:
    return Panel.for_each(["secret"], rows, "bounds on learning about {}", _bounds, unit)


def _bounds(rows: Sequence[BoundsRow], unit: str, axes: Axes) -> None:
    y, least, most = np.arange(len(rows)), column(rows, "least"), column(rows, "most")
    if np.isfinite(most).any():
        label = f"least to most, doubt {rows[0].doubt:g}"
        axes.hlines(y, least, most, color=BLUE, linewidth=7, alpha=0.45, label=label)
    marks = {"total": ("o", BLACK), "ceiling": ("<", RED), "capacity": ("x", GREEN)}
    for name, (marker, colour) in marks.items():
        if np.isfinite(column(rows, name)).any():
            axes.plot(column(rows, name), y, marker, color=colour, markersize=5, label=name)
    labels = (
        f"{r.protocol}, n = {r.measurements}"
        + f", {r.items} items" * (r.items > 1)
        + ", most = inf" * (r.most == np.inf)
        for r in rows
    )
    axes.set_yticks(y, [plain(label, 22) for label in labels], fontsize=8)
    axes.set(xlabel=f"learning ({unit})", ylim=(len(rows) - 0.5, -0.8 - 0.22 * len(rows)))
    legend(axes, loc="upper center", ncols=2)


def budget_panels(rows: Sequence[BudgetRow], curves: Searches, unit: str) -> list[Panel]:
    return Panel.for_each(["secret"], rows, "budget for {}", _budget, curves, unit)


def _budget(rows: Sequence[BudgetRow], curves: Searches, unit: str, axes: Axes) -> None:
    most = 1
    for index, row in enumerate(rows):
        counts, totals = curves[row.protocol, row.secret, row.items]
        last = row.max_measurements
        allowed = "not reached" if last is None else f"up to {last:,}"
        label = row.protocol + f", {row.items} items" * (row.items > 1) + f": {allowed}"
        axes.plot(counts, totals, label=plain(label), **style(index))
        most = max(most, counts[-1])
    axes.axhline(rows[0].limit, color=BLACK, linestyle="--", label="limit")
    top = 1.05 * axes.dataLim.ymax
    if axes.dataLim.ymin < -top < 0:  # a misled inspector's fall would flatten the crossings
        axes.set_ylim(-top, top)
    count_axis(axes, np.array([1, most]), "measurements")
    axes.set_ylabel(f"total learning ({unit})")
    legend(axes)


def estimation_panels(row: EstimateRow, curve: LearningCurve, unit: str) -> list[Panel]:
    trend = "still" if row.still_rising else "not measurably"
    title = f"{row.secret}: {trend} rising with more data"
    return [Panel(title, partial(_learning_curve, row, curve, unit))]


def _learning_curve(row: EstimateRow, curve: LearningCurve, unit: str, axes: Axes) -> None:
    sizes, means, stderr = curve
    label = "estimate, 95% interval"
    axes.errorbar(sizes, means, 1.96 * stderr, color=BLUE, marker="o", capsize=3, label=label)
    axes.axhline(row.lower_bound, color=RED, linestyle="--", label="95% lower bound")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel="rows used for training", ylabel=f"held-out learning ({unit})", xlim=(0, None))
    legend(axes)
