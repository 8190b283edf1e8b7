"""How often one protocol catches each member of each hoax. One line-up serves them all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from leakgauge import limits
from leakgauge.analysis.assumptions import density_warnings
from leakgauge.analysis.request import Request
from leakgauge.analysis.rule import Verdicts
from leakgauge.caller import argument, checked_number
from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference import (
    EXACT,
    MONTE_CARLO,
    Backend,
    Effort,
    Estimate,
    Query,
    Refusal,
    answer,
    attempt,
    backend_for,
    method_of,
)
from leakgauge.measures.best_test import BestTest, Power
from leakgauge.measures.cases import Rows
from leakgauge.measures.pass_rates import Rejections
from leakgauge.measures.rejection import Rejection
from leakgauge.model.hoaxes import Hoaxes
from leakgauge.model.lineup import Case, lined_up
from leakgauge.model.scenario import TRUTH, Scenario, Schedule, check_rule
from leakgauge.model.syntax import reference
from leakgauge.model.variable_law import CASE
from leakgauge.model.world import World
from leakgauge.numerics import Floats
from leakgauge.parallel.progress import in_turn

Detections = float | Sequence[float]
_FEW = 8


def checked_detections(given: Detections) -> list[float]:
    several = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not several:
        raise InputError(argument("detection"), "is empty. Give a number from 0 to 1, or several.")
    if len(several) > limits.DETECTIONS:
        raise TooLargeError(
            argument("detection"),
            f"has {len(several):,} values, and the limit is {limits.DETECTIONS}. Give fewer.",
        )
    return list(dict.fromkeys(checked_number("detection", each, 0, 1) for each in several))


def check_hoaxes(request: Request) -> None:
    if not request.study.hoaxes:
        raise InputError(
            "hoaxes", "the study has none to detect. Add [hoaxes.NAME] with VARIABLE = truth."
        )


@dataclass(frozen=True, eq=False)
class Soundness:
    """`effort` has its tolerance in probability. Members are known by their places."""

    request: Request
    protocol: str
    scenario: Scenario
    effort: Effort

    @cached_property
    def hoaxes(self) -> Hoaxes:
        return Hoaxes(self.request.study, self.protocol, self.scenario.worlds[TRUTH])

    @cached_property
    def rule(self) -> Verdicts | None:
        accept = self.request.procedure(self.protocol).accept
        return None if accept is None else Verdicts(self.scenario, accept, self.effort)

    def cheat(self, place: int) -> World:
        return self.hoaxes.worlds_of(self.hoaxes.members[place])[1]

    def warnings(self, hoax: str) -> Iterator[str]:
        yield from self.hoaxes.warnings_about(hoax)
        for place in self.hoaxes.places(hoax):
            for name, law in self.hoaxes.members[place].laws.items():
                if not isinstance(law.given, float):
                    yield from density_warnings(self.cheat(place), name)

    def about_items(self, command: str) -> list[str]:
        has_several = self.request.study.protocols[self.protocol].items != (1,)
        return [f"{command} judges one item, whatever 'items' says."] * has_several

    @cached_property
    def _pairs(self) -> dict[int, Backend]:
        return {}

    def _pair(self, place: int) -> Backend:
        if place not in self._pairs:
            if len(self._pairs) > _FEW:
                self._pairs.clear()
            worlds = self.hoaxes.worlds_of(self.hoaxes.members[place])
            self._pairs[place] = backend_for(self.scenario.between(worlds, "both"))
        return self._pairs[place]

    def check_members(self) -> None:
        """Raise a fault in the study's own words, which a line-up's are not."""
        for place in range(len(self.hoaxes.members)):
            self._pair(place)

    def best_test(self, place: int, n: int, rates: Floats) -> Power:
        """Against one member, on outcomes of its own."""
        pair = self._pair(place)
        return answer(pair, Query(BestTest(rates), Schedule(n), self.effort)).warn(*pair.warnings)

    @cached_property
    def _lineup(self) -> Scenario:
        """Half of its draws are of genuine items."""
        members = self.hoaxes.members
        shares = np.append(0.5, np.full(len(members), 0.5 / len(members)))
        world = lined_up(self.hoaxes.open_to_tampering, [Case(), *members], shares)
        scenario = self.scenario.between((world, world), "truth")
        return replace(scenario, secrets={CASE: [reference(CASE, "hoaxes")]})

    @cached_property
    def _readings(self) -> Backend:
        return backend_for(self._lineup)

    def tests(self, n: int, rates: Floats, effort: Effort) -> Estimate:
        """The numbers of `JointTest`."""
        from leakgauge.measures.joint_test import JointTest  # its solver is slow to import

        measure, backend = JointTest(len(self.hoaxes.members), rates), self._readings
        return answer(backend, Query(measure, Schedule(n), effort)).warn(*backend.warnings)

    @cached_property
    def _verdicts(self) -> tuple[Backend, Rejection]:
        assert self.rule
        return self.rule.by_case(self._lineup)

    def rejections(self, n: int, effort: Effort) -> Estimate:
        """The rule's, of a genuine item and then of each member."""
        assert self.rule
        truth, count = self.hoaxes.truth, len(self.hoaxes.members)
        check_rule(self.rule.accept, truth, n)
        rule = Verdicts(self.scenario, self.rule.accept, effort)

        @cache
        def alone(place: int) -> Estimate:
            return rule.rejections(self.cheat(place - 1) if place else truth, [n])[0]

        with suppress(InputError):  # a fault of the study's own comes again, in its own words
            backend, rejection = self._verdicts
            query = Query(Rejections(Rows(1 + count), rejection), Schedule(n), effort)
            if effort.method != MONTE_CARLO:
                found = attempt(backend, replace(query, effort=effort.summing(effort.most_terms)))
                if not isinstance(found, Refusal):
                    return rule.finished(found, backend)
            # A line-up must score its draws, which pays only for many members.
            if count > _FEW and not backend.draws_inside and alone(0).method != EXACT:
                return rule.finished(answer(backend, query), backend)
        return one_by_one(alone, 1 + count)


def one_by_one(compute: Callable[[int], Estimate], count: int) -> Estimate:
    """Where no line-up can be computed: the estimates for so many places, end to end."""
    parts = [compute(place) for place in in_turn(range(count), "hoaxes")]
    mean, errors = np.hstack([(part.mean, part.stderr) for part in parts])
    warnings = dict.fromkeys(warning for part in parts for warning in part.warnings)
    return Estimate(mean, errors**2, method_of(part.method for part in parts), tuple(warnings))


def least_of(values: Floats, errors: Floats) -> tuple[int, float]:
    """The place of the least, the first if tied; and how far below it another may truly lie."""
    place = int(np.argmax(values <= values.min() + 1e-12))
    noise = np.hypot(errors, errors[place])
    is_rival = (values - values[place] < 2 * noise) & (np.arange(len(values)) != place)
    return place, float(errors[is_rival].max(initial=0))
