"""`compare`: each protocol's leak beside its power to catch each hoax."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from leakgauge.analysis.assumptions import density_warnings, fixed_keys
from leakgauge.analysis.request import Counts, Options, Request, StudyLike, opened
from leakgauge.analysis.rule import Verdicts, with_rule
from leakgauge.analysis.terms import infinity_warnings, terms_of
from leakgauge.caller import checked_number, option
from leakgauge.errors import InputError, listed
from leakgauge.inference import Backend, Estimate, Query, answer, backend_for, method_of
from leakgauge.measures.best_test import ROC_RATES, BestTest
from leakgauge.measures.leak import leak_of
from leakgauge.measures.learning import Term
from leakgauge.measures.utility import UNDEFINED, secrets_in_utility, utility_of
from leakgauge.model.procedure import changed_by, hoax_of
from leakgauge.model.scenario import TRUTH, Schedule
from leakgauge.model.world import World
from leakgauge.numerics import Floats
from leakgauge.results.details import Comparison
from leakgauge.results.result import defined
from leakgauge.results.rows import CompareRow

_MISLED = (
    "The inspector is misled, so the leak uses natural in place of a total that is below it. "
    "An inspector who mends their model may learn more than that."
)
_SUMMED_TO, _INTEGRATED_TO = 1e-9, 1e-6


def compare(
    study: StudyLike,
    *,
    measurements: Counts = None,
    false_alarm: float = 0.01,
    lookahead: bool = False,
    **options: Unpack[Options],
) -> Comparison:
    """Leak, completeness and detection for one item, and the best detection at `false_alarm`.

    With `lookahead`, an inspector who has `choices` plans all steps, and not only the next.
    """
    false_alarm = checked_number("false_alarm", false_alarm, 0, 1)
    with opened(study, options, measurements=measurements) as request:
        request = request.looking_ahead(lookahead)
        if not request.study.hoaxes:
            raise InputError(
                "hoaxes", "the study has none to detect. Add [hoaxes.NAME] with VARIABLE = truth."
            )
        one_secret = len(request.secrets) == 1
        is_chosen = one_secret and bool(options.get("secret"))
        by_utility = request.study.utility is not None and not is_chosen
        if not (by_utility or one_secret):
            raise InputError(
                "secret",
                "the leak is one number, and there are several secrets: "
                f"{listed(request.secrets)}. "
                f"Choose one with {option('secret')}, or add a utility to the study.",
            )
        protocols = (_Protocol(request, name, by_utility) for name in request.protocols)
        found = [pair for protocol in protocols for pair in protocol.rows(false_alarm)]
        rows, tolerance = [row for row, _ in found], request.tolerance
        integrated = any(request.worlds(name)[0].space.continuous for name in request.protocols)
        accuracy = _INTEGRATED_TO if integrated else _SUMMED_TO
        secret, unit = request.secrets[0], request.unit
        leak = "the utility" if by_utility else f"learning about {secret}, in {unit}"
        caption = f"The leak is {leak}. best_detection is at a false-alarm rate of {false_alarm:g}."
        beaten = (any(_beats(other, row, tolerance, accuracy) for other in rows) for row in rows)
        return Comparison(
            rows=tuple(replace(row, pareto=not by) for row, by in zip(rows, beaten, strict=True)),
            curves={(r.protocol, r.hoax, r.measurements): (ROC_RATES, curve) for r, curve in found},
            leak_name="utility" if by_utility else f"leak of {secret} ({unit})",
            **request.result_fields(caption),
        )


def _beats(one: CompareRow, other: CompareRow, tolerance: float, accuracy: float) -> bool:
    """No worse in leak or detection, and better in one. A difference within the errors is a tie."""
    if one.hoax != other.hoax or one.leak is None or other.leak is None:
        return False
    gains = {
        "leak": other.leak - one.leak,
        "best_detection": one.best_detection - other.best_detection,
    }
    signs = set()
    for field, gain in gains.items():
        error = min(3 * math.hypot(one.stderr[field], other.stderr[field]), 5 * tolerance)
        if abs(gain) > error + (_SUMMED_TO if field == "leak" else accuracy):
            signs.add(gain > 0)
    return signs == {True}


@dataclass(frozen=True)
class _Protocol:
    request: Request
    name: str
    by_utility: bool

    def rows(self, false_alarm: float) -> Iterator[tuple[CompareRow, Floats]]:
        request, study = self.request, self.request.study
        effort = replace(request.effort, tolerance=request.tolerance)
        counts = request.counts(self.name, "measurements")
        secrets = secrets_in_utility(study) if self.by_utility else request.secrets
        request.check_one_secret(self.name, secrets)
        backend, accept = request.backend(self.name, secrets), request.procedure(self.name).accept
        scenario, truth = backend.scenario, backend.scenario.worlds[TRUTH]
        leaks = [self._leak(backend, n) for n in counts]
        rule = None if accept is None else Verdicts(scenario, accept, effort)
        alarms = [*rule.false_alarms(counts)] if rule else [None] * len(counts)
        for hoax in study.hoaxes:
            cheat = hoax_of(study, hoax, truth)
            pair = backend_for(scenario.between((truth, cheat), "both"))
            notes = [*self._notes(hoax, cheat), *pair.warnings]
            catches = rule.rejections(cheat, counts) if rule else [None] * len(counts)
            for n, leak, alarm, caught in zip(counts, leaks, alarms, catches, strict=True):
                rates = np.array([false_alarm, *(alarm.mean if alarm else ())]).clip(0, 1)
                best = answer(pair, Query(BestTest(rates), Schedule(n), effort))
                parts = [part for part in (leak, alarm, caught, best) if part]
                warnings = [*backend.warnings_at(Schedule(n)), *notes]
                warnings += [warning for part in parts for warning in part.warnings]
                errors = map(float, [*leak.stderr, best.stderr[0]])
                row = CompareRow(
                    protocol=self.name,
                    hoax=hoax,
                    measurements=n,
                    leak=defined(leak.mean[0]),
                    total=defined(leak.mean[1]),
                    false_alarm=false_alarm,
                    best_detection=float(best.mean[0]),
                    method=method_of(part.method for part in parts),
                    stderr=dict(zip(("leak", "total", "best_detection"), errors, strict=True)),
                    warnings=tuple(dict.fromkeys(warnings)),
                )
                if alarm and caught:
                    row = with_rule(row, alarm, caught, best)
                yield row, best.roc.at(ROC_RATES)[0]

    def _notes(self, hoax: str, cheat: World) -> Iterator[str]:
        study = self.request.study
        if study.protocols[self.name].items != (1,):
            yield "compare judges one item, whatever 'items' says."
        if not (changed := changed_by(study, hoax, cheat)):
            yield f"The hoax {hoax} changes no variable that {self.name} has."
        for name in changed:
            yield from density_warnings(cheat, name)

    def _leak(self, backend: Backend, n: int) -> Estimate:
        """The leak, and the total that it would be if a misled inspector earned credit."""
        estimate = terms_of(backend, Schedule(n), self.request.effort)
        terms = estimate.mean.reshape(-1, len(Term))
        totals = Term.TOTAL.places(len(terms))
        leaks = [
            *map(leak_of, terms[:, Term.TOTAL], terms[:, Term.NATURAL], estimate.stderr[totals])
        ]
        places = np.array([leak.term.places(len(terms))[i] for i, leak in enumerate(leaks)])
        warnings = [w for total in estimate.mean[totals] for w in infinity_warnings(total)]
        if any(leak.is_misled for leak in leaks):
            warnings += [_MISLED, *fixed_keys(backend.scenario)]
        if self.by_utility:
            study = self.request.study
            found = [utility_of(study, backend.secrets, estimate, p) for p in (places, totals)]
            values, errors = np.transpose(found)
            warnings += [UNDEFINED] * math.isnan(values[0])
        else:
            both = [places[0], totals[0]]
            values, errors = (x[both] / self.request.nats for x in (estimate.mean, estimate.stderr))
        return Estimate(values, errors**2, estimate.method, (*estimate.warnings, *warnings))
