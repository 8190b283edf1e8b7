"""`compare`: each protocol's leak beside its power to catch each hoax."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Unpack, overload

import numpy as np

from leakgauge.analysis.objective import Objective
from leakgauge.analysis.request import Counts, Options, StudyLike, chosen, is_named, opened
from leakgauge.analysis.rule import FalseAlarms, with_rule
from leakgauge.analysis.soundness import Soundness, check_hoaxes, least_of, one_by_one
from leakgauge.caller import checked_number, option
from leakgauge.errors import InputError
from leakgauge.inference import EXACT, Effort, Estimate, method_of
from leakgauge.measures.best_test import ROC_RATES, Power
from leakgauge.model.hoaxes import picked_numbers
from leakgauge.model.scenario import Schedule
from leakgauge.numerics import Floats
from leakgauge.parallel.progress import in_turn
from leakgauge.parallel.streams import Stream
from leakgauge.results.arrays import HoaxRange
from leakgauge.results.details import Comparison
from leakgauge.results.guesses import Dominance
from leakgauge.results.result import Result, defined
from leakgauge.results.rows import CompareRow

_SUMMED_TO, _INTEGRATED_TO = 1e-9, 1e-6


class _Others(Options, total=False):
    measurements: Counts
    hoax: str | Sequence[str] | None
    false_alarm: float
    lookahead: bool


@overload
def compare(
    study: StudyLike, *, dominance: Literal[False] = False, **others: Unpack[_Others]
) -> Comparison: ...
@overload
def compare(
    study: StudyLike, *, dominance: Literal[True], **others: Unpack[_Others]
) -> Dominance: ...
@overload
def compare(study: StudyLike, *, dominance: bool, **others: Unpack[_Others]) -> Result[Any]: ...
def compare(
    study: StudyLike,
    *,
    measurements: Counts = None,
    hoax: str | Sequence[str] | None = None,
    false_alarm: float = 0.01,
    lookahead: bool = False,
    dominance: bool = False,
    **options: Unpack[Options],
) -> Result[Any]:
    """Leak, completeness and detection for one item, and the best detection at `false_alarm`.

    `hoax` is one hoax's name or several; by default all. With `lookahead`, an inspector who has
    `choices` plans all steps, and not only the next. Instead, `dominance` says which protocols leak
    no more than others under every prior and every gain.
    """
    if dominance and is_named({"hoax": hoax}, "hoax"):
        raise InputError(
            "hoax",
            f"cannot go with {option('dominance', True)}, which judges only leaks. Drop one.",
        )
    false_alarm = checked_number("false_alarm", false_alarm, 0, 1)
    with opened(study, options, measurements=measurements) as request:
        request = request.looking_ahead(lookahead)
        if dominance:
            from leakgauge.analysis.dominance import dominance_of  # a solver is slow to import

            return dominance_of(request)
        check_hoaxes(request)
        hoaxes = {n: request.study.hoaxes[n] for n in chosen("hoax", hoax, request.study.hoaxes)}
        request = replace(request, study=request.study.model_copy(update={"hoaxes": hoaxes}))
        objective = Objective.of(request, is_named(options, "secret"))
        found = list[_Judged]()
        for name in in_turn(request.protocols, "protocols"):
            found += _judged(objective, name, false_alarm)
        rows, tolerance = [each.row for each in found], request.tolerance
        keyed = {(x.row.protocol, x.row.hoax, x.row.measurements): x for x in found}
        integrated = any(request.worlds(name)[0].space.continuous for name in request.protocols)
        accuracy = _INTEGRATED_TO if integrated else _SUMMED_TO
        caption = (
            f"{objective.in_words} best_detection is at a false-alarm rate of {false_alarm:g}."
        )
        beaten = (any(_beats(other, row, tolerance, accuracy) for other in rows) for row in rows)
        return Comparison(
            rows=tuple(replace(row, pareto=not by) for row, by in zip(rows, beaten, strict=True)),
            curves={key: (ROC_RATES, each.curve) for key, each in keyed.items()},
            ranges={key: each.members for key, each in keyed.items() if each.members},
            leak_name=objective.label,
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


class _Judged(NamedTuple):
    row: CompareRow
    curve: Floats
    members: HoaxRange | None


def _judged(objective: Objective, protocol: str, false_alarm: float) -> list[_Judged]:
    """By hoax, and then by count."""
    request, backend = objective.request, objective.backend(protocol)
    effort = replace(request.effort, tolerance=request.tolerance)
    soundness = Soundness(request, protocol, backend.scenario, effort)
    counts, by_count = request.counts(protocol, "measurements"), []
    leaks = [objective.after(backend, n) for n in in_turn(counts, "leaks")]
    alarms = soundness.rule.false_alarms(counts) if soundness.rule else [None] * len(counts)
    for n, own, alarm in in_turn([*zip(counts, leaks, alarms, strict=True)], "hoaxes"):
        notes = [*backend.warnings_at(Schedule(n)), *soundness.about_items("compare")]
        own = replace(own, warnings=(*notes, *own.warnings))
        by_count.append([*_Count(soundness, n, false_alarm, own, alarm).judged()])
    return [each for of_hoax in zip(*by_count, strict=True) for each in of_hoax]


@dataclass
class _Count:
    """One protocol after n measurements.

    A line-up finds a hoax's hardest members, and each is then judged on outcomes of its own. So
    sampled figures are not the least of many noisy ones.
    """

    soundness: Soundness
    n: int
    false_alarm: float
    leak: Estimate
    alarm: FalseAlarms | None

    def __post_init__(self) -> None:
        soundness, n, alarm = self.soundness, self.n, self.alarm
        self.rates = np.array([self.false_alarm, *(alarm.mean if alarm else ())]).clip(0, 1)
        count, effort = len(soundness.hoaxes.members), soundness.effort
        effort = replace(effort, seed=(*effort.seed, Stream.SCREENING))
        has_ranges = count > len(soundness.request.study.hoaxes)
        self.tests = self._tests(count, has_ranges, effort) if count > 1 else None
        self.catches = soundness.rejections(n, effort) if alarm and has_ranges else None

    def _tests(self, count: int, has_ranges: bool, effort: Effort) -> Estimate:
        """The numbers of `JointTest`, as far as they are needed and can be had."""
        try:
            return self.soundness.tests(self.n, self.rates, effort)
        except InputError as error:
            reason = f"joint_detection could not be computed: {error.message}"
        own = replace(self.soundness, effort=effort)
        found = Estimate.exact(np.zeros(0))
        if has_ranges:
            found = one_by_one(lambda place: own.best_test(place, self.n, self.rates), count)
        mean, variance = np.append(np.nan, found.mean), np.append(0, found.stderr**2)
        return Estimate(mean, variance, found.method, (*found.warnings, reason))

    def judged(self) -> Iterator[_Judged]:
        found = [self._of(hoax) for hoax in self.soundness.request.study.hoaxes]
        weakest = min((each.row for each in found), key=lambda row: row.best_detection)
        joint, error = weakest.best_detection, weakest.stderr["best_detection"]
        if self.tests:  # no joint test beats a member's own
            own = float(self.tests.stderr[0])
            error = max(own, error * bool(joint < self.tests.mean[0]))
            joint = float(np.clip(self.tests.mean[0], self.false_alarm, joint))
        for each in found:
            stderr = {**each.row.stderr, "joint_detection": error}
            method = method_of([each.row.method, weakest.method])
            row = replace(each.row, joint_detection=defined(joint), stderr=stderr, method=method)
            yield each._replace(row=row)

    def _of(self, hoax: str) -> _Judged:
        soundness, n, leak, alarm = self.soundness, self.n, self.leak, self.alarm
        places = soundness.hoaxes.places(hoax)
        hardest, best = self._best(places)
        caught = self._caught(places) if alarm else None
        parts = [part for part in (leak, alarm, caught, best, self.tests, self.catches) if part]
        warnings = [warning for part in parts for warning in part.warnings]
        errors = map(float, [*leak.stderr, best.stderr[0]])
        row = CompareRow(
            protocol=soundness.protocol,
            hoax=hoax,
            measurements=n,
            leak=defined(leak.mean[0]),
            total=defined(leak.mean[1]),
            false_alarm=self.false_alarm,
            best_detection=float(best.mean[0]),
            hardest=soundness.hoaxes.members[hardest].name,
            method=method_of(part.method for part in parts),
            stderr=dict(zip(("leak", "total", "best_detection"), errors, strict=True)),
            warnings=tuple(dict.fromkeys([*warnings, *soundness.warnings(hoax)])),
        )
        if alarm and caught:
            other, doubt = self._hardest(places, 1)
            at_own_rate = best if other == hardest else soundness.best_test(other, n, self.rates)
            row = with_rule(row, alarm, caught, at_own_rate.widened(np.array([0, doubt])))
        return _Judged(row, best.roc.at(ROC_RATES)[0], self._range(places))

    def _powers(self, places: Sequence[int], rate: int) -> tuple[Floats, Floats]:
        assert self.tests
        at = 1 + len(self.rates) * np.array(places) + rate
        return self.tests.mean[at], self.tests.stderr[at]

    def _hardest(self, places: Sequence[int], rate: int) -> tuple[int, float]:
        found, doubt = least_of(*self._powers(places, rate)) if len(places) > 1 else (0, 0.0)
        return places[found], doubt

    def _best(self, places: Sequence[int]) -> tuple[int, Power]:
        hardest, doubt = self._hardest(places, 0)
        best = self.soundness.best_test(hardest, self.n, self.rates)
        return hardest, best.widened(doubt * (np.arange(len(self.rates)) == 0))

    def _caught(self, places: Sequence[int]) -> Estimate:
        rule, catches, at = self.soundness.rule, self.catches, 1 + np.array(places)
        found, doubt = least_of(catches.mean[at], catches.stderr[at]) if catches else (0, 0.0)
        if catches and catches.method == EXACT:
            return Estimate.exact(catches.mean[at[[found]]])
        assert rule
        return rule.rejections(self.soundness.cheat(places[found]), [self.n])[0].widened(doubt)

    def _range(self, places: Sequence[int]) -> HoaxRange | None:
        if len(places) == 1:
            return None
        members = [self.soundness.hoaxes.members[place] for place in places]
        return HoaxRange(
            [str(member.name) for member in members],
            picked_numbers(members),
            self._powers(places, 0)[0],
            self.catches.mean[1 + np.array(places)] if self.catches else None,
        )
