"""`apply`: put a light from `barrier` to the readings that were really taken."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from leakgauge.analysis.fingerprint import fingerprint_if_any
from leakgauge.analysis.lights.channel import LightChannel
from leakgauge.analysis.observed import ByStage, Observed, by_row, read_items
from leakgauge.analysis.request import StudyLike, as_study, opened
from leakgauge.caller import option
from leakgauge.errors import InputError, listed, shown
from leakgauge.files.layout import Layout
from leakgauge.files.record import Record, Source
from leakgauge.inference import EXACT, MONTE_CARLO, Backend, backend_for
from leakgauge.measures.cases import Rows
from leakgauge.measures.partition import Partition
from leakgauge.model.scenario import TRUTH, Scenario, Schedule
from leakgauge.parallel.progress import in_turn
from leakgauge.results.lights import Light
from leakgauge.results.result import Result
from leakgauge.results.rows import VerdictRow

_UNCHECKED = "The study's functions cannot be looked into, so it may not be the light's study."
_INTEGRATED = (
    "The likelihoods are sampled integrals, so the chances vary a little from those by which the "
    "light was judged. For a light to rely on, give the continuous variables 'cells'."
)


def apply(
    study: StudyLike,
    light: Light | str | os.PathLike[str],
    data: Source,
    *,
    header: bool | None = None,
    skip: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    constants: Mapping[str, Any] | None = None,
) -> Result[VerdictRow]:
    """The chance with which a light, or the file of one, passes each item in `data`.

    `data` and its layout are as for `observe`. Show the inspector a draw with that chance, and
    never the chance itself.
    """
    layout, study = Layout(header, skip, separator, decimal), as_study(study)
    if not isinstance(light, Light | str | os.PathLike):
        raise InputError("light", f"is {shown(light)}. Give one of barrier's lights, or its file.")
    light = light if isinstance(light, Light) else Light.load(light)
    if light.fingerprint not in (None, fingerprint_if_any(study.with_constants(constants or {}))):
        raise InputError(
            "light",
            f"was made from another study, or with other values in {option('constants')}. Give "
            "the same, or run 'barrier' again.",
        )
    options = {"protocol": light.protocol, "secret": light.secret, "constants": constants}
    with opened(study, options) as request:
        channel = LightChannel.of(request, light.protocol, light.secret)
        if any(len(weights) != channel.rows.count for weights in light.weights):
            raise InputError("light", "does not fit this study. Run 'barrier' again.")
        backend = backend_for(replace(channel.scenario, cover="anything", chooser=None))
        record, observed = _read(data, layout, channel.soundness.scenario, backend, light)
        notes = (*record.notices(), *[_UNCHECKED] * (light.fingerprint is None))
        is_drawn = backend.draws_inside and bool(light.chances)
        chances = (
            _by_likelihoods(light, channel.rows, backend, record, observed)
            if light.chances
            else _by_reading(light, backend, record, observed)
        )
        rows = [
            VerdictRow(
                protocol=light.protocol,
                item=item,
                measurements=light.measurements,
                pass_chance=chance,
                method=MONTE_CARLO if is_drawn else EXACT,
                stderr={},
                warnings=(*notes, *[_INTEGRATED] * is_drawn),
            )
            for item, chance in zip(observed.steps, chances, strict=True)
        ]
        caption = "Show a pass with this chance, and never the chance itself."
        return Result(rows=tuple(rows), **request.result_fields(caption))


def _by_reading(
    light: Light, backend: Backend, record: Record, observed: Observed
) -> Iterator[float]:
    (readings,), (starts, chances) = observed.readings.values(), np.transpose(light.by_reading)
    ((name, kind),), is_whole = backend.kinds.items(), (readings >= 0) & (readings % 1 == 0)
    if kind.counts and not is_whole.all():
        place = record.place(int(observed.rows[is_whole.all(axis=1).argmin()]))
        raise InputError(place, f"{name} is no count. Give whole numbers from 0.")
    for steps in observed.steps.values():
        yield float(chances[max(starts.searchsorted(readings[steps].mean(), "right") - 1, 0)])


def _by_likelihoods(
    light: Light, rows: Rows, backend: Backend, record: Record, observed: Observed
) -> Iterator[float]:
    backend = backend.stepwise([Schedule(light.measurements)], observed.readings)
    partition = Partition(
        tuple(map(np.array, light.weights)),
        tuple(np.reshape(branches, (-1, 2)) for branches in light.branches),
    )
    for steps in in_turn([*observed.steps.values()], "items"):
        *_, scored = backend.follow(observed.readings, [steps])
        if not (table := rows.scaled(scored)[0][:, -1:]).any():
            raise InputError(
                record.place(int(observed.rows[steps[0]])),
                "no genuine item and no hoax can give this item's readings, so the light has no "
                "answer. Correct the rows, or the study.",
            )
        yield light.chances[partition.cells_of(table)[0]]


def _read(
    data: Source, layout: Layout, scenario: Scenario, backend: Backend, light: Light
) -> tuple[Record, Observed]:
    record, items = read_items(data, layout, scenario, kinds := backend.kinds)
    if (
        light.measurements == 1
        and len(items) == 1
        and not (scenario.is_staged or record.has("item"))
    ):
        items = {row + 1: np.array([row]) for row in range(record.size)}
    if scenario.is_staged:
        found = ByStage.of(record, items, scenario, kinds)
        if lacking := [name for name in kinds if name not in found.readings[0]]:
            raise InputError(record.place(0), f"has no column {listed(lacking)}. Add it.")
        observed = found.observed(found.rounds([light.measurements]))
    else:
        observed = by_row(record, items, scenario.worlds[TRUTH], kinds)
    for steps in observed.steps.values():
        if (count := len(steps) * observed.rounds) != light.measurements:
            raise InputError(
                record.place(int(observed.rows[steps[0]])),
                f"this item has {count:,} measurements, and the light is for "
                f"{light.measurements:,}. Give so many, and tell items apart in a column 'item'.",
            )
    return record, observed
