"""Fit the least leaky light to one channel, and give its row."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leakgauge.analysis.fingerprint import fingerprint_if_any
from leakgauge.analysis.lights.channel import LightChannel
from leakgauge.errors import TooLargeError
from leakgauge.inference import EXACT, MONTE_CARLO, Effort, Estimate, Query, answer, method_of
from leakgauge.measures.joint_test import Test
from leakgauge.measures.least_light import Fit, Programme
from leakgauge.measures.light import (
    SETTLING,
    Fitted,
    FittedLight,
    LeastLight,
    fitted_to_draws,
)
from leakgauge.measures.partition import Partition
from leakgauge.model.scenario import Schedule
from leakgauge.parallel.streams import Stream
from leakgauge.results.arrays import Curve
from leakgauge.results.lights import Light
from leakgauge.results.rows import BarrierRow

SETTLED = 2.5e-6
"""In nats: how closely sums over continuous readings or secrets give a floor."""
_PROMISED = 1e-5
_WIDE_GAP = "The search for the light stopped early. The gap is the one that was reached."
_SHORT = "The light has the required detection only to nine decimals."
_SIMULATED = (
    "The channel is simulated, so the light is fitted to estimated chances, and is not kept. The "
    "errors are those of the chances."
)
_FITTED = (
    "The light was fitted to some draws, with a margin on its requirements, and judged on others. "
    "The floor's error includes half of the gap, which a lower tolerance narrows."
)
_SHORT_ON_DRAWS = (
    "On the fresh draws, the light falls short of a requirement. Ask for a little more."
)
_NOT_KEPT = (
    "The light is not kept: beside continuous variables, an exact one can be applied only if it "
    "needs just one reading's mean. To keep it, give them 'cells'."
)
_THIN = (
    "The draws miss much of what the prior expects, so the floor may be off by more than its "
    "error. Choose a secret that is made of variables which depend on no others."
)
_BORDERLINE = "The best joint detection is within its error of the requirement: a light may exist."


class Found(NamedTuple):
    row: BarrierRow
    light: Light | None = None
    curve: Curve | None = None


def with_figures(
    row: BarrierRow, found: Estimate, names: tuple[str, ...], programme: Programme, nats: float
) -> BarrierRow:
    """A light's total, completeness and least detection, under these names."""
    found = found.floored(np.full(len(found.mean), 1e-13))
    places, units = [0, 1, 2 + int(found.mean[2 : 2 + programme.hoaxes].argmin())], [nats, 1, 1]
    values, errors = (
        dict(zip(names, (x[places] / units).tolist(), strict=True))
        for x in (found.mean, found.stderr)
    )
    return replace(
        row,
        **values,
        stderr={**row.stderr, **errors},
        method=method_of([row.method, found.method]),
        warnings=(*row.warnings, *found.warnings),
    )


@dataclass
class Fitting:
    channel: LightChannel
    programme: Programme
    n: int

    def __post_init__(self) -> None:
        soundness, backend = self.channel.soundness, self.channel.backend
        self.effort, self.nats = soundness.effort, soundness.request.nats
        self.is_simulated = backend.following(Schedule(self.n))[0].is_estimated
        self.row = BarrierRow(
            protocol=soundness.protocol,
            secret=self.channel.secret.name,
            measurements=self.n,
            required_detection=self.programme.detection,
            false_alarm=self.programme.false_alarm,
            feasible=True,
            method=EXACT,
            stderr={"floor": 0.0, "gap": 0.0},
            warnings=(),
        )

    @property
    def _fitting(self) -> Effort:
        """Draws of their own: 65,536 at the default tolerance. If each is an integral, they are
        fewer, and need less care than those that judge the light."""
        effort, is_costly = self.effort, self.channel.backend.draws_inside
        draws = np.clip(round(math.log2(0.8 / effort.tolerance**2)) - 4 * is_costly, 11, 24)
        return replace(
            effort,
            seed=(*effort.seed, Stream.FITTING),
            tolerance=effort.tolerance * (SETTLING if self.is_simulated else 4),
            draws=1 << int(draws),
        )

    def found(self) -> Found:
        channel, effort = self.channel, self._fitting
        measure = LeastLight(channel.rows, self.programme, channel.backend.kinds)
        if channel.nodes:  # each would need integrals of its own for every draw
            effort = effort.summing(effort.most_terms / 4)
        fitted = answer(channel.backend, Query(measure, Schedule(self.n), effort))
        if fitted.fit is None and self.is_simulated:
            raise TooLargeError(
                channel.scenario.where,
                "barrier needs a channel that is not simulated, or else outcomes that can be "
                "listed. Use fewer measurements, or reveal the readings behind what is shown.",
            )
        fit = fitted.fit or fitted_to_draws(fitted.table, self.programme, self.effort.tolerance / 4)
        if isinstance(fit, Test):
            return Found(self._without_light(fit, fitted))
        is_on_nodes = measure.is_continuous and bool(fitted.fit)
        row = self._listed(fit, fitted, is_on_nodes) if fitted.fit else self._sampled(fit, fitted)
        curve = self._curve(fit, fitted, measure.reading, is_on_nodes)
        # Thresholds that were fitted to a quadrature's likelihoods hold for no others.
        is_stepped = bool(fitted.fit) and (is_on_nodes or bool(channel.scenario.continuous))
        if self.is_simulated:
            return Found(row, None, curve)
        if is_stepped and not (curve and curve.is_of_reading):
            return Found(replace(row, warnings=(*row.warnings, _NOT_KEPT)), None, curve)
        return Found(row, self._light(fit, curve, is_stepped), curve)

    def _without_light(self, test: Test, fitted: Fitted) -> BarrierRow:
        """A sampled test flatters itself a little, so its detection comes from other draws."""
        rate = self.programme.false_alarm
        variance = (fitted.stderr[1:2] / SETTLING) ** 2 + test.doubt**2
        joint = Estimate(np.array([test.detection]), variance, fitted.method, fitted.warnings)
        if fitted.fit is None:
            joint = self.channel.soundness.tests(self.n, np.array([rate]), self.effort)
        detection, error = float(joint.mean[0]), float(joint.stderr[0])
        is_near = error and detection + 2 * error > self.programme.detection
        return replace(
            self.row,
            feasible=False,
            completeness=1 - rate,
            detection=detection,
            method=method_of([joint.method, fitted.method]),
            stderr={**self.row.stderr, "completeness": 0.0, "detection": error},
            warnings=(*joint.warnings, *[_BORDERLINE] * bool(is_near)),
        )

    def _judge(self, fit: Fit) -> FittedLight:
        return FittedLight(self.channel.rows, fit, self.programme, self.channel.is_at_most)

    def _with(self, found: Estimate, least: float) -> BarrierRow:
        names = "floor", "completeness", "detection"
        found = found.widened(self.channel.secret.initial_error * np.eye(len(found.mean))[0])
        row = with_figures(self.row, found, names, self.programme, self.nats)
        return replace(row, gap=max((row.floor or 0) - max(float(least), 0) / self.nats, 0.0))

    def _listed(self, fit: Fit, fitted: Fitted, is_on_nodes: bool) -> BarrierRow:
        numbers = self._judge(fit).on(fitted.table)
        found = Estimate(numbers, 0 * numbers, fitted.method, fitted.warnings)
        if self.is_simulated:
            error = float(fitted.stderr[0]) / SETTLING
            errors = np.append(error, np.full(len(numbers) - 1, self.effort.tolerance))
            found = found.widened(errors).warn(_SIMULATED)
        least = fit.least - SETTLED * (is_on_nodes or self.channel.backend.draws_inside)
        is_wide = bool(fit.total - least > _PROMISED * self.nats)
        is_short = bool(numbers[2:-1].min() < self.programme.detection - 1e-12)
        row = self._with(found.warn(*[_WIDE_GAP] * is_wide, *[_SHORT] * is_short), least)
        return replace(row, stderr={**row.stderr, "gap": row.stderr["floor"]})

    def _sampled(self, fit: Fit, fitted: Fitted) -> BarrierRow:
        """The floor's error takes in its distance from the bound, so that two errors cover the
        least total as well as this light's."""
        backend = self.channel.backend
        draws = self._fitting.draws * backend.draws_inside
        effort = replace(self.effort, method=MONTE_CARLO, draws=draws)
        found = answer(backend, Query(self._judge(fit), Schedule(self.n), effort))
        total, least = found.mean[0], max(found.mean[-1], 0)
        distance = max((total - least) / 2, least - total) + found.stderr[-1] / 2
        distance = distance * np.eye(len(found.mean))[0]
        masses = fitted.table[: self.programme.prior_row + 1].sum(axis=1)
        is_thin = bool(abs(masses[-1] / masses[0] - 1) > 0.1)
        wanted = [
            1 - self.programme.false_alarm,
            *[self.programme.detection] * self.programme.hoaxes,
        ]
        is_short = bool((found.mean + 2 * found.stderr < [0, *wanted, -np.inf])[1:].any())
        notes = [_FITTED, *[_THIN] * is_thin, *[_SHORT_ON_DRAWS] * is_short]
        row = self._with(found.widened(distance).warn(*notes), float(least))
        return replace(row, stderr={**row.stderr, "gap": float(found.stderr[-1]) / self.nats})

    def _curve(self, fit: Fit, fitted: Fitted, reading: str, is_on_nodes: bool) -> Curve | None:
        """Against the one reading, if that is all that the light uses; else against the secret."""
        passes, x = fit.passes[fit.partition.cells_of(fitted.table)], fitted.readings
        if x is not None and (is_on_nodes or len(np.unique(x)) == len(x)):
            order = np.argsort(x, kind="stable")
            order = order[fitted.table[: self.programme.prior_row + 1, order].max(axis=0) > 1e-12]
            return Curve(reading, True, x[order], passes[order])
        if (numbers := self.channel.numbers) is None:
            return None
        values = fitted.table[self.programme.prior_row + 1 :]
        return Curve(self.row.secret, False, numbers, values @ passes / values.sum(axis=1))

    def _light(self, fit: Fit, curve: Curve | None, is_stepped: bool) -> Light:
        row, study = self.row, self.channel.soundness.request.study
        partition = Partition() if is_stepped else fit.partition
        return Light(
            protocol=row.protocol,
            secret=row.secret,
            measurements=self.n,
            required_detection=row.required_detection,
            false_alarm=row.false_alarm,
            by_reading=curve.as_steps() if curve and curve.is_of_reading else (),
            fingerprint=fingerprint_if_any(study),
            weights=tuple(tuple(each.tolist()) for each in partition.weights),
            branches=tuple(tuple(each.ravel().tolist()) for each in partition.branches),
            chances=() if is_stepped else tuple(fit.passes.tolist()),
        )
