"""What panels are made of. The package's modules import Matplotlib, so import them on first use."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from leakgauge.numerics import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which survives colour blindness; markers and dashes repeat the message.
BLUE, RED, GREEN, BLACK, GREY = "#0072B2", "#D55E00", "#009E73", "#000000", "#999999"
_COLOURS = (BLUE, RED, GREEN, "#CC79A7", "#E69F00", "#56B4E9", BLACK)
_MARKERS = "os^DvPX*"
_T = TypeVar("_T")


class Panel(NamedTuple):
    title: str
    draw: Callable[["Axes"], None]

    @staticmethod
    def for_each(
        names: list[str], rows: Iterable[Any], title: str, draw: Callable[..., None], *more: Any
    ) -> list["Panel"]:
        """One for each group of rows with equal fields `names`, which fill the title in."""
        groups = grouped(rows, *names).items()
        return [Panel(title.format(*key), partial(draw, group, *more)) for key, group in groups]


def style(index: int, **changes: Any) -> dict[str, Any]:
    colour, marker = _COLOURS[index % len(_COLOURS)], _MARKERS[index % len(_MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 4, **changes}


def grouped(rows: Iterable[_T], *names: str) -> dict[tuple[Any, ...], list[_T]]:
    groups: dict[tuple[Any, ...], list[_T]] = {}
    for row in rows:
        groups.setdefault(tuple(getattr(row, name) for name in names), []).append(row)
    return groups


def column(rows: Sequence[Any], name: str) -> Floats:
    """A field's values, with NaN where they cannot be drawn."""
    values = np.array([getattr(row, name) for row in rows], float)
    return np.where(np.isfinite(values), values, np.nan)


def errors(rows: Sequence[Any], name: str) -> Floats:
    """Half the width of the 95% interval."""
    return np.array([1.96 * row.stderr.get(name, 0.0) for row in rows])
