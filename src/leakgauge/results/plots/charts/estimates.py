"""Charts for `estimate`."""

import numpy as np

from leakgauge.results.arrays import LearningCurve
from leakgauge.results.plots import BLACK, RED
from leakgauge.results.plots.charts import ZERO, Axis, Bars, Chart, Level, Look, Series
from leakgauge.results.rows import EstimateRow

_BOUND = Look(RED, "--")


def estimation_charts(row: EstimateRow, curve: LearningCurve | None, unit: str) -> list[Chart]:
    learning = Axis(f"held-out learning ({unit})", "linear")
    charts = [_learning_curve(row, curve, learning) if curve else _estimate(row, learning)]
    return [*charts, _columns(row, learning)] if len(row.shown_alone or ()) > 1 else charts


def _learning_curve(row: EstimateRow, curve: LearningCurve, learning: Axis) -> Chart:
    sizes, means, stderr = curve
    band = means - 1.96 * stderr, means + 1.96 * stderr
    line = Series(1.0 * sizes, means, Look.nth(0), "estimate, 95% interval", band)
    return Chart(
        _title(row),
        Axis("rows used for training", "count"),
        learning,
        [line, Level(row.lower_bound, _BOUND, "95% lower bound"), ZERO],
    )


def _estimate(row: EstimateRow, learning: Axis) -> Chart:
    point = Series.of(
        np.zeros(1), [row], "estimate", Look.nth(0, dashes=""), "estimate, 95% interval"
    )
    return Chart(
        _title(row),
        Axis("rows", names=(f"{row.samples:,}",)),
        learning,
        [point, Level(row.lower_bound, _BOUND, "95% lower bound"), ZERO],
    )


def _title(row: EstimateRow) -> str:
    return (
        f"{row.secret}: {'still' if row.still_rising else 'not measurably'} rising with more data"
    )


def _columns(row: EstimateRow, learning: Axis) -> Chart:
    names = tuple(row.shown_alone or ())
    marks: list[Series | Level] = [Level(row.estimate, Look(BLACK, ":"), "all columns"), ZERO]
    for place, field in enumerate(("shown_alone", "hidden_alone")):
        by_column = getattr(row, field) or {}
        y = np.array([by_column.get(name, np.nan) for name in names], float)
        half = 1.96 * np.array([row.stderr.get(f"{field}.{name}", 0.0) for name in names])
        x, look = np.arange(len(names)) + 0.4 * place - 0.2, Look(Look.nth(place).colour, width=0.4)
        marks.append(Bars(x, y, look, field.replace("_", " "), (y - half, y + half)))
    return Chart(f"{row.secret}: where it leaks", Axis("observed", names=names), learning, marks)
