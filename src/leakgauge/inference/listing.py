"""List a secret's values, from those that its parts have in some states."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leakgauge.model.scenario import TRUTH, Scenario
from leakgauge.model.syntax import Expression
from leakgauge.numerics import Ints, Values, distinct, is_text, locate


def listing_of(
    scenario: Scenario, name: str, parts: Sequence[Expression], values: Sequence[Values]
) -> tuple[dict[str, Any], Ints]:
    """The fields of a `Secret` but for its `logs`, and each state's place among its values."""
    variables, columns, grids = scenario.worlds[TRUTH].variables, list[Values](), []
    widths = []
    for part, x in zip(parts, values, strict=True):
        columns += list(entries := x.reshape(len(x), -1).T)
        variable = variables.get(part.bare_name or "")
        grids += [None if variable is None else variable.points] * len(entries)
        if variable is not None and variable.log_widths is not None:
            widths.append(variable.log_widths[locate(variable.points, x)])
    keys = (  # labels keep their order
        locate(grid, column) if grid is not None and is_text(grid) else column
        for grid, column in zip(grids, columns, strict=True)
    )
    first, index = distinct(keys, len(columns[0]))
    found = tuple(column[first] for column in columns)
    fields: dict[str, Any] = {
        "name": name,
        "parts": found,
        "grid": found[0] if grids[0] is None else grids[0],
    }
    fields |= {"is_row_number": name in scenario.row_numbers}
    fields |= {"log_widths": np.sum(widths, axis=0)[first]} if widths else {}
    return fields | {"is_pattern": any(x.ndim > 1 for x in values)}, index
