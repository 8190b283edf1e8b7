"""`barrier`: how little any pass-or-fail light can leak, and the light that does."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from leakgauge.analysis.lights.floor import floors_of
from leakgauge.analysis.request import Counts, Options, StudyLike, opened
from leakgauge.analysis.soundness import Detections, check_hoaxes, checked_detections
from leakgauge.caller import argument, checked_number, option
from leakgauge.errors import InputError
from leakgauge.files.disk import check_writable
from leakgauge.parallel.progress import in_turn
from leakgauge.results.lights import Barrier


def barrier(
    study: StudyLike,
    *,
    detection: Detections,
    false_alarm: float = 0.01,
    measurements: Counts = None,
    output: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Barrier:
    """The least that one light can leak, if it passes all but `false_alarm` of genuine items and
    rejects every member of every hoax with probability `detection`.

    The result's `lights` are the rules, one for each row. `output` saves the only one, for `apply`.
    """
    detections = checked_detections(detection)
    false_alarm = checked_number("false_alarm", false_alarm, 0, 1)
    with opened(study, options, measurements=measurements) as request:
        check_hoaxes(request)
        tasks = [
            (floor, wanted)
            for protocol in request.protocols
            for secret in request.secrets
            for floor in floors_of(request, protocol, secret)
            for wanted in detections
        ]
        if output is not None:
            _check_output(Path(output), len(tasks))
        found = [floor.light(x, false_alarm) for floor, x in in_turn(tasks, "fitting lights")]
        if output is not None and (light := found[0].light):
            light.save(output)
        elif output is not None:
            notes = (
                *found[0].row.warnings,
                f"There is no light to save, so {output} is as it was.",
            )
            found[0] = found[0]._replace(row=replace(found[0].row, warnings=notes))
        caption = (
            f"The least that a light leaks, in {request.unit}, at a false-alarm rate of "
            f"{false_alarm:g}."
        )
        rows, lights, curves = zip(*found, strict=True)
        return Barrier(rows=rows, lights=lights, curves=curves, **request.result_fields(caption))


def _check_output(path: Path, rows: int) -> None:
    if rows > 1:
        names = ", ".join(map(option, ("protocol", "secret", "measurements")))
        raise InputError(
            argument("output"),
            f"holds one light, and there are {rows}. Give one value each of {names} and "
            f"{option('detection')}.",
        )
    if path.suffix.lower() != ".json":
        raise InputError(path, "would hold JSON. End it in .json.")
    check_writable(path)
