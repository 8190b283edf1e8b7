"""Panels for `design` and `barrier`, and for the range of a hoax."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from leakgauge.numerics import Floats
from leakgauge.results.arrays import Curve, HoaxRange, Ranges
from leakgauge.results.plots import BLACK, BLUE, Panel, column, errors, grouped
from leakgauge.results.plots.canvas import legend, plain, style
from leakgauge.results.rows import BarrierRow, DesignRow


def _frontier(rows: Sequence[Any], name: str, axes: Axes) -> list[tuple[Any, dict[str, Any]]]:
    """A line for each protocol and count. Gives each one's first row and look."""
    drawn = []
    for index, ((protocol, n), group) in enumerate(
        grouped(rows, "protocol", "measurements").items()
    ):
        met = sorted((row for row in group if row.feasible), key=lambda row: row.required_detection)
        label = plain(f"{protocol}, n = {n:,}" + ": none will do" * (not met), 34)
        look = style(index, markersize=5)
        x, y = column(met, "required_detection"), column(met, name)
        axes.plot(x, y, label=label, **look)
        if (half := errors(met, name)).any():
            axes.errorbar(x, y, half, color=look["color"], linestyle="none")
        drawn.append((group[0], look))
    axes.set_xlabel(f"required detection, at {100 * rows[0].false_alarm:g}% false alarms")
    return drawn


def design_panels(rows: Sequence[DesignRow], leak_name: str) -> list[Panel]:
    return [Panel("the least leak for each detection", partial(_designs, rows, leak_name))]


def _designs(rows: Sequence[DesignRow], leak_name: str, axes: Axes) -> None:
    drawn = _frontier(rows, "leak", axes)
    groups = grouped(rows, "protocol", "measurements").values()
    for (_, look), group in zip(drawn, groups, strict=True):
        short = [row for row in group if not row.feasible]
        x, y = column(short, "required_detection"), column(short, "leak")
        axes.plot(x, y, "x", color=look["color"])
    if not all(row.feasible for row in rows):
        axes.plot([], [], "x", color=BLACK, label="falls short")
    axes.set_ylabel(plain(leak_name))
    legend(axes, below=True)


def barrier_panels(
    rows: Sequence[BarrierRow], curves: Sequence[Curve | None], unit: str
) -> list[Panel]:
    panels = Panel.for_each(["secret"], rows, "the least that a light leaks of {}", _floors, unit)
    lights: dict[str, list[tuple[BarrierRow, Curve]]] = {}
    for row, curve in zip(rows, curves, strict=True):
        if curve is not None:
            title = f"{row.protocol}, n = {row.measurements:,}: the light for {row.secret}"
            lights.setdefault(title, []).append((row, curve))
    return panels + [Panel(title, partial(_lights, own)) for title, own in lights.items()]


def _floors(rows: Sequence[BarrierRow], unit: str, axes: Axes) -> None:
    for row, look in _frontier(rows, "floor", axes):
        if row.rule_leak is not None and row.rule_completeness is not None:
            ring = {**look, "markersize": 9, "markerfacecolor": "none", "linestyle": "none"}
            label = f"its rule, {100 * (1 - row.rule_completeness):.2g}% false alarms"
            axes.plot(row.rule_detection, row.rule_leak, label=label, **ring)
    met = [row for row in rows if row.feasible]
    x, top, gap = (column(met, name) for name in ("required_detection", "floor", "gap"))
    if (gap > 1e-3).any():
        axes.vlines(x, top - gap, top, color=BLUE, alpha=0.3, linewidth=5, label="gap")
    axes.set_ylabel(f"floor ({unit})")
    legend(axes, below=True)


def _lights(lights: Sequence[tuple[BarrierRow, Curve]], axes: Axes) -> None:
    for index, (row, curve) in enumerate(lights):
        look = style(index, label=f"detection {row.required_detection:g}")
        look["marker"] = look["marker"] if len(curve.x) <= 30 else None
        axes.plot(curve.x, curve.passes, drawstyle="steps-mid", linewidth=1.2, **look)
    kind = ("mean " * (row.measurements > 1)) if curve.is_of_reading else "true "
    axes.set(xlabel=plain(kind + curve.name), ylabel="chance of a pass", ylim=(-0.05, 1.05))
    legend(axes, below=True)


def range_panels(ranges: Ranges) -> list[Panel]:
    """Each protocol at its most measurements, or one protocol at each of its counts."""
    protocols = {protocol for protocol, _, _ in ranges}
    most = {p: max(n for own, _, n in ranges if own == p) for p in protocols}
    by_hoax: dict[str, dict[str, HoaxRange]] = {}
    for (protocol, hoax, n), members in ranges.items():
        if len(protocols) == 1 or n == most[protocol]:
            by_hoax.setdefault(hoax, {})[f"{protocol}, n = {n:,}"] = members
    return [
        Panel(f"hoax {hoax}: detection across its range", partial(_range, lines))
        for hoax, lines in by_hoax.items()
    ]


def _range(lines: dict[str, HoaxRange], axes: Axes) -> None:
    """Along the `any` of numbers that has most values, with the least over the others."""
    first = next(iter(lines.values()))
    name = max(first.numbers, key=lambda key: len({*first.numbers[key]}), default=None)
    x, index = np.unique(
        first.numbers[name] if name else range(len(first.names)), return_inverse=True
    )

    def least(chances: Floats) -> Floats:
        np.minimum.at(found := np.ones(len(x)), index, chances)
        return found

    for place, (label, members) in enumerate(lines.items()):
        look = style(place, markevery=max(len(x) // 10, 1))
        axes.plot(x, least(members.best_detection), label=plain(label, 28), **look)
        if members.detection is not None:
            axes.plot(x, least(members.detection), "--", markerfacecolor="none", **look)
    if any(members.detection is not None for members in lines.values()):
        axes.plot([], [], "--", color=BLACK, label="its accept rule")
    if name is None and len(x) <= 8:
        axes.set_xticks(x, [plain(each, 18) for each in first.names], rotation=30, ha="right")
    if name and x[0] > 0 and x[-1] >= 100 * x[0]:
        axes.set_xscale("log")
    others = "; the least over the rest" * (len(x) < len(index))
    axes.set(xlabel=plain((name or "member") + others), ylabel="best detection", ylim=(-0.05, 1.05))
    legend(axes, below=True)
