"""Charts for `design` and `barrier`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leakgauge.results.arrays import Curve
from leakgauge.results.plots import BLACK, column, grouped
from leakgauge.results.plots.charts import ZERO, Axis, Chart, Look, Series, steps
from leakgauge.results.rows import BarrierRow, DesignRow


def _frontiers(rows: Sequence[Any], name: str) -> Iterator[tuple[Series, list[Any]]]:
    """A line for each protocol and count, and all its rows."""
    groups = grouped(rows, "protocol", "measurements").items()
    for index, ((protocol, n), group) in enumerate(groups):
        met = sorted((row for row in group if row.feasible), key=lambda row: row.required_detection)
        label = f"{protocol}, n = {n:,}" + ": none will do" * (not met)
        look = Look.nth(index, size=5, dashes="-" * (len(met) > 1))
        yield Series.of(column(met, "required_detection"), met, name, look, label), group


def _detection(rows: Sequence[Any]) -> Axis:
    return Axis(f"detection, at {100 * rows[0].false_alarm:g}% false alarms", "linear")


def design_chart(rows: Sequence[DesignRow], leak_name: str) -> Chart:
    marks = []
    for line, group in _frontiers(rows, "leak"):
        short = [row for row in group if not row.feasible]
        look = replace(line.look, dashes="", is_hollow=True)
        marks += [line, Series(column(short, "required_detection"), column(short, "leak"), look)]
    if not all(row.feasible for row in rows):
        marks.append(Series.key(Look(BLACK, "", "o", is_hollow=True), "falls short"))
    return Chart("the least leak for each detection", _detection(rows), Axis(leak_name), marks)


def barrier_charts(
    rows: Sequence[BarrierRow], curves: Sequence[Curve | None], unit: str
) -> list[Chart]:
    lights: dict[str, list[tuple[BarrierRow, Curve]]] = {}
    for row, curve in zip(rows, curves, strict=True):
        if curve is not None:
            title = f"{row.protocol}, n = {row.measurements:,}: the light for {row.secret}"
            lights.setdefault(title, []).append((row, curve))
    floors = (_floors(group, unit) for group in grouped(rows, "secret").values())
    return [*floors, *map(_lights, lights, lights.values())]


def _floors(rows: Sequence[BarrierRow], unit: str) -> Chart:
    marks = []
    for line, (row, *_) in _frontiers(rows, "floor"):
        marks.append(line)
        if row.rule_completeness is not None:
            point = (column([row], name) for name in ("rule_detection", "rule_leak"))
            ring = replace(line.look, dashes="", size=9, is_hollow=True)
            label = f"its rule, {100 * (1 - row.rule_completeness):.2g}% false alarms"
            marks.append(Series(next(point), next(point), ring, label))
    title = f"the least that a light leaks of {rows[0].secret}"
    return Chart(title, _detection(rows), Axis(f"floor ({unit})"), [ZERO, *marks])


def _lights(title: str, lights: Sequence[tuple[BarrierRow, Curve]]) -> Chart:
    marks = []
    for index, (row, curve) in enumerate(lights):
        look = Look.nth(index, marker="", width=1.2)
        order, label = np.argsort(curve.x), f"detection {row.required_detection:g}"
        if len(order) <= 8:
            look = Look.nth(index, dashes="", size=6)
            marks.append(Series(curve.x[order], curve.passes[order], look, label))
        else:
            marks.append(steps(curve.x[order], curve.passes[order], look, label))
    kind = "mean " * (row.measurements > 1) if curve.is_of_reading else "true "
    return Chart(
        title, Axis(kind + curve.name, "linear"), Axis("chance of a pass", "chance"), marks
    )
