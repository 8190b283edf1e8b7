"""The four figures of Macdonald and Kemp, with the panels that their captions describe."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from leakgauge.results.details import Simulation
from leakgauge.results.plots import BLUE, GREEN, GREY, RED, Panel, column
from leakgauge.results.plots.canvas import figure_of, label_point, legend, log_beyond
from leakgauge.results.plots.charts.inspections import MEASURES

_AGAINST = {"map_error": ("MAP error", "error"), "span": ("30% span", "span")}
_LINEAR_TO = 10
_MOMENTS = ((1, BLUE, "o"), (10, GREEN, "s"), (100, RED, "^"))
_LOOKS: dict[str, dict[str, Any]] = {
    "learning": {"color": BLUE, "linestyle": "-", "label": MEASURES["learning"]},
    "entropy_drop": {"color": RED, "linestyle": "--", "label": MEASURES["entropy_drop"]},
}


def _as_printed(measure: str, unit: str, panel: Panel, axes: Axes) -> None:
    """On the paper's linear axes."""
    panel.draw(axes)
    axes.set(xscale="linear", yscale="linear", ylabel=f"{measure} ({unit})")
    axes.autoscale_view()


def _scatter(result: Simulation[Any], measure: str, against: str, axes: Axes) -> None:
    (found,) = result.trajectories.values()
    for n, colour, marker in _MOMENTS:
        x, y = getattr(found, against)[:, n - 1], getattr(found, measure)[:, n - 1]
        axes.plot(x, y, marker, color=colour, markersize=2, alpha=0.25, mew=0, rasterized=True)
        axes.plot([], [], marker, color=colour, markersize=5, label=f"after {n}")
    axes.set_xlabel(f"{_AGAINST[against][0]} (units of θ)")
    axes.set_ylabel(f"{MEASURES[measure]} ({result.unit})")
    legend(axes)


def _means(result: Simulation[Any], measures: list[str], against: str, axes: Axes) -> None:
    x = column(result.rows, f"{against}_mean")
    for measure in measures:
        y = column(result.rows, f"{measure}_mean")
        axes.plot(x, y, marker="o", markersize=4, markevery=[0, 9, 99], **_LOOKS[measure])
    rising = (y[-1] - y[0]) * (x[-1] - x[0]) > 0
    for n, _, _ in _MOMENTS:
        label_point(axes, f"after {n}", (x[n - 1], y[n - 1]), (6, -11 if rising else 4), fontsize=8)
    axes.margins(x=0.14, y=0.1)
    name = MEASURES[measures[0]] if len(measures) == 1 else "measure"
    axes.set_xlabel(f"mean {_AGAINST[against][0]} (units of θ)")
    axes.set_ylabel(f"mean {name} ({result.unit})")
    if len(measures) > 1:
        legend(axes)


def _correlations(result: Simulation[Any], against: str, axes: Axes) -> None:
    steps = np.arange(1, len(result.rows) + 1)
    for measure, look in _LOOKS.items():
        field = f"corr_{measure.removesuffix('_drop')}_{_AGAINST[against][1]}"
        axes.plot(steps, column(result.rows, field), **look)
    axes.axhline(0, color=GREY, linewidth=0.8)
    name = f"correlation with the {_AGAINST[against][0]}"
    axes.set(xlabel="measurements", ylabel=name, ylim=(-1.05, 1.05))
    legend(axes, loc="upper right")


def _compare(pair: tuple[Axes, Axes]) -> None:
    """The two measures share a range. A deep fall in one must not flatten the other."""
    ends = np.array([axes.dataLim.intervaly for axes in pair])
    for axes in pair:
        if ends.min() < -2 * _LINEAR_TO:
            log_beyond(axes, _LINEAR_TO)
            axes.yaxis.set_major_locator(FixedLocator([-1000, -300, -100, -30, -10, -5, 0, 5, 10]))
        axes.update_datalim([(0, ends.min()), (0, ends.max())], updatex=False)
        axes.autoscale(axis="y")


def _lettered(title: str, panels: list[Panel]) -> Figure:
    lettered = [Panel(f"{'ABCDEF'[n]}. {name}", draw) for n, (name, draw) in enumerate(panels)]
    figure = figure_of(lettered, title, columns=2)
    for pair in zip(figure.axes[::2], figure.axes[1::2], strict=True):
        if all(axes.get_ylabel().endswith("(bits)") for axes in pair):
            _compare(pair)
    return figure


def paper_figures(open_count: Simulation[Any], misjudged: Simulation[Any]) -> list[Figure]:
    def over_time(result: Simulation[Any]) -> list[Panel]:
        pairs = zip(MEASURES.values(), result._panels(), strict=True)
        return [
            Panel(name.capitalize(), partial(_as_printed, name, result.unit, panel))
            for name, panel in pairs
        ]

    def each_case(result: Simulation[Any], against: str) -> list[Panel]:
        return [
            Panel(f"{name.capitalize()}, each case", partial(_scatter, result, m, against))
            for m, name in MEASURES.items()
        ]

    def relation(against: str) -> list[Panel]:
        return [
            *each_case(open_count, against),
            Panel("The means", partial(_means, open_count, list(MEASURES), against)),
            Panel("The correlation at each step", partial(_correlations, open_count, against)),
        ]

    means = [
        Panel(f"{name.capitalize()}, the mean", partial(_means, misjudged, [m], "map_error"))
        for m, name in MEASURES.items()
    ]
    return [
        _lettered("Figure 1. The two measures against measurements", over_time(open_count)),
        _lettered("Figure 2. The two measures against the MAP error", relation("map_error")),
        _lettered("Figure 3. The two measures against the span", relation("span")),
        _lettered(
            "Figure 4. An inspector who misjudges the key",
            [*over_time(misjudged), *each_case(misjudged, "map_error"), *means],
        ),
    ]
