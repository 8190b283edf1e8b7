"""`sweep`: assess a study at each combination of some constants' values."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Unpack

from leakgauge import limits
from leakgauge.analysis.assess import assessed, omitted_fields
from leakgauge.analysis.checkpoint import Checkpoint
from leakgauge.analysis.request import Counts, Options, Request, StudyLike, opened
from leakgauge.caller import option
from leakgauge.errors import InputError, TooLargeError, shown
from leakgauge.model.study import Study
from leakgauge.model.syntax import normalised, parse
from leakgauge.model.table import as_numbers, check_distinct
from leakgauge.parallel.workers import Workers
from leakgauge.results.result import Result
from leakgauge.results.rows import SweepRow

_Point = tuple[tuple[str, float], ...]
_Task = tuple[str, _Point]


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep. `result` holds the rows that were finished."""

    def __init__(self, result: Result[SweepRow]) -> None:
        super().__init__()
        self.result = result


def sweep(
    study: StudyLike,
    *,
    vary: Mapping[str, Iterable[float]],
    measurements: Counts = None,
    items: Counts = None,
    output: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Result[SweepRow]:
    """`assess` at every combination of the values in `vary`. A point that fails has an `error`.

    Finished points are kept in the JSON file `output`, and are not computed again.
    """
    with opened(study, options, measurements=measurements, items=items) as request:
        axes = _axes(request.study, vary, options.get("constants") or {})
        points = [tuple(zip(axes, values, strict=True)) for values in product(*axes.values())]
        counts = {name: request.schedules(name) for name in request.protocols}
        used = {name: _names_used(request, name) for name in request.protocols}
        # A protocol is assessed once for each combination of the constants that it uses.
        wanted: dict[_Task, list[_Point]] = {}
        in_order = [(name, point) for point in points for name in request.protocols]
        for name, point in in_order:
            relevant = tuple(pair for pair in point if pair[0] in used[name])
            wanted.setdefault((name, relevant), []).append(point)
        unused = (name for name in axes if not any(name in names for names in used.values()))
        idle = tuple(f"Nothing that is assessed uses {name}." for name in unused)
        done: dict[_Task, list[SweepRow]] = {}

        def result() -> Result[SweepRow]:
            rows = tuple(row for task in in_order for row in done.get(task, ()))
            caption = f"Learning in {request.unit} at each setting of {', '.join(axes)}."
            omitted = omitted_fields(request.study)
            return Result(rows=rows, omitted=omitted, **request.result_fields(caption))

        effort = request.effort
        asked: list[object] = [axes, counts, request.secrets, request.unit]
        asked += [effort.method, effort.tolerance, effort.seed]
        checkpoint = Checkpoint(None if output is None else Path(output), request.study, asked)
        for row in checkpoint.rows():
            done.setdefault((row.protocol, tuple(row.settings.items())), []).append(row)
        tasks = [task for task, group in wanted.items() if (task[0], group[-1]) not in done]
        alone = Workers(effort.workers.jobs if len(tasks) == 1 else 1)
        job = replace(request, effort=replace(effort, workers=alone))
        notes = idle + checkpoint.warnings
        try:
            found = effort.workers.map(_rows_at, job, tasks, "sweeping")
            for task, rows in zip(tasks, found, strict=True):
                done |= {
                    (task[0], point): [
                        replace(row, settings=dict(point), warnings=row.warnings + notes)
                        for row in rows
                    ]
                    for point in wanted[task]
                }
                checkpoint.save_if_due(result)
        except KeyboardInterrupt:
            raise SweepInterrupted(result()) from None
        finally:
            checkpoint.save(result)
        return result()


def _axes(
    study: Study, vary: Mapping[str, Iterable[float]], fixed: Iterable[str]
) -> dict[str, list[float]]:
    axes = {}
    for name, given in vary.items():
        study.with_constants({name: 0.0})
        if name in fixed:
            raise InputError(
                f"vary {name}",
                f"is also given one value with {option('constants')}. Drop one of the two.",
            )
        try:
            listed = list(given) if isinstance(given, Iterable) else [given]
            values = as_numbers(listed, "a list of numbers")
            check_distinct(values)
        except InputError as error:
            raise InputError(f"vary {name}", error.message) from None
        if values.ndim != 1:
            raise InputError(f"vary {name}", f"is {shown(given)}. Write a list of single numbers.")
        axes[normalised(name)] = values.tolist()
    if not axes:
        raise InputError("vary", "is empty. Name a constant and its values.")
    if (size := math.prod(map(len, axes.values()))) > limits.SWEEP_POINTS:
        raise TooLargeError(
            "vary", f"gives {size:,} points, and the limit is {limits.SWEEP_POINTS:,}. Use fewer."
        )
    return axes


def _names_used(request: Request, protocol: str) -> set[str]:
    study = request.study
    names = set(request.scenario(protocol, list(study.all_secrets)).secret_names)
    names |= parse(study.utility or "0", "utility").names
    names |= set(request.procedure(protocol).revealed)
    truth, belief = request.worlds(protocol)
    return truth.ancestors(belief.ancestors(names)) | belief.ancestors(truth.ancestors(names))


def _rows_at(job: Request, task: _Task) -> list[SweepRow]:
    protocol, point = task
    with Workers(job.effort.workers.jobs) as workers:
        study, effort = job.study.with_constants(dict(point)), replace(job.effort, workers=workers)
        request = replace(job, study=study, protocols=[protocol], effort=effort)
        try:
            return [SweepRow(settings={}, **asdict(row)) for row in assessed(request)]
        except InputError as error:
            return [
                SweepRow(
                    protocol=protocol,
                    secret=secret,
                    **schedule._asdict(),
                    settings={},
                    error=str(error),
                    method=None,
                    stderr={},
                    warnings=(f"This point failed. {error}",),
                )
                for secret, schedule in product(job.secrets, request.schedules(protocol))
            ]
