"""`barrier`: how little any pass-or-fail light can leak, and the light that does."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice, tee
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from leakgauge.analysis.fingerprint import fingerprint_if_any
from leakgauge.analysis.light_channel import LightChannel
from leakgauge.analysis.request import Counts, Options, Request, StudyLike, opened
from leakgauge.analysis.soundness import Detections, check_hoaxes, checked_detections
from leakgauge.caller import argument, checked_number, option
from leakgauge.errors import InputError, TooLargeError
from leakgauge.files.disk import check_writable
from leakgauge.inference import EXACT, MONTE_CARLO, Effort, Estimate, Query, answer, method_of
from leakgauge.measures.joint_test import Test
from leakgauge.measures.least_light import Fit, Programme
from leakgauge.measures.light import (
    SETTLING,
    Fitted,
    FittedLight,
    LeastLight,
    OwnLight,
    fitted_to_draws,
)
from leakgauge.measures.partition import Partition
from leakgauge.model.scenario import Schedule, check_rule
from leakgauge.parallel.progress import tracked
from leakgauge.parallel.streams import Stream
from leakgauge.results.arrays import Curve
from leakgauge.results.lights import Barrier, Light
from leakgauge.results.rows import BarrierRow

_SETS, _MANY_NODES = 7, 400
_SETTLED = 2.5e-6
"""In nats: how closely sums over continuous readings or secrets give a floor."""
_PROMISED = 1e-5
_ONE_MEMBER = (
    "The hoax {} has one member, so the light may pass every other cheat, even a cruder one. "
    "Give it a range with 'any', or the floor may be far too low."
)
_WIDE_GAP = "The search for the light stopped early. The gap is the one that was reached."
_SHORT = "The light has the required detection only to nine decimals."
_UNSETTLED = (
    "The nodes for the continuous secret reached their limit before the figures had settled. "
    "The gap and the errors include the last change, but may be too small."
)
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
            (count, wanted)
            for protocol in request.protocols
            for secret in request.secrets
            for count in _counts(request, protocol, secret)
            for wanted in detections
        ]
        if output is not None:
            _check_output(Path(output), len(tasks))
        shown = tracked(tasks, len(tasks), "fitting lights")
        found = [count.light(wanted, false_alarm) for count, wanted in shown]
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


def _counts(request: Request, protocol: str, secret: str) -> Iterator["_Count"]:
    channel = LightChannel.of(request, protocol, secret)
    soundness, hoaxes = channel.soundness, request.study.hoaxes
    notes = [*soundness.about_items("barrier"), *(w for h in hoaxes for w in soundness.warnings(h))]
    notes += [
        _ONE_MEMBER.format(hoax) for hoax in hoaxes if len(soundness.hoaxes.places(hoax)) == 1
    ]
    for n in request.counts(protocol, "measurements"):
        yield _Count(channel, n, [*channel.assessed.warnings_at(Schedule(n)), *notes])


class _Found(NamedTuple):
    row: BarrierRow
    light: Light | None = None
    curve: Curve | None = None


@dataclass
class _Count:
    """One protocol and secret after n measurements."""

    channel: LightChannel
    n: int
    notes: list[str]

    def __post_init__(self) -> None:
        is_sampled = self.channel.soundness.effort.method == MONTE_CARLO
        (self._on_nodes,) = tee(
            islice(self.channel.on_nodes(self.n), 0 if is_sampled else _SETS), 1
        )
        self._own: dict[LightChannel, Estimate] = {}

    def light(self, detection: float, false_alarm: float) -> _Found:
        """Where no exact sum has nodes, the channel without any gives what can be had."""
        with suppress(InputError):  # a fault of the study's own comes again
            rows: list[BarrierRow] = []
            for channel in copy(self._on_nodes):
                found = self._on(channel, detection, false_alarm)
                is_last = len(rows) + 1 == _SETS or channel.nodes[0].size > _MANY_NODES
                if rows and (row := _if_settled(rows[-1], found.row, is_last)):
                    return found._replace(row=row)
                rows.append(found.row)
        return self._on(self.channel, detection, false_alarm)

    def _on(self, channel: LightChannel, detection: float, false_alarm: float) -> _Found:
        programme = channel.programme(detection, false_alarm)
        found = _Search(channel, programme, self.n).found()
        row = self._with_own_rule(found.row, channel, programme)
        warnings = tuple(dict.fromkeys([*self.notes, *channel.warnings, *row.warnings]))
        return found._replace(row=replace(row, warnings=warnings))

    def _with_own_rule(
        self, row: BarrierRow, channel: LightChannel, programme: Programme
    ) -> BarrierRow:
        soundness = channel.soundness
        if not (rule := soundness.rule):
            return row
        try:
            if channel not in self._own:
                check_rule(rule.accept, soundness.hoaxes.truth, self.n)
                backend, rejection = rule.by_case(channel.scenario)
                measure = OwnLight(channel.rows, rejection, programme, channel.is_at_most)
                found = answer(backend, Query(measure, Schedule(self.n), soundness.effort))
                self._own[channel] = rule.finished(found, backend)
        except InputError as error:
            note = f"The protocol's own rule could not be judged: {error}"
            return replace(row, warnings=(*row.warnings, note))
        names = "rule_leak", "rule_completeness", "rule_detection"
        return _with_figures(row, self._own[channel], names, programme, soundness.request.nats)


def _if_settled(before: BarrierRow, row: BarrierRow, is_last: bool) -> BarrierRow | None:
    """What moved between the last two sets of nodes goes into the gap, or into the errors."""
    names = ["rule_leak", "rule_completeness", "rule_detection"]
    names.append("floor" if row.feasible else "detection")
    moved = {
        name: abs(new - old) - 2 * math.hypot(row.stderr[name], before.stderr[name])
        for name in names
        if (new := getattr(row, name)) is not None and (old := getattr(before, name)) is not None
    }
    unsettled = {name: change for name, change in moved.items() if change > _SETTLED}
    if unsettled or before.feasible != row.feasible:
        if not is_last:
            return None
        stderr = {name: math.hypot(row.stderr[name], x) for name, x in unsettled.items()}
        row = replace(row, stderr={**row.stderr, **stderr}, warnings=(*row.warnings, _UNSETTLED))
    return replace(row, gap=None if row.gap is None else row.gap + max(moved.get("floor", 0), 0))


def _with_figures(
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
class _Search:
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

    def found(self) -> _Found:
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
            return _Found(self._without_light(fit, fitted))
        row = self._listed(fit, fitted) if fitted.fit else self._sampled(fit, fitted)
        is_on_nodes = measure.is_continuous and bool(fitted.fit)
        curve = self._curve(fit, fitted, measure.reading, is_on_nodes)
        # Thresholds that were fitted to a quadrature's likelihoods hold for no others.
        is_stepped = bool(fitted.fit) and (is_on_nodes or bool(channel.scenario.continuous))
        if self.is_simulated:
            return _Found(row, None, curve)
        if is_stepped and not (curve and curve.is_of_reading):
            return _Found(replace(row, warnings=(*row.warnings, _NOT_KEPT)), None, curve)
        return _Found(row, self._light(fit, curve, is_stepped), curve)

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
        row = _with_figures(self.row, found, names, self.programme, self.nats)
        return replace(row, gap=max((row.floor or 0) - max(float(least), 0) / self.nats, 0.0))

    def _listed(self, fit: Fit, fitted: Fitted) -> BarrierRow:
        numbers = self._judge(fit).on(fitted.table)
        found = Estimate(numbers, 0 * numbers, fitted.method, fitted.warnings)
        if self.is_simulated:
            error = float(fitted.stderr[0]) / SETTLING
            errors = np.append(error, np.full(len(numbers) - 1, self.effort.tolerance))
            found = found.widened(errors).warn(_SIMULATED)
        is_integrated = any(kind.continuous for kind in self.channel.backend.kinds.values())
        least = fit.least - _SETTLED * (is_integrated or self.channel.backend.draws_inside)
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
