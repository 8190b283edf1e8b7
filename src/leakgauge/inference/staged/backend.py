"""The staged side of the seam: for each schedule, it finds a backend that follows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from leakgauge.caller import option
from leakgauge.errors import TooLargeError
from leakgauge.inference.backend import Backend, Compiler, shallow
from leakgauge.inference.scored import Readings
from leakgauge.inference.staged.forms import Form
from leakgauge.inference.staged.legs import Delegating, Leg, Legs
from leakgauge.inference.staged.ways import Way, opened, ways_for
from leakgauge.model.scenario import TRUTH, Scenario, Schedule

_KEPT = 4
"""Compiled schedules. A search may try thousands."""


@dataclass(frozen=True, eq=False, kw_only=True)
class StagedBackend(Delegating):
    others: Compiler
    is_evened: bool = False
    compiled: dict[object, Leg] = field(default_factory=dict)
    """By way, or by schedule."""

    @classmethod
    def of(cls, scenario: Scenario, others: Compiler) -> Self:
        """One measurement gives the secrets and the kinds."""
        is_apart = scenario.chooser is not None and len(scenario.secrets) > 1
        own = replace(scenario, chooser=None, looks_ahead=False) if is_apart else scenario
        bare = cls(scenario=own, secrets=(), kinds={}, others=others)
        form, first = bare._follower(Schedule(1))
        return replace(
            bare,
            scenario=scenario,
            secrets=first.secrets,
            kinds={form.source(name).name: kind for name, kind in first.kinds.items()},
            has_classes=scenario.links_items,
            left_out=first.left_out,
            compiled={} if is_apart else bare.compiled,
        )

    def _leg(self, schedule: Schedule, is_stepwise: bool = False) -> tuple[Way, Leg]:
        """By the first way that some backend takes."""
        form, errors = opened(self.scenario, schedule), list[TooLargeError]()
        for way in ways_for(form, schedule, is_stepwise):
            try:
                return way, self._by(way, form, schedule)
            except TooLargeError as error:
                errors.append(error)
        if not self.scenario.is_staged:
            raise errors[0]
        where, features = self.scenario.where, " and ".join(_features(self.scenario))
        cause = errors[0].message if errors[0].where == where else errors[0]
        raise TooLargeError(where, f"cannot be computed with {features}: {cause}")

    def _by(self, way: Way, form: Form, schedule: Schedule) -> Leg:
        """A form that is not whole serves every count of measurements."""
        key = way, schedule.items == 1
        if leg := self.compiled.get(key):
            return leg
        backend = self.others((form := way(form, schedule)).scenario)
        if form.depth < min(backend.depths):
            may_matter = form.hides_counts and not (
                backend.allows_truth or self.scenario.cover == "both"
            )
            warnings = (*backend.warnings, *[shallow(form.depth)] * may_matter)
            backend = replace(backend, depths=(form.depth, form.depth), warnings=warnings)
        leg = Leg(form, backend.evened(0) if self.is_evened else backend)
        if not form.is_whole:
            self.compiled[key] = leg
        return leg

    def _follower(self, schedule: Schedule) -> Leg:
        if (key := schedule._replace(items=min(schedule.items, 2))) not in self.compiled:
            for old in [each for each in self.compiled if isinstance(each, Schedule)][:-_KEPT]:
                del self.compiled[old]
            self.compiled[key] = self._leg(schedule)[1]
        return self.compiled[key]

    def following(self, schedule: Schedule) -> tuple[Backend, Schedule]:
        form, backend = self._follower(schedule)
        return backend, form.schedule(schedule)

    def stepwise(self, steps: Sequence[Schedule], actual: Readings | None = None) -> Backend:
        """Each count of measurements before a verdict is a protocol of its own."""
        way, last = self._leg(steps[-1], is_stepwise=True)
        legs = {steps[-1].measurements: last}
        for step in steps if last.form.is_whole else ():
            if step.measurements not in legs:
                legs[step.measurements] = self._by(way, opened(self.scenario, step), step)
        stepped = {
            n: Leg(form, backend.stepwise([form.schedule(steps[-1])], actual))
            for n, (form, backend) in sorted(legs.items())
        }
        return Legs.of(
            stepped, scenario=self.scenario, kinds=self.kinds, warnings=self._own_warnings
        )

    def apart(self) -> list[tuple[list[int], Self]]:
        """A chooser picks other settings for each secret."""
        if not self.scenario.chooser or len(self.scenario.secrets) == 1:
            return super().apart()
        places = range(len(self.secrets))
        return self.remembered("apart", lambda: [([place], self._about(place)) for place in places])

    def _about(self, place: int) -> Self:
        secret = self.secrets[place]
        return replace(
            self, scenario=self.scenario.about([secret.name]), secrets=[secret], compiled={}
        )

    def evened(self, place: int) -> Self:
        return replace(self._about(place), is_evened=True)

    @property
    def _own_warnings(self) -> tuple[str, ...]:
        if not self.scenario.chooser or self.scenario.looks_ahead:
            return self.warnings
        return (
            *self.warnings,
            "The inspector looks one step ahead, which is not always the best strategy. 'policy' "
            f"shows it beside the best fixed setting, and {option('lookahead', True)} plans all "
            "steps.",
        )

    def warnings_at(self, schedule: Schedule) -> tuple[str, ...]:
        followers = (own.following(schedule) for _, own in self.apart())
        found = (warning for backend, own in followers for warning in backend.warnings_at(own))
        return tuple(dict.fromkeys([*self._own_warnings, *found]))


def _features(scenario: Scenario) -> Iterator[str]:
    truth = scenario.worlds[TRUTH]
    stages = {truth.stage_of(name) for name in truth.sources(scenario.informative)}
    found = {
        "a reading taken once": not all(stage.is_repeated for stage in stages),
        "one verdict": bool(scenario.verdicts),
        "'choices'": bool(truth.settings),
    }
    yield from (feature for feature, holds in found.items() if holds)
    if not any(found.values()) or any(stage.turn or stage.repeats > 1 for stage in stages):
        yield "'combine'"
