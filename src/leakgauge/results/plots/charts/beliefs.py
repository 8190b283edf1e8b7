"""The truth, the prior and any posterior of a secret."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from leakgauge.numerics import Floats, Values, is_text
from leakgauge.results.arrays import (
    AnyDistributions,
    ContinuousDistributions,
    Distributions,
    PatternDistributions,
)
from leakgauge.results.plots import BLACK, BLUE, GREEN, RED
from leakgauge.results.plots.charts import (
    ZERO,
    Axis,
    Bars,
    Chart,
    Level,
    Look,
    Series,
    steps,
    value_axis,
)

_LOOKS = {"prior": Look(RED, "--"), "truth": Look(GREEN, "-."), "posterior": Look(BLUE)}
_MARKERS = {"prior": "s", "truth": "^", "posterior": "o"}
_ACTUAL = Look(BLACK, ":")
_NAMED_ENTRIES = 24


def belief_chart(title: str, name: str, found: AnyDistributions) -> Chart:
    if isinstance(found, PatternDistributions):
        return _pattern(title, name, found)
    if isinstance(found, ContinuousDistributions):
        return (_densities if len(found.entries) == 1 else _intervals)(title, name, found)
    return _chances(title, name, found)


def as_numbers(name: str, found: PatternDistributions, values: Values) -> tuple[str, Floats]:
    """What is averaged for each entry: its value or, for labels, whether it is the very first."""
    first = found.values[0, 0]
    if is_text(found.values):
        return f"chance of {first} in {name}", 1.0 * (values == first)
    return f"mean of {name}", values.astype(float)


def _shown(found: AnyDistributions) -> Iterator[tuple[str, Any, Look]]:
    for label, look in _LOOKS.items():
        if (own := getattr(found, label)) is not None:
            yield label, own, look


def _chances(title: str, name: str, found: Distributions) -> Chart:
    (axis, x), curves = value_axis(found.values, name), [*_shown(found)]
    marks: list[Series | Level] = [ZERO]
    order = np.argsort(x)
    for place, (label, chances, look) in enumerate(curves):
        if len(x) <= 8:
            look = Look(look.colour, width=0.8 / len(curves), is_hollow=label == "prior")
            beside = x + look.width * (place - (len(curves) - 1) / 2)
            marks.append(Bars(beside, chances, look, label))
        else:
            marks.append(steps(x[order], chances[order], look, label))
    if found.actual is not None:
        marks.append(Level(x[found.values.index(found.actual)], _ACTUAL, "actual value", "x"))
    return Chart(title, axis, Axis(f"probability of {name}", "linear"), marks)


def _pattern(title: str, name: str, found: PatternDistributions) -> Chart:
    label, numbers = as_numbers(name, found, found.values)
    x = np.arange(float(len(numbers)))
    marks: list[Series | Level] = [
        Level(end, ZERO.look) for end in (float(numbers.min()), float(numbers.max()))
    ]
    for role, chances, look in _shown(found):
        marks.append(steps(x, (chances * numbers).sum(axis=1), look, role))
    if found.actual is not None:
        actual = as_numbers(name, found, found.actual)[1]
        marks.append(Series(x, actual, Look(BLACK, "", "o", size=2), "actual value"))
    return Chart(title, Axis(f"entry of {name}", "index"), Axis(label, "linear"), marks)


def _densities(title: str, name: str, found: ContinuousDistributions) -> Chart:
    marks: list[Series | Level] = [ZERO]
    for label, look in _LOOKS.items():
        if label in found.densities:
            marks.append(Series(*found.densities[label], look, label))
        elif (draws := getattr(found, label)) is not None:
            marks += [Level(value, look, label, "x") for value in np.unique(draws).tolist()]
    if found.actual is not None:
        marks.append(Level(found.actual[0], _ACTUAL, "actual value", "x"))
    return Chart(title, Axis(name, "linear"), Axis(f"density of {name}", "linear"), marks)


def _intervals(title: str, name: str, found: ContinuousDistributions) -> Chart:
    """Entries may have any units, so each is measured in its prior's."""
    low, centre, high = np.quantile(found.prior, [0.16, 0.5, 0.84], axis=0)
    scale, x = np.where(high > low, (high - low) / 2, 1), np.arange(float(len(found.entries)))
    shown, marks = [*_shown(found)], []
    for place, (label, draws, look) in enumerate(shown):
        ends = (np.quantile(draws, [0.05, 0.5, 0.95], axis=0) - centre) / scale
        beside = x + 0.22 * (place - (len(shown) - 1) / 2)
        look = replace(look, dashes="", marker=_MARKERS[label], size=3)
        marks.append(Series(beside, ends[1], look, label, (ends[0], ends[2])))
    if found.actual is not None:
        across = np.add.outer(x, [-0.4, 0.4, np.nan]).ravel()
        actual = np.repeat((found.actual - centre) / scale, 3)
        marks.append(Series(across, actual, _ACTUAL, "actual value"))
    names = found.entries if len(x) <= _NAMED_ENTRIES else ()
    axis = Axis(f"entries of {name}: medians and 90% ranges", "index", names)
    return Chart(title, axis, Axis("prior's spreads from its median", "linear"), marks)
