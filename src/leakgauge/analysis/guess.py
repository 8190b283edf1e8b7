"""`guess`: what the inspector can do with what they learn."""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from leakgauge.analysis.guessing.gain import Gains
from leakgauge.analysis.guessing.groups import Figures
from leakgauge.analysis.guessing.guessers import Guessers
from leakgauge.analysis.request import Counts, Options, Request, StudyLike, opened
from leakgauge.caller import argument, checked_number, option
from leakgauge.errors import InputError
from leakgauge.inference import ContinuousSecret, Secret, method_of
from leakgauge.measures.guessing import Aim
from leakgauge.model.scenario import TRUTH, Schedule
from leakgauge.model.syntax import Expression
from leakgauge.model.values import Grid, Range
from leakgauge.model.variable_law import VariableLaw
from leakgauge.numerics import Values, is_text, label_of
from leakgauge.parallel.progress import in_turn
from leakgauge.results.guesses import Guesses
from leakgauge.results.result import defined
from leakgauge.results.rows import GuessRow

_FIELDS = ("chance", "error", "guesses", "gain")
_SHARE_OF_TERMS = 1 / 32
"""Of those in a sum of `assess`: a decision jumps, so no outcome can stand for its neighbours."""
_NO_POSTERIOR = (
    "The data can be impossible under the inspector's model, which then has no posterior to "
    "decide by. Check 'assumed', the scopes and the priors."
)


def guess(
    study: StudyLike,
    *,
    within: float | None = None,
    gain: Any = None,
    measurements: Counts = None,
    items: Counts = None,
    **options: Unpack[Options],
) -> Guesses:
    """How well the inspector guesses, by their prior and then by their posterior, in truth.

    With `within`, a guess that is at most so far off counts as right. `gain` is a table, or the
    name of one in the study, with a row for each action and a column for each value of the secret.
    """
    within = None if within is None else checked_number("within", within, 0)
    with opened(study, options, measurements=measurements, items=items) as request:
        gains = None if gain is None else Gains.of(request.study, gain)
        rows = list[GuessRow]()
        for name in in_turn(request.protocols, "protocols"):
            rows += _rows(request, name, within, gains)
        aim = "right" if within is None else f"within {label_of(within)} of the truth"
        caption = (
            f"Before and after: the chance that their best guess is {aim}, the root mean square "
            "error of their estimate, and the mean number of guesses that they need."
        )
        return Guesses(rows=tuple(rows), **request.result_fields(caption))


def _rows(
    request: Request, protocol: str, within: float | None, gains: Gains | None
) -> Iterator[GuessRow]:
    backend = request.backend(protocol, prefers_listing=True)
    for secret in backend.secrets:
        if within is not None and not secret.is_one_number:
            raise InputError(
                argument("within"),
                f"needs a secret that is one number, and {secret.name} is {_kind(secret)}. Drop "
                f"it, or choose another with {option('secret')}.",
            )
    effort = replace(request.effort, tolerance=request.tolerance)
    if effort.method == "auto":
        effort = replace(effort, most_terms=effort.most_terms * _SHARE_OF_TERMS)
    aims = []
    for place, secret in enumerate(backend.secrets):
        values = _values(request, protocol, secret)
        aims.append(Aim(place, values, within, gains.by_value(secret, values) if gains else None))
    guessers, schedules = Guessers(backend, aims, effort), request.schedules(protocol)
    found = [guessers.after(schedule) for schedule in in_turn(schedules, "rows")]
    common = [backend.warnings_at(schedule) for schedule in schedules]
    for place, secret in enumerate(backend.secrets):
        notes = [*_about_cells(request, protocol, secret, within)]
        for schedule, figures, warnings in zip(schedules, found, common, strict=True):
            pair = guessers.before[place], figures[place]
            yield _row(protocol, secret, schedule, within, *pair, [*warnings, *notes])


def _variable_in(request: Request, protocol: str, part: Expression) -> VariableLaw | None:
    """The one that a part is, or is an entry of."""
    tree = part.tree.value if isinstance(part.tree, ast.Subscript) else part.tree
    return request.worlds(protocol)[TRUTH].variables.get(getattr(tree, "id", ""))


def _values(request: Request, protocol: str, secret: Secret) -> Values:
    """Numbers in rising order, and labels in that of a variable's `values`."""
    if len(secret.parts) != 1:
        return np.array(secret.values if secret.is_listed else [])
    variable = _variable_in(request, protocol, request.parts(secret.name)[0])
    is_listed = variable and not isinstance(variable.values, Range)
    known = variable.points if variable and is_listed else secret.grid
    if not is_text(known):
        return np.union1d(known, secret.parts[0])
    return np.array([*dict.fromkeys([*known.tolist(), *secret.values])])


def _about_cells(
    request: Request, protocol: str, secret: Secret, within: float | None
) -> Iterator[str]:
    for variable in (_variable_in(request, protocol, part) for part in request.parts(secret.name)):
        if variable and isinstance(grid := variable.values, Grid) and grid.cells:
            cells = 2 * math.floor((within or 0) / grid.step + 1e-9) + 1
            reach = f", so {cells:,} of them are near enough: ±{float(cells * grid.step / 2):g}"
            yield (
                f"A guess at {variable.name} is one of its cells, {float(grid.step):g} wide"
                f"{reach * (within is not None)}. For the quantity itself, leave 'cells' out."
            )


def _kind(secret: Secret) -> str:
    return "a label" if len(secret.parts) == 1 and not secret.is_pattern else "made of several"


def _row(
    protocol: str,
    secret: Secret,
    schedule: Schedule,
    within: float | None,
    before: Figures,
    after: Figures,
    warnings: Sequence[str],
) -> GuessRow:
    values, stderr = {}, {}
    for suffix, figures in (("_before", before), ("", after)):
        for name in _FIELDS:
            value, stderr[name + suffix] = figures.fields.get(name, (math.nan, 0.0))
            values[name + suffix] = defined(value)
    is_impossible = any(math.isnan(value) for value, _ in after.fields.values())
    notes = [*[_NO_POSTERIOR] * is_impossible, *_about_nulls(secret, after)]
    return GuessRow(
        protocol=protocol,
        secret=secret.name,
        measurements=schedule.measurements,
        items=schedule.items,
        within=within,
        method=method_of([before.method, after.method]),
        stderr=stderr,
        warnings=tuple(dict.fromkeys([*warnings, *before.warnings, *after.warnings, *notes])),
        **values,
    )


def _about_nulls(secret: Secret, found: Figures) -> Iterator[str]:
    if not secret.is_one_number:
        yield "error is null: it needs a secret that is one number."
    if isinstance(secret, ContinuousSecret):
        near = (
            f"a distance, as with {option('within', 1)}"
            if secret.is_one_number
            else "a secret for each entry"
        )
        yield (
            "guesses is null: a continuous secret is never guessed exactly."
            if "chance" in found.fields
            else "chance and guesses are null: a continuous secret is never guessed exactly. "
            f"For a guess that is near enough, give {near}."
        )
    elif not found.fields:
        yield (
            "chance and guesses are null: the values of this secret are too many to list, and its "
            "entries are tied together or of too many kinds. Add a secret for an entry, a short "
            "slice or a sum."
        )
