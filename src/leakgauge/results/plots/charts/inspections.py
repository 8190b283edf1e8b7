"""Charts for `simulate` and `observe`."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from leakgauge.results.arrays import Trajectories
from leakgauge.results.plots import BLACK, BLUE, GREEN, GREY, RED, column
from leakgauge.results.plots.charts import ZERO, Axis, Chart, Level, Look, Series
from leakgauge.results.rows import ObserveRow

MEASURES = {"learning": "learning", "entropy_drop": "entropy drop"}
_LOOKS = {
    "learning": Look(BLUE, "-", "o"),
    "class_learning": Look(GREEN, "-.", "^"),
    "entropy_drop": Look(RED, "--", "s"),
}
_SINGLE_CASES = 8


def prior_level(found: Trajectories, measure: str) -> tuple[float, str]:
    """What a measure is set against, and its name."""
    if measure == "learning":
        return found.initial_inaccuracy, "the prior's KL divergence"
    return found.prior_entropy, "the prior's entropy"


def spread_charts(trajectories: Mapping[tuple[str, str], Trajectories], unit: str) -> list[Chart]:
    """The cases as a band and a few lines, which is far smaller than a line for each."""
    return [
        _spread(f"{protocol}: {secret}, {name}", found, measure, f"{unit} about {secret}")
        for measure, name in MEASURES.items()
        for (protocol, secret), found in trajectories.items()
        if not np.isnan(getattr(found, measure)).all()
    ]


def _spread(title: str, found: Trajectories, measure: str, amount: str) -> Chart:
    values = getattr(found, measure)
    x, dot = np.arange(1.0, values.shape[1] + 1), "o" * (values.shape[1] == 1)
    ranked, out = np.sort(values, axis=0), len(values) // 20
    with np.errstate(invalid="ignore"):
        mean, median = values.mean(axis=0), np.median(values, axis=0)
    thin = Look(GREY, marker=dot, width=0.6, size=2)
    marks: list[Series | Level] = [ZERO]
    marks += [Series(x, case, thin, "some cases") for case in values[:_SINGLE_CASES]]
    band = ranked[out], ranked[-1 - out]
    marks.append(Series(x, median, Look(RED, "--", dot, 2), "median, and 90% of cases", band))
    note = " (not finite)" * (not np.isfinite(mean).all())
    marks.append(Series(x, mean, Look(BLUE, "-", dot, 2), "mean" + note))
    level, label = prior_level(found, measure)
    if np.isfinite(level):
        marks.append(
            Level(level, Look(BLACK, "-." if measure == "learning" else ":", width=1), label)
        )
    return Chart(title, Axis(found.step_name, "count"), Axis(amount), marks)


def history_chart(rows: Sequence[ObserveRow], unit: str) -> Chart:
    added = (b.measurements - a.measurements * (a.item == b.item) for a, b in pairwise(rows))
    x = np.cumsum([rows[0].measurements, *added], dtype=float)
    lines = [
        Series(x, values, look, name.replace("_", " "))
        for name, look in _LOOKS.items()
        if np.isfinite(values := column(rows, name)).any()
    ]
    along = "measurements" + ", over all items" * (rows[0].item != rows[-1].item)
    axes = Axis(along, "count"), Axis(f"learning ({unit})")
    return Chart(f"learning about {rows[0].secret}", *axes, [*lines, ZERO])
