"""The secrets' actual values in an inspection that has happened."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leakgauge.analysis.letter_case import as_in_study
from leakgauge.analysis.observed import one_for_each
from leakgauge.analysis.request import Request
from leakgauge.caller import checked_choice
from leakgauge.errors import InputError, listed, shown
from leakgauge.files.record import Record
from leakgauge.inference import ContinuousSecret, Secret
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import BELIEF
from leakgauge.model.syntax import normalised
from leakgauge.model.table import Constant, Table, as_labels
from leakgauge.model.values import Grid, Range, position_of
from leakgauge.model.variable_law import VariableLaw
from leakgauge.numerics import Ints, Values, is_text, joined_labels, same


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
            value = as_in_study(truth, name, _given(variable, named[name], truth.base.constants))
            found[name] = np.repeat(_on_grid(variable, value, ["actual"]), len(items), axis=0)
        if not record.has(name):
            continue
        rows = record.filled(name) if truth.stages else np.arange(record.size)
        part = record.take(rows) if 0 < len(rows) < record.size else record
        if variable.size:
            column = part.readings(name, variable.size, text)
        else:
            column = part.values(name, as_typed=text)
        column = as_in_study(truth, name, column)
        firsts = one_for_each(record, name, variable.scope, column, rows, items)
        values = _on_grid(variable, column[firsts], [record.place(row) for row in rows[firsts]])
        if name in found and (found[name] != values).any():
            raise InputError(
                "actual", f"{name} differs from the data's column. Give one of the two."
            )
        found[name] = values
    return found


def _given(variable: VariableLaw, given: Any, constants: Mapping[str, Constant]) -> Values:
    """One row. A vector is its entries, text with commas between them, or a constant's name."""
    if variable.size and isinstance(given, str):
        table = constants.get(normalised(given))
        parts = given.strip().removeprefix("[").removesuffix("]").split(",")
        given = table.values if isinstance(table, Table) else [x.strip() for x in parts]
    entries = np.ravel(given).tolist() if variable.size else [given]
    if len(entries) != (variable.size or 1):
        raise InputError(
            "actual",
            f"gives {len(entries):,} for the {variable.size:,} entries of {variable.name}. Give "
            "them all, with commas between, or the name of a constant or data table that has them.",
        )
    numbers = (float(x) if isinstance(x, bool) else x for x in entries)
    values = np.array(list(map(str, entries))) if is_text(variable.points) else as_labels(numbers)
    return values[None] if variable.size else values


def _on_grid(variable: VariableLaw, values: Values, places: Sequence[str]) -> Values:
    grid, index = variable.values, position_of(variable.values, variable.points, values)
    if isinstance(grid, Range) and not is_text(values):
        index = np.where((values >= grid.low) & (values <= grid.high) & np.isfinite(values), 0, -1)
    if len(bad := np.argwhere(index < 0)):
        known = repr(grid) if isinstance(grid, Grid | Range) else listed(variable.points.tolist())
        label = f"{variable.name}[{bad[0, 1]}]" if variable.size else variable.name
        raise InputError(
            places[bad[0, 0]],
            f"{label} = {shown(values[tuple(bad[0])].item())} is not among its values: "
            f"{known}. Give one of them.",
        )
    return values if isinstance(grid, Range) else variable.points[index]


def actual_secret(
    request: Request, protocol: str, secret: Secret, known: Mapping[str, Values], items: int
) -> Values | None:
    """Each item's, as `Inspections.actual` gives them; None if a variable is not known."""
    truth, parts = request.worlds(protocol)[0], request.parts(secret.name)
    if any(name in truth.variables and name not in known for part in parts for name in part.names):
        return None
    frame = Frame(truth.space, known, items)
    values = [frame.spread(frame.merged(part)).reshape(items, -1) for part in parts]
    if isinstance(secret, ContinuousSecret):
        logs = secret.log_density(BELIEF, points := secret.coded(frame))
        for item in np.flatnonzero(~np.isfinite(logs)) if logs is not None else ():
            entries = (x.item() for x in secret.decoded(points[[item]]))
            raise _ruled_out(f"{secret.name} = {joined_labels(entries)}")
        return points
    if not secret.is_listed and (pattern := secret.pattern):
        places = pattern.places(values)
        logs = np.take_along_axis(pattern.logs[BELIEF].T, places, axis=0)
        for item, entry in np.argwhere((places < 0) | np.isneginf(logs)):
            value = [x for part in values for x in part[item].tolist()][entry]
            raise _ruled_out(f"{shown(value)} in entry {entry} of {secret.name}")
        return places
    found = []
    for row in zip(*(entry[:, None] for part in values for entry in part.T), strict=True):
        fits = np.all(list(map(same, secret.parts, row)), axis=0)
        if not fits.any() or secret.logs[BELIEF][fits.argmax()] == -np.inf:
            raise _ruled_out(f"{secret.name} = {joined_labels(part.item() for part in row)}")
        found.append(fits.argmax())
    return np.array(found)


def _ruled_out(value: str) -> InputError:
    return InputError(
        "actual",
        f"the prior rules out {value}, so the learning is 0/0. "
        "Check the value, or give it some weight in the prior.",
    )
