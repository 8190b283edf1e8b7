"""Charts for `estimate`."""

from leakgauge.results.arrays import LearningCurve
from leakgauge.results.plots import RED
from leakgauge.results.plots.charts import ZERO, Axis, Chart, Level, Look, Series
from leakgauge.results.rows import EstimateRow


def estimation_charts(row: EstimateRow, curve: LearningCurve | None, unit: str) -> list[Chart]:
    return [_learning_curve(row, curve, unit)] if curve else []


def _learning_curve(row: EstimateRow, curve: LearningCurve, unit: str) -> Chart:
    sizes, means, stderr = curve
    band = means - 1.96 * stderr, means + 1.96 * stderr
    line = Series(1.0 * sizes, means, Look.nth(0), "estimate, 95% interval", band)
    return Chart(
        f"{row.secret}: {'still' if row.still_rising else 'not measurably'} rising with more data",
        Axis("rows used for training", "count"),
        Axis(f"held-out learning ({unit})", "linear"),
        [line, Level(row.lower_bound, Look(RED, "--"), "95% lower bound"), ZERO],
    )
