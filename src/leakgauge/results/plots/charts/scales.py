"""The range, spacing and ticks of an axis. Charts that are compared get the same."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge.numerics import Floats
from leakgauge.results.plots.charts import Axis, Bars, Chart, Level

_NEGLIGIBLE = 1e-4
"""Beside a 0, amounts below this share of the largest get no decades of their own."""
_MARGIN = 0.06


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    linear_to: float = math.inf
    """Logarithmic beyond this distance from 0, which takes the room of one decade."""
    ticks: tuple[tuple[float, str], ...] = ()

    def shares(self, values: Floats | float) -> Floats:
        """How far along the axis each value lies, from 0 to 1."""
        low, high = _stretched(np.array([self.low, self.high]), self.linear_to)
        found: Floats = (_stretched(np.asarray(values, float), self.linear_to) - low) / (high - low)
        return found

    def named(self, label: str) -> str:
        return label if self.linear_to == math.inf else f"{label}, log scale"


def scales_of(charts: Sequence[Chart]) -> list[tuple[Scale, Scale]]:
    """For each chart's x and y."""
    held: dict[Axis, list[tuple[Floats, Floats]]] = {}
    for chart in charts:
        held.setdefault(chart.x, []).extend(_held(chart, "x"))
        held.setdefault(chart.y, []).extend(_held(chart, "y"))
    scales = {}
    for axis, pairs in held.items():
        values, reach = (np.hstack([[], *(pair[i] for pair in pairs)]) for i in (0, 1))
        scales[axis] = _fitted(axis, values[np.isfinite(values)], reach[np.isfinite(reach)])
    return [(scales[chart.x], scales[chart.y]) for chart in charts]


def linear_to(values: Floats, is_from_zero: bool = False) -> float:
    """Where a scale for these values turns logarithmic: 0 if it always is, inf if never.

    They must span a factor of 30 and crowd the low end. An even grid from 1 to 1000 does not.
    """
    sizes = np.abs(values[np.isfinite(values)])
    top = sizes.max(initial=0)
    is_positive = (
        not is_from_zero and bool((values > 0).all()) and sizes.min(initial=1) > top / 1e12
    )
    sizes = np.unique(sizes[sizes > top * (0 if is_positive else _NEGLIGIBLE)])
    if not sizes.size or top < 30 * sizes[0] or sizes[(len(sizes) - 1) // 4] > top / 10:
        return math.inf
    # Values of both signs pass through 0 by chance, so their smallest says nothing.
    least = sizes[(len(sizes) - 1) // 3] if (values < 0).any() else sizes[0]
    return 0.0 if is_positive else 10.0 ** math.floor(math.log10(least) + 0.5)


def _held(chart: Chart, side: str) -> Iterator[tuple[Floats, Floats]]:
    """Each mark's values, and what else must be in view."""
    none = np.empty(0)
    for mark in chart.marks:
        if isinstance(mark, Level):
            if mark.axis == side:
                yield none, np.array([mark.value], float)
        elif side == "x":
            half = 0.0 if mark.x_errors is None else mark.x_errors
            yield mark.x, np.hstack([mark.x - half, mark.x + half])
        else:
            reach = np.hstack([[0.0] * isinstance(mark, Bars), *(mark.band or ())])
            is_noise = (mark.band[0] < 0) & (mark.band[1] > 0) if mark.band else False
            yield np.where(is_noise, 0.0, mark.y), np.hstack([reach, mark.y])


def _fitted(axis: Axis, values: Floats, reach: Floats) -> Scale:
    if axis.names:
        return Scale(-0.6, len(axis.names) - 0.4, ticks=tuple(enumerate(axis.names)))
    if axis.kind == "chance":
        return Scale(-0.05, 1.05, ticks=_labelled(np.linspace(0, 1, 6)))
    ends = np.hstack([values, reach]) if values.size + reach.size else np.zeros(1)
    low, high, turn = float(ends.min()), float(ends.max()), math.inf
    if axis.kind == "log" or (axis.kind == "count" and high >= 20 * low > 0):
        turn = 0.0
    elif axis.kind == "amount":
        turn = linear_to(values, is_from_zero=low <= 0)
    is_whole = axis.kind in ("count", "index")
    if high - low <= 1e-9 * max(abs(low), abs(high), 1e-3):  # one value, or rounding about it
        half = 1.0 if is_whole or abs(low) < 1e-11 else abs(low) / 2
        low, high = (0.0, 1.0) if abs(low) < 1e-11 else (low - half, high + half)
    start, end = _stretched(np.array([low, high]), turn)
    margin = _MARGIN * (end - start)
    wide = _unstretched(np.array([start - margin, end + margin]), turn)
    low, high = wide.tolist()
    ticks = _even(low, high, is_whole) if turn == math.inf else _decades(low, high, turn)
    return Scale(low, high, turn, _labelled(ticks))


def _stretched(values: Floats, turn: float) -> Floats:
    if turn == math.inf:
        return values
    with np.errstate(divide="ignore", invalid="ignore"):
        if turn == 0:
            return np.log10(values)
        size = np.abs(values) / turn
        return np.where(size <= 1, values / turn, np.sign(values) * (1 + np.log10(size)))


def _unstretched(places: Floats, turn: float) -> Floats:
    if turn in (0, math.inf):
        return 10**places if turn == 0 else places
    size = np.abs(places)
    return turn * np.where(size <= 1, places, np.sign(places) * 10 ** (size - 1))


def _even(low: float, high: float, is_whole: bool) -> Floats:
    """Fewer where their labels are long."""
    for most in (7, 5, 3):
        least = max((high - low) / most, float(is_whole))
        power = 10.0 ** math.floor(math.log10(least))
        step = next(n * power for n in (1, 2, 5, 10) if n * power >= least)
        ticks = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1.0)
        if len(ticks) * max((len(text) + 1 for _, text in _labelled(ticks)), default=0) <= 40:
            break
    return ticks


def _decades(low: float, high: float, turn: float) -> Floats:
    top = math.floor(math.log10(max(high, -low)))
    powers = np.arange(math.floor(math.log10(turn or low) + 1e-9), top + 1.0)
    for every in range(1, len(powers) + 1):
        sizes = 10 ** powers[::-1][::every]
        if turn == 0 and high < 100 * low:
            sizes = np.outer(sizes, [1, 3]).ravel()
        ticks = np.sort(np.hstack([sizes, -sizes, 0.0]) if turn else sizes)
        ticks = ticks[(low <= ticks) & (ticks <= high)]
        if len(ticks) <= 7:
            break
    return ticks


def _labelled(ticks: Floats) -> tuple[tuple[float, str], ...]:
    def text(tick: float) -> str:
        if tick and not 1e-4 <= abs(tick) * (1 + 1e-9) < 1e6:
            digits, power = f"{tick:.11e}".split("e")
            return f"{float(digits):.12g}e{int(power)}"
        return f"{tick + 0.0:,.12g}"

    return tuple((tick, text(tick).replace("-", "\N{MINUS SIGN}")) for tick in ticks.tolist())
