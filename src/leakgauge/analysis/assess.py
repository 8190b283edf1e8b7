"""`assess`: what the inspector learns, on average, from each protocol about each secret."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, Unpack, overload

import numpy as np

from leakgauge.analysis import leak_map
from leakgauge.analysis.refine import refined, with_grid_error
from leakgauge.analysis.request import Counts, Options, Request, StudyLike, opened
from leakgauge.analysis.terms import rows_of, terms_of, warnings_of
from leakgauge.caller import argument, option
from leakgauge.errors import InputError, TooLargeError, shown
from leakgauge.inference import ContinuousSecret, Query, Refusal, answer, backend_for
from leakgauge.measures.learning import Term
from leakgauge.measures.learning_by_value import LearningByValue
from leakgauge.measures.utility import UNDEFINED, secrets_in_utility, utility_of
from leakgauge.model.scenario import TRUTH
from leakgauge.model.study import Study
from leakgauge.parallel.progress import in_turn
from leakgauge.results.result import Result, defined
from leakgauge.results.rows import AssessRow, BinRow, EntryRow, ValueRow


class _Others(Options, total=False):
    measurements: Counts
    items: Counts
    refine: bool
    lookahead: bool


@overload
def assess(
    study: StudyLike, *, by_value: Literal[False] = False, **others: Unpack[_Others]
) -> Result[AssessRow]: ...
@overload
def assess(
    study: StudyLike, *, by_value: Literal[True], **others: Unpack[_Others]
) -> Result[ValueRow]: ...
@overload
def assess(
    study: StudyLike, *, by_entry: Literal[True], **others: Unpack[_Others]
) -> Result[EntryRow]: ...
@overload
def assess(
    study: StudyLike, *, by_bin: Literal[True], **others: Unpack[_Others]
) -> Result[BinRow]: ...
@overload
def assess(
    study: StudyLike,
    *,
    by_value: bool = False,
    by_entry: bool = False,
    by_bin: bool = False,
    **others: Unpack[_Others],
) -> Result[Any]: ...
def assess(
    study: StudyLike,
    *,
    measurements: Counts = None,
    items: Counts = None,
    by_value: bool = False,
    by_entry: bool = False,
    by_bin: bool = False,
    refine: bool = False,
    lookahead: bool = False,
    **options: Unpack[Options],
) -> Result[Any]:
    """The inspector's learning, split into natural, corrective and mismatch.

    Instead, `by_value` gives the total for each true value of the secret, `by_entry` the terms for
    each entry of a vector secret, and `by_bin` the total with each bin of a vector output alone
    shown and alone hidden. `refine` adds `grid_error`, the size of the change in the total when
    every `cells` is doubled. With `lookahead`, an inspector who has `choices` plans all steps, and
    not only the next.
    """
    if by_value and refine:
        raise InputError(
            "refine",
            f"cannot go with {option('by_value', True)}: a finer grid has other values. Drop one.",
        )
    forms = {"by_value": by_value, "by_entry": by_entry, "by_bin": by_bin, "refine": refine}
    if len(chosen := [name for name, is_wanted in forms.items() if is_wanted]) > 1:
        raise InputError(
            argument(chosen[1]), f"cannot go with {option(chosen[0], True)}. Drop one."
        )
    with opened(study, options, measurements=measurements, items=items) as request:
        request = request.looking_ahead(lookahead)
        if by_entry or by_bin:
            return leak_map.by_entry(request) if by_entry else leak_map.by_bin(request)
        if by_value:
            values = [row for p in request.protocols for row in _by_value(request, p)]
            caption = f"Learning in {request.unit}, for each true value of the secret."
            return Result(rows=tuple(values), **request.result_fields(caption))
        rows = assessed(request)
        if refine:
            finer = assessed(replace(request, study=refined(request.study)))
            rows = [
                with_grid_error(request.procedure(row.protocol), row, other, request.tolerance)
                for row, other in zip(rows, finer, strict=True)
            ]
        caption = f"Learning in {request.unit}: total = natural + corrective - mismatch."
        if request.study.utility is not None and request.unit != request.study.unit:
            caption += f" The utility is of totals in {request.study.unit}."
        omitted = omitted_fields(request.study, refine)
        return Result(rows=tuple(rows), omitted=omitted, **request.result_fields(caption))


def omitted_fields(study: Study, refine: bool = False) -> frozenset[str]:
    return frozenset(["utility"] * (study.utility is None) + ["grid_error"] * (not refine))


def assessed(request: Request) -> list[AssessRow]:
    study, rows = request.study, []
    secrets = list(dict.fromkeys([*request.secrets, *secrets_in_utility(study)]))
    totals = Term.TOTAL.places(len(secrets))
    for protocol in in_turn(request.protocols, "protocols"):
        schedules = request.schedules(protocol)
        backend, found = request.backend(protocol, secrets), []
        for schedule in in_turn(schedules, "rows"):
            estimate = terms_of(backend, schedule, request.effort)
            group = [*rows_of(backend, estimate, protocol, schedule, request.nats)]
            if study.utility is not None:
                utility = utility_of(study, backend.secrets, estimate, totals)
                group = [_with_utility(row, *utility) for row in group]
            found.append(group[: len(request.secrets)])
        rows += [row for of_secret in zip(*found, strict=True) for row in of_secret]
    return rows


def _with_utility(row: AssessRow, value: float, error: float) -> AssessRow:
    warnings = row.warnings + (UNDEFINED,) * math.isnan(value)
    stderr = {**row.stderr, "utility": error}
    return replace(row, utility=defined(value), stderr=stderr, warnings=warnings)


def _by_value(request: Request, protocol: str) -> Iterator[ValueRow]:
    backend = request.backend(protocol, prefers_listing=True)
    for place, secret in enumerate(backend.secrets):
        if isinstance(secret, ContinuousSecret):
            raise InputError(
                f"secret {shown(secret.name)}",
                f"is continuous, so it has no list of values for {option('by_value', True)}. "
                "Protect it in steps, as in floor(x / 10), or choose another with "
                f"{option('secret')}.",
            )
        if not secret.is_listed:
            raise TooLargeError(
                f"secret {shown(secret.name)}",
                f"has too many values for {option('by_value', True)}. Use "
                f"{option('by_entry', True)}, or choose another with {option('secret')}.",
            )
        evened = backend.evened(place)
        if not isinstance(parts := backend.parts(place), Refusal) and [x for x, _ in parts] == [1]:
            secret = (part := backend_for(parts[0][1])).secrets[0]  # the rest tells nothing of it
            evened = part.evened(0)
        allowed = np.flatnonzero(secret.logs[TRUTH] > -np.inf)
        for schedule in in_turn(request.schedules(protocol), "rows"):
            query = Query(LearningByValue(), evened.linked(schedule), request.effort)
            estimate = answer(evened, query)
            totals, errors = (
                np.where(np.abs(x) < 1e-13, 0, x / request.nats)
                for x in (estimate.mean, estimate.stderr)
            )
            for index, total, error in zip(allowed, totals, errors.tolist(), strict=True):
                yield ValueRow(
                    protocol=protocol,
                    secret=secret.name,
                    **schedule._asdict(),
                    value=secret.values[index],
                    probability=math.exp(secret.logs[TRUTH][index]),
                    total=defined(total),
                    method=estimate.method,
                    stderr={"probability": 0.0, "total": error},
                    warnings=warnings_of(backend, schedule, estimate, total),
                )
