"""`compare`: each protocol's leak beside its power to catch each hoax."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Unpack

import numpy as np

from leakgauge.analysis.request import Counts, Options, Request, StudyLike, checked_number, opened
from leakgauge.analysis.terms import infinity_warnings, measure
from leakgauge.analysis.utility import UNDEFINED, secrets_in_utility, total_places, utility_of
from leakgauge.caller import option
from leakgauge.engine.compile import compile_model
from leakgauge.engine.method import Settings
from leakgauge.engine.model import Model
from leakgauge.engine.soundness import ROC_RATES, BestTest, Rejection, Roc, rejection_rate
from leakgauge.engine.tally import EXACT, MONTE_CARLO, Estimate
from leakgauge.errors import InputError, listed
from leakgauge.model.namespace import Namespace
from leakgauge.model.syntax import Expression, is_condition, literal, parse
from leakgauge.model.world import World, hoax_of
from leakgauge.numerics import Array
from leakgauge.results.details import Comparison
from leakgauge.results.result import defined
from leakgauge.results.rows import CompareRow

_NO_SECRET = {"": [literal(0, "")]}
_MISLED = (
    "The inspector is misled, so the leak uses natural in place of a total that is below it. "
    "An inspector who mends their model may learn more than that."
)
_NO_CONDITION = (
    "'accept' takes a number as a condition, so any mean but 0 counts as true. "
    "Compare it with something, as in green > 0.5."
)


def compare(
    study: StudyLike,
    *,
    measurements: Counts = None,
    false_alarm: float = 0.01,
    **options: Unpack[Options],
) -> Comparison:
    """Leak, completeness and detection for one item, and the best detection at `false_alarm`.

    Options: protocol, secret, constants, unit, method, tolerance, seed, jobs, executor.
    """
    false_alarm = checked_number("false_alarm", false_alarm, 0, 1)
    with opened(study, options) as request:
        if not request.study.hoaxes:
            raise InputError(
                "hoaxes", "the study has none to detect. Add [hoaxes.NAME] with VARIABLE = truth."
            )
        one_secret = len(request.secrets) == 1
        by_utility = request.study.utility is not None and not (
            one_secret and options.get("secret")
        )
        if not (by_utility or one_secret):
            raise InputError(
                "secret",
                "the leak is one number, and there are several secrets: "
                f"{listed(request.secrets)}. "
                f"Choose one with {option('secret')}, or add a utility to the study.",
            )
        found = [
            pair
            for name in request.protocols
            for pair in _Protocol(request, name, by_utility).rows(measurements, false_alarm)
        ]
        rows = [row for row, _ in found]
        leak = (
            "the utility"
            if by_utility
            else f"learning about {request.secrets[0]}, in {request.unit}"
        )
        caption = f"The leak is {leak}. best_detection is at a false-alarm rate of {false_alarm:g}."
        return Comparison(
            rows=tuple(
                replace(row, pareto=not any(_beats(other, row) for other in rows)) for row in rows
            ),
            curves={(r.protocol, r.hoax, r.measurements): (ROC_RATES, curve) for r, curve in found},
            leak_name="utility" if by_utility else f"leak of {request.secrets[0]} ({request.unit})",
            **request.result_fields(caption),
        )


def _beats(one: CompareRow, other: CompareRow) -> bool:
    if one.hoax != other.hoax or one.leak is None or other.leak is None:
        return False
    return one.leak < other.leak - 1e-10 and one.best_detection > other.best_detection + 1e-10


@dataclass(frozen=True)
class _Protocol:
    request: Request
    name: str
    by_utility: bool

    @property
    def _for_probabilities(self) -> Settings:
        settings = self.request.settings
        return replace(settings, tolerance=settings.tolerance / self.request.nats)

    def rows(self, measurements: Counts, false_alarm: float) -> Iterator[tuple[CompareRow, Array]]:
        request, study = self.request, self.request.study
        protocol, truth = study.protocols[self.name], request.worlds(self.name)[0]
        counts = request.counts(self.name, "measurements", measurements)
        model = request.model(self.name, secrets_in_utility(study) if self.by_utility else None)
        leaks = [self._leak(model, n) for n in counts]
        rule = None
        if protocol.accept is not None:
            rule = parse(protocol.accept, f"protocols.{self.name}.accept")
        alarms = self._rejections(rule, truth, counts)
        shared_notes = list(model.warnings)
        if protocol.items != (1,):
            shared_notes.append("compare judges one item, whatever 'items' says.")
        if rule is not None and not is_condition(rule.tree):
            shared_notes.append(_NO_CONDITION)
        for hoax, changes in study.hoaxes.items():
            cheat = hoax_of(study, hoax, truth)
            pair = compile_model(model.where, (truth, cheat), protocol.revealed, _NO_SECRET, "both")
            notes = list(shared_notes)
            if changes.keys().isdisjoint(truth.variables):
                notes.append(f"The hoax {hoax} changes no variable that {self.name} has.")
            catches = self._rejections(rule, cheat, counts)
            for n, leak, alarm, caught in zip(counts, leaks, alarms, catches, strict=True):
                rates = np.array([false_alarm, *(alarm.mean if alarm else ())]).clip(0, 1)
                best, roc = BestTest(n, rates).power(pair, self._for_probabilities)
                parts = [part for part in (leak, alarm, caught, best) if part]
                row = CompareRow(
                    protocol=self.name,
                    hoax=hoax,
                    measurements=n,
                    leak=defined(leak.mean[0]),
                    false_alarm=false_alarm,
                    best_detection=float(best.mean[0]),
                    method=EXACT if all(part.method == EXACT for part in parts) else MONTE_CARLO,
                    stderr={"leak": float(leak.stderr[0]), "best_detection": float(best.stderr[0])},
                    warnings=tuple(dict.fromkeys(chain(notes, *(p.warnings for p in parts)))),
                )
                if alarm and caught:
                    row = _with_rule(row, alarm, caught, best, roc)
                yield row, roc.at(ROC_RATES)[0]

    def _leak(self, model: Model, n: int) -> Estimate:
        estimate = measure(model, n, 1, self.request.settings)
        totals = total_places(model)
        shortfall = estimate.mean[totals + 1] - estimate.mean[totals]
        places = np.where(shortfall <= 0, totals, totals + 1)  # natural stands next to total
        warnings = [w for total in estimate.mean[totals] for w in infinity_warnings(total)]
        if not (shortfall <= 1e-10).all():
            warnings.append(_MISLED)
        if self.by_utility:
            value, error = utility_of(self.request.study, model, estimate, places)
            warnings += [UNDEFINED] * math.isnan(value)
        else:
            value, error = (
                x[places[0]] / self.request.nats for x in (estimate.mean, estimate.stderr)
            )
        return Estimate(
            np.array([value]),
            np.array([error**2]),
            estimate.method,
            (*estimate.warnings, *warnings),
        )

    def _rejections(
        self, rule: Expression | None, world: World, counts: tuple[int, ...]
    ) -> list[Estimate | None]:
        """How often the accept rule rejects an item of this world."""
        protocol = self.request.study.protocols[self.name]
        where = f"protocols.{self.name}"
        if rule is None:
            return [None] * len(counts)

        def seeing(names: set[str] | frozenset[str]) -> Model:
            seen = [name for name in protocol.revealed if name in names]
            return compile_model(where, (world, world), seen, _NO_SECRET, keep=seen)

        model = seeing(rule.names)
        if model.simulated:  # its sources may be revealed, and then nothing needs estimating
            model = seeing(world.ancestors(rule.names))
        if max(counts) > 1:
            _check_means(rule, model, world)
        question = Rejection(rule, Namespace(world.base.constants, world.base.functions))
        return [rejection_rate(model, n, question, self._for_probabilities) for n in counts]


def _check_means(rule: Expression, model: Model, world: World) -> None:
    for name, kind in model.kinds.items():
        if kind.text and name in rule.names and world.ancestors([name]) & set(world.redrawn):
            raise InputError(
                rule.where,
                f"{name} is a label, which has no mean over several measurements. "
                f"Add an output such as \"{name} == 'LABEL'\", and use that.",
            )


def _with_rule(
    row: CompareRow, alarm: Estimate, caught: Estimate, best: Estimate, roc: Roc
) -> CompareRow:
    """The row with the fields of the protocol's own `accept` rule."""
    rate, error = float(np.clip(alarm.mean[0], 0, 1)), float(alarm.stderr[0])
    below, above = roc.at(np.clip([rate - error, rate + error], 0, 1))[0]
    stderr = {
        "completeness": error,
        "detection": float(caught.stderr[0]),
        "rule_ceiling": math.hypot(best.stderr[1], (above - below) / 2),
    }
    return replace(
        row,
        completeness=1 - rate,
        detection=min(float(caught.mean[0]), 1.0),
        rule_ceiling=float(best.mean[1]),
        stderr={**row.stderr, **stderr},
    )
