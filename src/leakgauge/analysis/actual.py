"""The secrets' actual values in an inspection that has happened."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leakgauge.analysis.request import Request
from leakgauge.caller import checked_choice
from leakgauge.errors import InputError, listed, shown
from leakgauge.files.record import Record
from leakgauge.inference import Secret
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import BELIEF
from leakgauge.model.syntax import normalised
from leakgauge.model.table import as_labels
from leakgauge.model.values import Grid, position_of
from leakgauge.model.variable_law import VariableLaw
from leakgauge.numerics import Ints, Values, is_text, label_of, same


def actual_variables(
    request: Request, protocol: str, record: Record, items: Sequence[Ints], given: Mapping[str, Any]
) -> dict[str, Values]:
    """Each item's value of each variable that is given, or that has a column."""
    truth = request.worlds(protocol)[0]
    lasting = {name: v for name, v in truth.variables.items() if v.scope != "measurement"}
    named = {checked_choice("actual", normalised(name), lasting): v for name, v in given.items()}
    found = {}
    for name, variable in lasting.items():
        text = is_text(variable.points)
        if name in named:
            value = np.array([str(named[name])]) if text else as_labels([named[name]])
            found[name] = np.repeat(_on_grid(variable, value, ["actual"]), len(items))
        if not record.has(name):
            continue
        column = record.values(name, as_typed=text)
        firsts = [int(rows[0]) for rows in items]
        for rows in [np.arange(record.size)] if variable.scope == "class" else items:
            if len(changed := rows[column[rows] != column[rows[0]]]):
                before, after = map(shown, column[[rows[0], changed[0]]].tolist())
                raise InputError(
                    record.place(int(changed[0])),
                    f"{name} changes from {before} to {after}, and it is drawn once for each "
                    f"{variable.scope}. Correct it, or tell the items apart in a column 'item'.",
                )
        values = _on_grid(variable, column[firsts], [record.place(row) for row in firsts])
        if name in found and (found[name] != values).any():
            raise InputError(
                "actual", f"{name} differs from the data's column. Give one of the two."
            )
        found[name] = values
    return found


def _on_grid(variable: VariableLaw, values: Values, places: Sequence[str]) -> Values:
    index = position_of(variable.values, variable.points, values)
    if len(bad := np.flatnonzero(index < 0)):
        grid = variable.values
        raise InputError(
            places[bad[0]],
            f"{variable.name} = {shown(values[bad[0]].item())} is not among its values: "
            f"{repr(grid) if isinstance(grid, Grid) else listed(variable.points.tolist())}. "
            "Give one of them.",
        )
    return variable.points[index]


def actual_secret(
    request: Request, protocol: str, secret: Secret, known: Mapping[str, Values], items: int
) -> Ints | None:
    """The index of each item's actual value, or None if a variable that it needs is not known."""
    truth, parts = request.worlds(protocol)[0], request.parts(secret.name)
    if any(name in truth.variables and name not in known for part in parts for name in part.names):
        return None
    frame, found = Frame(truth.space, known, items), []
    for row in zip(*(frame.spread(frame.merged(part))[:, None] for part in parts), strict=True):
        fits = np.all(list(map(same, secret.parts, row)), axis=0)
        if not fits.any() or secret.logs[BELIEF][fits.argmax()] == -np.inf:
            value = ", ".join(label_of(part.item()) for part in row)
            raise InputError(
                "actual",
                f"the prior rules out {secret.name} = {value}, so the learning is 0/0. "
                "Check the value, or give it some weight in the prior.",
            )
        found.append(fits.argmax())
    return np.array(found)
