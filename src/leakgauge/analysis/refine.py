"""How far a result moves when every variable's cells are doubled, and whether that settles it."""

import math
from dataclasses import replace
from typing import Any

from leakgauge.errors import InputError
from leakgauge.inference import method_of
from leakgauge.model.densities import TOO_COARSE, UNCHECKED, UNRESOLVED
from leakgauge.model.parts import Protocol, Variable
from leakgauge.model.procedure import Procedure
from leakgauge.model.study import Study
from leakgauge.model.values import Grid
from leakgauge.results.result import defined
from leakgauge.results.rows import AssessRow

_ROUNDING = 1e-12
_NO_CELLS = "No variable has 'cells', so there is nothing to double, and grid_error says nothing."
_STILL_COARSE = (
    "The doubled cells may be too coarse as well, so doubling has not settled the total, and a "
    "small grid_error may be luck. Use more cells, or leave 'cells' out for a continuous variable."
)
_UNSETTLED = (
    "Doubling the cells has not settled the total, so grid_error is no bound: further doublings "
    "may move it much further. Use more cells, until grid_error is within the tolerance, or "
    "leave 'cells' out for a continuous variable."
)


def _has_cells(variable: Variable) -> bool:
    return isinstance(variable.values, Grid) and variable.values.cells


def refined(study: Study) -> Study:
    def finer(owner: Study | Protocol) -> dict[str, Any]:
        found = dict(owner.variables)
        for name, variable in found.items():
            if not _has_cells(variable):
                continue
            if any(isinstance(given, list | dict) for given in (variable.truth, variable.prior)):
                raise InputError(
                    "refine",
                    f"{name} lists a probability for each cell, so its cells cannot be doubled. "
                    "Use a distribution.",
                )
            found[name] = variable.model_copy(update={"values": variable.values.finer(2)})
        return {"variables": found}

    protocols = {name: p.model_copy(update=finer(p)) for name, p in study.protocols.items()}
    return study.model_copy(update={**finer(study), "protocols": protocols})


def with_grid_error(
    procedure: Procedure, row: AssessRow, finer: AssessRow, tolerance: float
) -> AssessRow:
    change = math.nan if row.total is None or finer.total is None else abs(finer.total - row.total)
    error = math.hypot(row.stderr["total"], finer.stderr["total"])
    warnings = list(row.warnings)
    if not any(map(_has_cells, procedure.variables.values())):
        warnings.append(_NO_CELLS)
    elif change > tolerance + 2 * error or any(UNRESOLVED in w for w in finer.warnings):
        warnings.append(_UNSETTLED)
    elif any(TOO_COARSE in w and UNCHECKED not in w for w in finer.warnings):
        warnings.append(_STILL_COARSE)
    elif change + error <= tolerance:  # the check that those warnings ask for is done
        warnings = [w for w in warnings if TOO_COARSE not in w]
    return replace(
        row,
        grid_error=defined(0.0 if change < _ROUNDING else change),
        stderr={**row.stderr, "grid_error": error},
        method=method_of([row.method, finer.method]),
        warnings=tuple(warnings),
    )
