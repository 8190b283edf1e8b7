"""Panels for `simulate` and `observe`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from leakgauge import limits
from leakgauge.results.arrays import AnyDistributions, PatternDistributions, Trajectories
from leakgauge.results.plots import BLACK, BLUE, GREY, RED, Panel, grouped
from leakgauge.results.plots.canvas import count_axis, legend, log_beyond, plain
from leakgauge.results.plots.charts.beliefs import belief_chart
from leakgauge.results.plots.charts.from_rows import (
    posterior_chart,
    summary_charts,
    trajectories_of,
)
from leakgauge.results.plots.charts.inspections import (
    MEASURES,
    history_chart,
    prior_level,
    spread_charts,
)
from leakgauge.results.plots.charts.scales import scales_of
from leakgauge.results.plots.painting import panels_of
from leakgauge.results.plots.patterns import draw_posterior
from leakgauge.results.rows import CaseRow, ObserveRow


def draw_cases(
    found: Trajectories, measure: str, amount: str, linear_to: float, axes: Axes
) -> None:
    values = getattr(found, measure)
    if np.isnan(values).all():
        axes.text(0.5, 0.5, "not known", ha="center", color=GREY, transform=axes.transAxes)
        axes.set_axis_off()
        return
    steps, drawn = np.arange(1, values.shape[1] + 1), values[: limits.PLOTTED_CASES]
    drawn = np.where(np.isfinite(drawn), drawn, np.nan)
    dot = "o" if len(steps) == 1 else None
    faint = float(np.clip(100 / len(drawn), 0.12, 0.9))
    lines = np.stack(np.broadcast_arrays(steps, drawn), axis=2)
    axes.add_collection(
        LineCollection(list(lines), color="#b0b0b0", alpha=faint, linewidth=0.5, rasterized=True)
    )
    if dot:
        axes.plot(lines[:, 0, 0], drawn, "_", color=GREY, alpha=faint, rasterized=True)
    label = "each case" if len(drawn) == len(values) else f"{len(drawn):,} of the cases"
    axes.plot([], [], color=GREY, linewidth=0.8, label=label)
    bold = partial(axes.plot, steps, linewidth=2, marker=dot)
    with np.errstate(invalid="ignore"):
        bold(values.mean(axis=0), color=BLUE, label="mean")
        bold(np.median(values, axis=0), color=RED, linestyle="--", label="median")
    level, label = prior_level(found, measure)
    if np.isfinite(level):
        axes.axhline(level, color=BLACK, linestyle="-.", linewidth=1, label=label)
    count_axis(axes, steps, found.step_name)
    axes.set_ylabel(plain(amount))
    if linear_to < np.inf:
        log_beyond(axes, linear_to)
    axes.autoscale_view()
    legend(axes, below=True)


def simulation_panels(
    trajectories: Mapping[tuple[str, str], Trajectories], unit: str
) -> list[Panel]:
    """All panels of a secret bear one label, and so share a range."""
    charts = spread_charts(trajectories, unit)
    turns = {c.y.label: y.linear_to for c, (_, y) in zip(charts, scales_of(charts), strict=True)}
    panels = []
    for (protocol, secret), found in trajectories.items():
        amount = f"{unit} about {secret}"
        for measure, name in MEASURES.items():
            draw = partial(draw_cases, found, measure, amount, turns.get(amount, np.inf))
            panels.append(Panel(f"{protocol}: {secret}, {name}", draw))
    return panels


def step_panels(rows: Sequence[Any], unit: str) -> list[Panel]:
    """For a simulation of which only the rows are left."""
    if isinstance(rows[0], CaseRow):
        return simulation_panels(trajectories_of(rows), unit)
    return panels_of(summary_charts(rows, unit))


def observation_panels(
    rows: Sequence[ObserveRow], distributions: Mapping[str, AnyDistributions], unit: str
) -> list[Panel]:
    groups, panels = grouped(rows, "secret").values(), []
    histories = panels_of([history_chart(group, unit) for group in groups])
    for group, history in zip(groups, histories, strict=True):
        secret, found = group[0].secret, distributions.get(group[0].secret)
        several = group[0].item != group[-1].item
        title = f"beliefs about {secret}" + f", after item {group[-1].item}" * several
        if found is None:
            panels += [*panels_of([posterior_chart(title, group[-1])]), history]
        elif (
            isinstance(found, PatternDistributions) and found.shape and found.posterior is not None
        ):
            panels += [Panel(title, partial(draw_posterior, secret, found)), history]
        else:
            panels += [*panels_of([belief_chart(title, secret, found)]), history]
    return panels
