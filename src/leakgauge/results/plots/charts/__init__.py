"""Charts as data. Matplotlib paints them for the commands, and the report writes them as SVG.

Nothing here imports Matplotlib, which would take longer than the rest of a report's drawing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from leakgauge.numerics import Floats, label_of
from leakgauge.results.plots import BLACK, GREY, column, errors, style

_FEW_VALUES = 8


@dataclass(frozen=True)
class Look:
    """In Matplotlib's notation. With no `dashes` there is no line."""

    colour: str = BLACK
    dashes: str = "-"
    marker: str = ""
    width: float = 1.5
    size: float = 4
    is_hollow: bool = False
    opacity: float = 1

    @staticmethod
    def nth(index: int, **changes: Any) -> "Look":
        own = style(index)
        return replace(Look(own["color"], marker=own["marker"]), **changes)


@dataclass(frozen=True, eq=False)
class Series:
    """Points, joined or not. NaN is left out; with no points, it is only a line of the legend."""

    x: Floats
    y: Floats
    look: Look
    label: str = ""
    band: tuple[Floats, Floats] | None = None
    """The lower and upper ends of a shaded band, or of error bars if there is no line."""
    x_errors: Floats | None = None
    tags: Sequence[str] = ()
    """A text beside each point."""

    @staticmethod
    def of(x: Floats, rows: Sequence[Any], name: str, look: Look, label: str = "") -> "Series":
        """A field of some rows, with its 95% interval."""
        y, half = column(rows, name), errors(rows, name)
        return Series(x, y, look, label, (y - half, y + half) if half.any() else None)

    @staticmethod
    def key(look: Look, label: str) -> "Series":
        return Series(np.empty(0), np.empty(0), look, label)

    @property
    def marked(self) -> slice:
        """The points that get a marker: on a long line, only some."""
        return slice(None, None, len(self.x) // 10 if self.look.dashes and len(self.x) > 24 else 1)


@dataclass(frozen=True, eq=False)
class Bars(Series):
    """From 0 to `y`. The look's width is theirs, and a hollow one is only tinted."""


@dataclass(frozen=True)
class Level:
    """A line across the whole chart."""

    value: float
    look: Look
    label: str = ""
    axis: Literal["x", "y"] = "y"


ZERO = Level(0, Look(GREY, width=0.8))


@dataclass(frozen=True)
class Axis:
    """Axes with the same label and kind get one scale.

    An "amount" is logarithmic if it spans decades, and so is a "count", which is whole. An "index"
    is whole too, and a "chance" runs from 0 to 1. With `names`, the places are 0, 1, 2 and so on.
    """

    label: str
    kind: Literal["amount", "count", "index", "chance", "linear", "log"] = "amount"
    names: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    x: Axis
    y: Axis
    marks: Sequence[Series | Level]


def counted(measurements: int, items: int = 1) -> str:
    text = f"{measurements:,} measurement{'s' * (measurements > 1)}"
    return f"{items:,} items, {text} each" if items > 1 else text


def value_axis(values: Sequence[float | str], label: str) -> tuple[Axis, Floats]:
    """For a secret's values, and the place of each. Labels, or a few numbers, are spaced evenly."""
    if not isinstance(values[0], str) and len(values) > _FEW_VALUES:
        return Axis(label), np.array(values, float)
    return Axis(label, names=tuple(map(label_of, values))), np.arange(float(len(values)))


def steps(x: Floats, y: Floats, look: Look, label: str) -> Series:
    """Level about each point, as for probabilities."""
    edges = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]])
    return Series(np.repeat(edges, 2)[1:-1], np.repeat(y, 2), look, label)
