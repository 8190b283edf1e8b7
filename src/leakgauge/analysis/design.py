"""`design`: the constants at which a protocol's own rule catches every hoax and leaks least."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Literal, Unpack

import numpy as np

from leakgauge import limits
from leakgauge.analysis.checkpoint import Checkpoint
from leakgauge.analysis.objective import Objective
from leakgauge.analysis.request import (
    Counts,
    Options,
    Request,
    StudyLike,
    constants_in,
    is_named,
    opened,
)
from leakgauge.analysis.search.places import ROUNDING, Places
from leakgauge.analysis.searches import Search
from leakgauge.analysis.settings import Point, Varied, axes_of
from leakgauge.analysis.soundness import Detections, check_hoaxes, checked_detections, least_of
from leakgauge.analysis.trials import Judge, Task, Trials, stored_trials
from leakgauge.caller import checked_number
from leakgauge.errors import InputError, TooLargeError, listed
from leakgauge.inference import method_of
from leakgauge.model.values import Range
from leakgauge.numerics import Floats, slices
from leakgauge.parallel.progress import progress
from leakgauge.results.details import Design
from leakgauge.results.result import defined
from leakgauge.results.rows import DesignRow

_JUMPS = (
    "The figures jump as the settings move, so the search may have missed a narrow stretch that "
    "leaks less. Give a threshold on a count a constant of its own, and list its values."
)
_MARGIN = (
    "The rule's rates are sampled, so the search asked for each requirement by two standard "
    "errors. Settings on the very edge may leak less. A lower tolerance narrows that."
)
_BORDERLINE = (
    "These settings meet the requirements only within the errors. A lower tolerance draws more."
)


def design(
    study: StudyLike,
    *,
    vary: Varied,
    detection: Detections,
    false_alarm: float = 0.01,
    measurements: Counts = None,
    output: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Design:
    """The constants with the least leak at which `accept` passes all but `false_alarm` of genuine
    items, and rejects every member of every hoax with probability `detection`.

    `vary` gives each a list, or {"from": ..., "to": ...} for a continuous range. Finished trials
    are kept in the JSON file `output`, and are not computed again.
    """
    detections = checked_detections(detection)
    false_alarm = checked_number("false_alarm", false_alarm, 0, 1)
    with opened(study, options, measurements=measurements) as request:
        check_hoaxes(request)
        lists, ranges = axes_of(request.study, vary, constants_in(options))
        _check_size(lists, ranges)
        request, notes = _with_rules(request, is_named(options, "protocol"))
        objective = Objective.of(request, is_named(options, "secret"))
        judge, effort = Judge(objective, _draws(request, detections, false_alarm)), request.effort
        asked = ["design", objective.by_utility, objective.secrets, request.unit]
        checkpoint = Checkpoint(
            output, "design", request.study, [*asked, effort.method, effort.tolerance, effort.seed]
        )
        trials, rows = (
            Trials(judge, known=dict(checkpoint.kept(partial(stored_trials, judge.draws)))),
            list[DesignRow](),
        )
        problems = [
            _Problem(trials, protocol, n, lists, ranges, wanted, false_alarm)
            for protocol in request.protocols
            for n in request.counts(protocol, "measurements")
            for wanted in detections
        ]

        def result() -> Design:
            caption = f"{objective.in_words} The false-alarm rate is at most {false_alarm:g}."
            return Design(
                rows=tuple(rows), leak_name=objective.label, **request.result_fields(caption)
            )

        def text() -> str:
            return f"{result().to_json()[:-1]}, {trials.as_json()}}}"

        with progress("designing", len(problems)) as show:

            def on_each() -> None:
                show(len(rows) + problems[len(rows)].done, f", {len(trials.known):,} trials")
                checkpoint.save_if_due(text)

            trials.on_each = on_each
            try:
                for problem in problems:
                    rows.append(problem.row([*notes, *checkpoint.warnings]))
            finally:
                checkpoint.save(text)
        return result()


def _check_size(lists: Mapping[str, Sequence[float]], ranges: Mapping[str, Range]) -> None:
    if len(ranges) > limits.RANGES:
        raise TooLargeError(
            "vary",
            f"has {len(ranges)} continuous ranges, and the limit is {limits.RANGES}. Fix some.",
        )
    if ranges and (count := math.prod(map(len, lists.values()))) > limits.SEARCHES:
        raise TooLargeError(
            "vary",
            f"lists {count:,} combinations, each with a search of the ranges, and the limit is "
            f"{limits.SEARCHES:,}. List fewer, or make a list a range.",
        )


def _with_rules(request: Request, are_named: bool) -> tuple[Request, list[str]]:
    """Unless they were asked for, the protocols without a rule are left out."""
    without = [name for name in request.protocols if request.procedure(name).accept is None]
    if without and (are_named or without == request.protocols):
        raise InputError(
            f"protocols.{without[0]}",
            "has no 'accept' rule, so there is nothing to design. Add one, such as "
            "accept = \"counts < cut\", or ask 'barrier' for the best rule.",
        )
    notes = [f"Protocols with no 'accept' rule are left out: {listed(without)}."] * bool(without)
    return replace(request, protocols=[p for p in request.protocols if p not in without]), notes


def _draws(request: Request, detections: Sequence[float], false_alarm: float) -> int:
    """At the default tolerance, the smallest rate that matters is known to a twelfth."""
    smallest = max(min(false_alarm, 1 - max(detections)), 1e-3)
    wanted = 150 / smallest * (0.005 / request.tolerance) ** 2
    return 1 << min(max(math.ceil(math.log2(wanted)), 11), 20)


@dataclass
class _Problem:
    trials: Trials
    protocol: str
    n: int
    lists: Mapping[str, Sequence[float]]
    ranges: Mapping[str, Range]
    detection: float
    false_alarm: float
    done: float = 0
    """The share of its lists' combinations."""

    def __post_init__(self) -> None:
        used = self.trials.used[self.protocol]["rates"]
        self.idle = [name for name in (*self.lists, *self.ranges) if name not in used]
        self.lists = {name: x for name, x in self.lists.items() if name in used}
        self.ranges = {name: x for name, x in self.ranges.items() if name in used}
        self.has_jumps = False

    def _look_up(self, kind: Literal["leak", "rates"], points: Sequence[Point]) -> list[Floats]:
        return self.trials.of([Task(kind, self.protocol, self.n, point) for point in points])

    def _searched(self, combinations: Sequence[Sequence[float]]) -> Iterator[Sequence[float]]:
        """Each of these values of the lists, with its best place in the ranges."""
        asked = self.protocol, self.n, self.ranges, self.detection, self.false_alarm
        searches = [Search(tuple(zip(self.lists, x, strict=True)), *asked) for x in combinations]
        for done, (point, has_jumps) in enumerate(self.trials.side_by_side(searches), 1):
            self.has_jumps, self.done = self.has_jumps | has_jumps, done / len(searches)
            yield [value for _, value in point]

    def _best(self) -> Point:
        names, combinations = [*self.lists, *self.ranges], list(product(*self.lists.values()))

        def named(places: Sequence[Sequence[float]]) -> list[Point]:
            return [tuple(zip(names, place, strict=True)) for place in places]

        among = Places(
            lambda places: self._look_up("rates", named(places)),
            lambda places: self._look_up("leak", named(places)),
            self.detection,
            self.false_alarm,
        )
        if self.ranges:
            among.tried(list(self._searched(combinations)))
        else:
            for some in slices(len(combinations), 256):
                among.tried(combinations[some])
                self.done = some.stop / len(combinations)
        (short, leak), best = among.ranks[among.best], among.best
        for digits in range(2, 10) if self.ranges else ():  # the fewest that cost next to nothing
            own = zip(best[len(self.lists) :], self.ranges.values(), strict=True)
            values = (min(max(float(f"{x:.{digits}g}"), ends.low), ends.high) for x, ends in own)
            (plain,) = among.tried([[*best[: len(self.lists)], *values]])
            if among.ranks[plain][0] <= short * (1 + 1e-6) and among.ranks[plain][1] <= leak + 2e-5:
                return named([plain])[0]
        return named([best])[0]

    def row(self, notes: Sequence[str]) -> DesignRow:
        """Its figures come from other draws than the search's, and from more."""
        point, judge = self._best(), replace(self.trials.judge, draws=4 * self.trials.judge.draws)
        leak = judge(Task("leak", self.protocol, self.n, point))
        rates = judge(Task("rates", self.protocol, self.n, point))
        hardest, doubt = least_of(rates.mean[1:], rates.stderr[1:])
        (alarm, caught), errors = rates.mean[[0, 1 + hardest]], rates.stderr[[0, 1 + hardest]]
        errors[1] = math.hypot(errors[1], doubt)
        shortfalls = np.array([alarm - self.false_alarm, self.detection - caught]) - ROUNDING
        feasible = bool((shortfalls <= 2 * errors).all())
        notes = [*leak.warnings, *rates.warnings, *notes, *self._warnings(point)]
        notes += [_BORDERLINE] * (feasible and bool((shortfalls > -errors).any()))
        notes += [_MARGIN] * (feasible and bool(errors.any()))
        names = "leak", "completeness", "detection"
        return DesignRow(
            protocol=self.protocol,
            measurements=self.n,
            required_detection=self.detection,
            false_alarm=self.false_alarm,
            feasible=feasible,
            settings=dict(point),
            leak=defined(leak.mean[0]),
            completeness=1 - float(np.clip(alarm, 0, 1)),
            detection=min(float(caught), 1.0),
            method=method_of([leak.method, rates.method]),
            stderr=dict(zip(names, map(float, [leak.stderr[0], *errors]), strict=True)),
            warnings=tuple(dict.fromkeys(notes)),
        )

    def _warnings(self, point: Point) -> Iterator[str]:
        soundness = self.trials.judge.soundness(self.protocol, point)
        yield from soundness.about_items("design")
        for hoax in soundness.request.study.hoaxes:
            yield from soundness.warnings(hoax)
        if self.idle:
            yield f"{self.protocol} does not use {listed(self.idle)}."
        yield from [_JUMPS] * self.has_jumps
