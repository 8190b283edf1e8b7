"""`assess`: what the inspector learns, on average, from each protocol about each secret."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, Unpack

import numpy as np

from leakgauge.analysis.refine import refined, with_grid_error
from leakgauge.analysis.request import Counts, Options, Request, StudyLike, opened
from leakgauge.analysis.terms import infinity_warnings, measure, rows_of
from leakgauge.analysis.utility import UNDEFINED, secrets_in_utility, total_places, utility_of
from leakgauge.caller import option
from leakgauge.engine.method import average
from leakgauge.engine.model import TRUTH, Model
from leakgauge.engine.reduce import LearningByValue
from leakgauge.errors import InputError
from leakgauge.model.study import Study
from leakgauge.results.result import Result, defined
from leakgauge.results.rows import AssessRow, ValueRow


def assess(
    study: StudyLike,
    *,
    measurements: Counts = None,
    items: Counts = None,
    by_value: bool = False,
    refine: bool = False,
    **options: Unpack[Options],
) -> Result[Any]:
    """The inspector's learning, split into natural, corrective and mismatch.

    `by_value` gives the total for each true value of the secret instead. `refine` adds
    `grid_error`, the size of the change in the total when every `cells` is doubled.
    Options: protocol, secret, constants, unit, method, tolerance, seed, jobs, executor.
    """
    if by_value and refine:
        raise InputError(
            "refine",
            f"cannot go with {option('by_value', True)}: a finer grid has other values. Drop one.",
        )
    with opened(study, options) as request:
        if by_value:
            values = [
                row for p in request.protocols for row in _by_value(request, p, measurements, items)
            ]
            caption = f"Learning in {request.unit}, for each true value of the secret."
            return Result(rows=tuple(values), **request.result_fields(caption))
        rows = assessed(request, measurements, items)
        if refine:
            finer = assessed(replace(request, study=refined(request.study)), measurements, items)
            rows = [
                with_grid_error(request.study, row, other, request.tolerance)
                for row, other in zip(rows, finer, strict=True)
            ]
        caption = f"Learning in {request.unit}: total = natural + corrective - mismatch."
        if request.study.utility is not None and request.unit != request.study.unit:
            caption += f" The utility is of totals in {request.study.unit}."
        omitted = omitted_fields(request.study, refine)
        return Result(rows=tuple(rows), omitted=omitted, **request.result_fields(caption))


def omitted_fields(study: Study, refine: bool = False) -> frozenset[str]:
    return frozenset(["utility"] * (study.utility is None) + ["grid_error"] * (not refine))


def assessed(request: Request, measurements: Counts, items: Counts) -> list[AssessRow]:
    study, rows = request.study, []
    secrets = list(dict.fromkeys([*request.secrets, *secrets_in_utility(study)]))
    for protocol in request.protocols:
        counts = settings_of(request, protocol, measurements, items)
        model = request.model(protocol, secrets)
        found = []
        for n, m in counts:
            estimate = measure(model, n, m, request.settings)
            group = rows_of(model, estimate, protocol, n, m, request.nats)[: len(request.secrets)]
            if study.utility is not None:
                value, error = utility_of(study, model, estimate, total_places(model))
                note = (UNDEFINED,) * math.isnan(value)
                group = [
                    replace(
                        r,
                        utility=defined(value),
                        stderr={**r.stderr, "utility": error},
                        warnings=r.warnings + note,
                    )
                    for r in group
                ]
            found.append(group)
        rows += [row for of_secret in zip(*found, strict=True) for row in of_secret]
    return rows


def settings_of(
    request: Request, protocol: str, measurements: Counts, items: Counts
) -> list[tuple[int, int]]:
    return list(
        product(
            request.counts(protocol, "measurements", measurements),
            request.counts(protocol, "items", items),
        )
    )


def _by_value(
    request: Request, protocol: str, measurements: Counts, items: Counts
) -> Iterator[ValueRow]:
    model: Model = request.model(protocol)
    for secret in model.secrets:
        flat = model.flattened(secret)
        allowed = np.flatnonzero(secret.logs[TRUTH] > -np.inf)
        for n, m in settings_of(request, protocol, measurements, items):
            estimate = average(
                flat, n, m if model.has_classes else 1, LearningByValue(), request.settings
            )
            totals, errors = (
                np.where(np.abs(x) < 1e-13, 0, x / request.nats)
                for x in (estimate.mean, estimate.stderr)
            )
            for index, total, error in zip(allowed, totals, errors.tolist(), strict=True):
                yield ValueRow(
                    protocol=protocol,
                    secret=secret.name,
                    measurements=n,
                    items=m,
                    value=secret.values[index],
                    probability=math.exp(secret.logs[TRUTH][index]),
                    total=defined(total),
                    method=estimate.method,
                    stderr={"probability": 0.0, "total": error},
                    warnings=(
                        *model.warnings_at(n, m),
                        *estimate.warnings,
                        *infinity_warnings(total),
                    ),
                )
