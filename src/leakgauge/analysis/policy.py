"""`policy`: how an inspector with choices picks them, and what choosing gains them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, Unpack

import numpy as np

from leakgauge import inference, limits
from leakgauge.analysis.request import Counts, Options, Request, StudyLike, opened
from leakgauge.analysis.terms import NO_ENTROPY, NO_REMAINING, rows_of, terms_of
from leakgauge.inference import EXACT, Backend, Decision, Effort, Estimate
from leakgauge.measures.learning import Term
from leakgauge.model.scenario import TRUTH, Schedule
from leakgauge.numerics import Values
from leakgauge.parallel.progress import in_turn
from leakgauge.parallel.streams import Stream
from leakgauge.results.policies import Policies
from leakgauge.results.rows import PolicyRow, Value

_TERMS = ("total", "natural", "corrective", "mismatch")
_Settings = dict[str, Value]


def policy(
    study: StudyLike,
    *,
    measurements: Counts = None,
    items: Counts = None,
    lookahead: bool = False,
    **options: Unpack[Options],
) -> Policies:
    """The setting that the inspector picks after each history, and the learning beside that at the
    one fixed setting which leaks most.

    `lookahead` adds the strategy that, as they believe, tells most over all of an item's steps.
    """
    rows = []
    with opened(study, options, measurements=measurements, items=items) as request:
        strategies = {"next step": request, "all steps": request.looking_ahead(lookahead)}
        for protocol, secret in product(request.with_choices("protocol"), request.secrets):
            backends = {
                strategy: own.backend(protocol, [secret])
                for strategy, own in strategies.items()
                if own is request or lookahead
            }
            schedules = request.schedules(protocol)
            fixed = _best_fixed(request, protocol, secret, schedules)
            for schedule, best in zip(schedules, fixed, strict=True):
                rows += [_chosen(request, protocol, *pair, schedule) for pair in backends.items()]
                rows.append(best)
        caption = f"Learning in {request.unit}, by how the inspector picks the settings."
        return Policies(rows=tuple(rows), **request.result_fields(caption))


def _row(
    request: Request, protocol: str, backend: Backend, schedule: Schedule, estimate: Estimate
) -> dict[str, Any]:
    (row,) = rows_of(backend, estimate, protocol, schedule, request.nats)
    names = ("protocol", "secret", "measurements", "items", "method", *_TERMS)
    fields = {name: getattr(row, name) for name in names}
    warnings = tuple(w for w in row.warnings if w not in (NO_ENTROPY, NO_REMAINING))
    return fields | {"stderr": {name: row.stderr[name] for name in _TERMS}, "warnings": warnings}


def _chosen(
    request: Request, protocol: str, strategy: str, backend: Backend, schedule: Schedule
) -> PolicyRow:
    effort, one_item = request.effort, Schedule(schedule.measurements)
    fields = _row(request, protocol, backend, schedule, terms_of(backend, schedule, effort))
    walker = inference.fitted_for_inspections(
        backend.stepwise([one_item]), effort, one_item.readings
    )
    found = walker.decisions(one_item, effort)
    if len(found) == limits.HISTORIES and found[0].probability is not None:
        fields["warnings"] += (f"Only the {limits.HISTORIES} likeliest decisions are listed.",)
    openings = (each.settings for each in found if len(each.history) == len(found[0].history))
    first, *others = [*map(_plain, openings)] or [{}]
    is_one = all(other == first for other in others)
    decisions = tuple(map(_as_record, found))
    return PolicyRow(
        strategy=strategy, first=first if is_one else {}, decisions=decisions, **fields
    )


def _plain(readings: Mapping[str, Values]) -> dict[str, Any]:
    return {name: x.item() if len(x) == 1 else tuple(x.tolist()) for name, x in readings.items()}


def _as_record(decision: Decision) -> dict[str, Any]:
    history, settings = tuple(map(_plain, decision.history)), _plain(decision.settings)
    return {"history": history, "probability": decision.probability, "settings": settings}


def _best_fixed(
    request: Request, protocol: str, secret: str, schedules: list[Schedule]
) -> Iterator[PolicyRow]:
    """Sampled ones are ranked roughly, and the leaders again. The winner then gets fresh draws."""
    scenario, effort = request.scenario(protocol, [secret]), request.effort
    truth = scenario.worlds[TRUTH]
    values = product(*(truth.variables[name].points.tolist() for name in truth.settings))
    options = [dict(zip(truth.settings, own, strict=True)) for own in values]

    def tried(settings: _Settings, wanted: list[Schedule], effort: Effort) -> list[Estimate]:
        backend = inference.backend_for(scenario.with_settings(settings))
        return [terms_of(backend, schedule, effort) for schedule in wanted]

    rough = replace(effort, tolerance=8 * effort.tolerance)
    found = [tried(own, schedules, rough) for own in in_turn(options, "settings")]
    for schedule, estimates in zip(schedules, zip(*found, strict=True), strict=True):
        totals, errors = np.transpose(
            [(x.mean[Term.TOTAL], x.stderr[Term.TOTAL]) for x in estimates]
        )
        totals = np.nan_to_num(totals, nan=-math.inf, neginf=-math.inf)
        is_close = totals + 2 * errors >= (totals - 2 * errors).max()
        for place in np.flatnonzero(is_close & (errors > effort.tolerance) & (is_close.sum() > 1)):
            totals[place] = tried(options[place], [schedule], effort)[0].mean[Term.TOTAL]
        totals[~is_close] = -math.inf
        settings = options[best := int(np.argmax(totals >= totals.max() - 1e-12))]
        fixed, estimate = scenario.with_settings(settings), estimates[best]
        backend = request.backend(protocol, [secret], worlds=fixed.worlds, chooser=None)
        if estimate.method != EXACT:
            estimate = terms_of(
                backend, schedule, replace(effort, seed=(*effort.seed, Stream.BEST_FIXED))
            )
        fields = _row(request, protocol, backend, schedule, estimate)
        yield PolicyRow(strategy="fixed", first=settings, decisions=(), **fields)
