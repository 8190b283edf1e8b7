"""`sweep`: assess a study at each combination of some constants' values."""

import os
from dataclasses import asdict, replace
from itertools import product
from typing import Unpack

from leakgauge.analysis.assess import assessed, omitted_fields
from leakgauge.analysis.checkpoint import Checkpoint
from leakgauge.analysis.request import (
    Counts,
    Options,
    Request,
    StudyLike,
    constants_in,
    opened,
)
from leakgauge.analysis.settings import Point, Varied, axes_of, names_used
from leakgauge.caller import in_terminal
from leakgauge.errors import InputError
from leakgauge.parallel.workers import Workers
from leakgauge.results.result import Result
from leakgauge.results.rows import SweepRow

_Task = tuple[str, Point]


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep. `result` holds the rows that were finished."""

    def __init__(self, result: Result[SweepRow]) -> None:
        super().__init__()
        self.result = result


def sweep(
    study: StudyLike,
    *,
    vary: Varied,
    measurements: Counts = None,
    items: Counts = None,
    output: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Result[SweepRow]:
    """`assess` at every combination of the values in `vary`. A point that fails has an `error`.

    Finished points are kept in the JSON file `output`, and are not computed again.
    """
    with opened(study, options, measurements=measurements, items=items) as request:
        axes, ranges = axes_of(request.study, vary, constants_in(options))
        for name in ranges:
            count = "Write FROM:TO:COUNT" if in_terminal() else "Add a 'step'"
            raise InputError(f"vary {name}", f"is a continuous range. {count}, or use 'design'.")
        points = [tuple(zip(axes, values, strict=True)) for values in product(*axes.values())]
        counts = {name: request.schedules(name) for name in request.protocols}
        used = {name: names_used(request, name) for name in request.protocols}
        # A protocol is assessed once for each combination of the constants that it uses.
        wanted: dict[_Task, list[Point]] = {}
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
        checkpoint = Checkpoint(output, "sweep", request.study, asked)
        for row in checkpoint.sweep_rows():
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
                checkpoint.save_if_due(lambda: result().to_json())
        except KeyboardInterrupt:
            raise SweepInterrupted(result()) from None
        finally:
            checkpoint.save(lambda: result().to_json())
        return result()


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
