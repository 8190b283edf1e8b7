"""`check`: a study's faults, its meaning in words, and the work that `assess` would do."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest
from typing import Unpack

import numpy as np

from leakgauge.analysis.request import Counts, Options, Request, StudyLike, opened
from leakgauge.analysis.rule import Verdicts
from leakgauge.analysis.traps import traps_in
from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference import (
    MONTE_CARLO,
    Backend,
    Estimate,
    Forecast,
    Forecaster,
    Query,
    backend_for,
    seconds_to_compile,
)
from leakgauge.measures.learning import Learning
from leakgauge.measures.utility import secrets_in_utility, utility_of
from leakgauge.model.hoaxes import Hoaxes, Member
from leakgauge.model.outline import Line, Section, joined, sections
from leakgauge.model.scenario import TRUTH, Scenario, Schedule, check_rule
from leakgauge.model.study import Study
from leakgauge.results.checked import Checked, in_text, roughly
from leakgauge.results.rows import CheckRow

_FOR_PROTOCOLS, _FOR_SCHEDULES, _FOR_PILOTS, _FOR_HOAXES = 2.5, 1.5, 0.4, 0.5
"""The seconds that each may take in all. They are the engine's count, and no clock's."""
_FEWEST_SCHEDULES = 12
_RULE_DRAWS, _RULE_MEASUREMENTS = 64, 1_000
_ALL_NUMBERS = "Whether each distribution has valid arguments, and each prior allows the truth"
_PASSED_OVER = "Not forecast, since there are so many rows. See those around it."


def check(
    study: StudyLike,
    *,
    measurements: Counts = None,
    items: Counts = None,
    **options: Unpack[Options],
) -> Checked:
    """Validate a study, say who knows what, and forecast the method and time of `assess`'s rows.

    A fault raises the error that `assess` or `compare` would. A row that is only too large has no
    method, and the refusal as its warning.
    """
    with opened(study, options, measurements=measurements, items=items) as request:
        own = _Check(request)
        rows = [row for protocol in request.protocols for row in own.rows(protocol)]
        own.try_rules_and_hoaxes()
        unchecked = [f"{what}, under {joined(names)}." for what, names in own.unchecked.items()]
        remarks = {"Worth a second look": [*traps_in(request)], "Not checked, for size": unchecked}
        words = sections(_as_asked(request), request.protocols)
        words += [Section(key, [Line("", x) for x in xs]) for key, xs in remarks.items() if xs]
        fields = request.result_fields(in_text(words, own.verdict(rows)))
        return Checked(rows=tuple(rows), _words=words, **fields)


@dataclass
class _Check:
    request: Request
    forecaster: Forecaster = field(default_factory=lambda: Forecaster(_FOR_PILOTS))
    unchecked: dict[str, list[str]] = field(default_factory=dict)
    """Each thing, and under which protocols."""
    compiled: dict[str, float] = field(default_factory=dict)
    """The seconds that each protocol took."""
    simulated: set[str] = field(default_factory=set)
    """The protocols in which even a few draws need a channel to be fitted."""

    def rows(self, protocol: str) -> list[CheckRow]:
        """In the order of `assess`."""
        backend, schedules = self._backend(protocol), self.request.schedules(protocol)
        sources = dict.fromkeys(schedules, backend)
        # A schedule may need a backend of its own.
        share = _FOR_SCHEDULES / len(self.request.protocols)
        most = max(int(share / self.compiled.get(protocol, math.inf)), _FEWEST_SCHEDULES)
        if isinstance(backend, Backend) and (count := len(schedules)) > most:
            picked = (schedules[round(place)] for place in np.linspace(0, count - 1, most))
            sources = {**dict.fromkeys(schedules, _PASSED_OVER), **dict.fromkeys(picked, backend)}
            self._leave(
                f"All but {most} of the {count:,} counts of measurements and items", protocol
            )
        found = [self._rows(protocol, *pair) for pair in sources.items()]
        return [row for of_secret in zip(*found, strict=True) for row in of_secret]

    def _backend(self, protocol: str) -> Backend | str:
        """Or why there is none."""
        request = self.request
        secrets = list(dict.fromkeys([*request.secrets, *secrets_in_utility(request.study)]))
        scenario = request.scenario(protocol, secrets)
        try:
            seconds = seconds_to_compile(scenario)
            if seconds + sum(self.compiled.values()) <= _FOR_PROTOCOLS:
                backend = request.backend(protocol, secrets)
                self.compiled[protocol] = seconds
                _try_utility(request.study, backend)
                if backend.apart()[0][1].following(Schedule(1))[0].is_estimated:
                    self.simulated.add(protocol)
                return backend
        except TooLargeError as error:
            self._leave(_ALL_NUMBERS, protocol)
            return str(error)
        self._leave(_ALL_NUMBERS, protocol)
        return (
            "Not forecast, which does not mean that assess would refuse. Just to set this protocol "
            f"up takes about {roughly(max(seconds, 0.1))} s, more than this check had left."
        )

    def _rows(self, protocol: str, schedule: Schedule, backend: Backend | str) -> list[CheckRow]:
        """`backend` may be the reason for having none."""
        secrets = self.request.secrets
        forecasts: Sequence[Forecast | str]
        try:
            forecasts = (
                [backend] * len(secrets)
                if isinstance(backend, str)
                else self._forecasts(backend, schedule)
            )
        except TooLargeError as error:
            forecasts = [str(error)] * len(secrets)
        # Not `warnings_at`: to judge whether a grid is too coarse can take longer than all else.
        warnings = () if isinstance(backend, str) else tuple(dict.fromkeys(backend.warnings))
        return [
            CheckRow(
                protocol=protocol,
                secret=secret,
                **schedule._asdict(),
                method=None if isinstance(own, str) else own.method,
                seconds=None if isinstance(own, str) else float(f"{own.seconds:.2g}"),
                stderr={},
                warnings=(own, *warnings) if isinstance(own, str) else warnings,
            )
            for secret, own in zip(secrets, forecasts, strict=False)  # the utility's come last
        ]

    def _forecasts(self, backend: Backend, schedule: Schedule) -> list[Forecast | str]:
        """Each secret's, on the way that `terms_of` takes. Those that go together share a time."""
        if len(groups := backend.apart()) > 1:
            found: dict[int, Forecast | str] = {}
            for places, own in groups:
                found.update(zip(places, self._forecasts(own, schedule), strict=True))
            return [found[place] for place in sorted(found)]
        follower, followed = backend.following(schedule)
        if follower is not backend:
            return self._forecasts(follower, followed)
        linked, count = backend.linked(schedule), len(backend.secrets)
        learning = Learning(schedule.items // linked.items, backend.shares_likelihood)
        whole = self.forecaster.answer(backend, Query(learning, linked, self.request.effort))
        if isinstance(whole, InputError):
            return [str(whole)] * count
        return [whole._replace(seconds=whole.seconds / count)] * count

    def try_rules_and_hoaxes(self) -> None:
        """Raise what `compare` would. The protocols share the time evenly."""
        request, share = self.request, _FOR_HOAXES / len(self.request.protocols)
        for turn, protocol in enumerate(request.protocols):
            scenario = request.scenario(protocol, request.secrets[:1])
            seconds = self.compiled.get(protocol, math.inf)
            most = max(int(share / seconds), 1) if seconds <= _FOR_HOAXES else 0
            if not self._has_tried_rule(protocol, scenario, may_draw=most > 0):
                self._leave("Whether 'accept' has a value at drawn readings", protocol)
            self._try_hoaxes(protocol, scenario, most, turn)

    def _has_tried_rule(self, protocol: str, scenario: Scenario, may_draw: bool) -> bool:
        if (accept := self.request.procedure(protocol).accept) is None:
            return True
        truth, counts = scenario.worlds[TRUTH], self.request.counts(protocol, "measurements")
        may_draw &= protocol not in self.simulated and min(counts) <= _RULE_MEASUREMENTS
        effort = replace(self.request.effort, method=MONTE_CARLO, draws=_RULE_DRAWS)
        try:
            check_rule(accept, truth, max(counts))
            if may_draw:
                Verdicts(scenario, accept, effort).rejections(truth, [min(counts)])
        except TooLargeError:
            return False
        return may_draw

    def _try_hoaxes(self, protocol: str, scenario: Scenario, most: int, turn: int) -> None:
        """Each protocol goes on from the member at which the one before would stop."""
        hoaxes = Hoaxes(self.request.study, protocol, scenario.worlds[TRUTH])
        members = deque(_extremes_first(hoaxes))
        if most < 2 * len(self.request.study.hoaxes):
            members.rotate(-turn * most)
        left = list(members)[most:]
        for member in islice(members, most):
            try:
                backend_for(scenario.between(hoaxes.worlds_of(member), "both"))
            except TooLargeError:
                left.append(member)
        if left:
            names = joined(dict.fromkeys(member.hoax for member in left))
            count = f"{len(left):,} of the {len(members):,} ways to cheat"
            self._leave(f"{count}, in {names}", protocol)

    def _leave(self, what: str, protocol: str) -> None:
        self.unchecked.setdefault(what, []).append(protocol)

    def verdict(self, rows: Sequence[CheckRow]) -> str:
        seconds = sum(row.seconds or 0 for row in rows) + sum(self.compiled.values())
        found = "No fault was found" + " in what was checked" * bool(self.unchecked)
        if all(row.method is None for row in rows):
            return f"{found}, but no row has a forecast."
        some = "all rows" if all(row.method for row in rows) else "the rows that have a method"
        time = "under a second" if seconds < 1 else f"about {roughly(seconds)} s"
        return f"{found}. On one core, assess should take {time} for {some}. Times are rough."


def _as_asked(request: Request) -> Study:
    """With the counts that were asked for in place of the protocols' own."""
    protocols = dict(request.study.protocols)
    for name in request.protocols:
        counts = {key: request.counts(name, key) for key in Schedule._fields}
        protocols[name] = protocols[name].model_copy(update=counts)
    return request.study.model_copy(update={"protocols": protocols})


def _try_utility(study: Study, backend: Backend) -> None:
    if study.utility is not None:
        count = len(backend.secrets)
        utility_of(study, backend.secrets, Estimate.exact(np.ones(count)), np.arange(count))


def _extremes_first(hoaxes: Hoaxes) -> Iterator[Member]:
    """A member of each hoax in turn. A range goes wrong at its ends, if anywhere."""
    by_hoax: dict[str, list[Member]] = {}
    for member in hoaxes.members:
        by_hoax.setdefault(member.hoax, []).append(member)
    ordered = (own[:1] + own[:0:-1] for own in by_hoax.values())
    return (member for turn in zip_longest(*ordered) for member in turn if member)
