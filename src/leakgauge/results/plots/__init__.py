"""Plots of results. This package's modules import Matplotlib, so import them on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[["Axes"], None]
