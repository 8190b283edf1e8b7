"""Plots of results. Matplotlib is imported only when this package is."""

import os
from typing import Any

from matplotlib.figure import Figure

from leakgauge.errors import InputError
from leakgauge.results.details import Budget, Comparison, Estimation, Observation, Simulation
from leakgauge.results.plots import averages, decisions, inspections
from leakgauge.results.plots.canvas import Panel, figure_of, save
from leakgauge.results.result import Result
from leakgauge.results.rows import AssessRow, BoundsRow, SweepRow, ValueRow


def panels_of(result: Result[Any]) -> list[Panel]:
    match result, result.rows[0] if result.rows else None:
        case Simulation() as simulation, _:
            return inspections.simulation_panels(simulation)
        case Observation() as observation, _:
            return inspections.observation_panels(observation)
        case Comparison() as comparison, _:
            return decisions.comparison_panels(comparison)
        case Budget() as budget, _:
            return decisions.budget_panels(budget)
        case Estimation() as estimation, _:
            return decisions.estimation_panels(estimation)
        case _, BoundsRow():
            return decisions.bounds_panels(result.rows, result.unit)
        case _, SweepRow():
            return averages.sweep_panels(result.rows, result.unit)
        case _, ValueRow():
            return averages.value_panels(result.rows, result.unit)
        case _, AssessRow():
            return averages.term_panels(result.rows, result.unit)
    raise InputError("plot", "this result has nothing to draw. Print it instead.")


def plot(result: Result[Any], path: str | os.PathLike[str] | None) -> Figure:
    in_pairs = isinstance(result, Simulation | Observation | Comparison)
    figure = figure_of(panels_of(result), result.title, 2 if in_pairs else None)
    if path is not None:
        save(figure, path)
    return figure
