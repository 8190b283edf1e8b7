"""The one place where a backend and a method are chosen."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any, TypeVar

import numpy as np

from leakgauge.caller import option
from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference import timing
from leakgauge.inference.backend import Backend, Candidate, Forecast, Plan, Query
from leakgauge.inference.bootstrap import forecast_with_channel, with_channel_error
from leakgauge.inference.continuous.candidate import Continuous, StagesOnNodes
from leakgauge.inference.entrywise.candidate import Entrywise
from leakgauge.inference.estimate import EXACT, MONTE_CARLO, Refusal
from leakgauge.inference.grid.backend import GridBackend, states_in
from leakgauge.inference.grid.candidate import Adaptive
from leakgauge.inference.mean import Mean
from leakgauge.inference.measure import Answer
from leakgauge.inference.staged.candidate import Staged
from leakgauge.model.scenario import Scenario

_Found = TypeVar("_Found")
_QUICK_TO_COMPILE = 2**14
_LONGEST_TRIAL = 0.15
_LEAD = 5
"""An exact answer is worth so many times the wait for a sampled one, and `QUICK` more."""


def backend_for(scenario: Scenario, among: Sequence[Candidate] | None = None) -> Backend:
    """The scenario, compiled by the cheapest backend that takes it."""
    among = BACKENDS if among is None else among
    costs = {candidate: candidate.cost(scenario) for candidate in among}
    able = {candidate: cost for candidate, cost in costs.items() if not isinstance(cost, Refusal)}
    for candidate in sorted(able, key=able.__getitem__):
        rivals = among[among.index(candidate) + 1 :]
        try:
            backend = candidate.compile(scenario, partial(backend_for, among=rivals))
        except TooLargeError as error:
            costs[candidate] = Refusal(error.message, error.where)
        else:
            return replace(backend, rivals=rivals) if rivals else backend
    raise _error(next(c for c in costs.values() if isinstance(c, Refusal) and c.reason), scenario)


def _second_choice(backend: Backend, most: float) -> Backend | None:
    """Another backend for the same scenario, if there is one that costs at most so much."""
    scenario, rivals = backend.scenario, backend.rivals
    if scenario.prefers_listing:  # then a cheap one was the first choice
        return None
    costs = backend.remembered(Candidate, lambda: [rival.cost(scenario) for rival in rivals])
    if any(not isinstance(cost, Refusal) and cost <= most for cost in costs):
        with suppress(TooLargeError):
            return backend.remembered(backend_for, lambda: backend_for(scenario, rivals))
    return None


def attempt(backend: Backend, query: Query[Answer]) -> Answer | Refusal:
    """By an exact sum wherever that is allowed and not much the slower way, else by sampling."""
    follower, schedule = backend.following(query.schedule)
    if follower is not backend:
        found = attempt(follower, replace(query, schedule=schedule))
        return found if isinstance(found, Refusal) else found.warn(*follower.warnings)
    if not backend.is_estimated:
        return _computed(backend, query)
    if refusal := _needs_a_sum(backend, query):
        return refusal
    return with_channel_error(backend, query, lambda *own: _or_error(_computed(*own), *own))


def _needs_a_sum(backend: Backend, query: Query[Answer]) -> Refusal | None:
    """Why a channel that is only estimated will not do."""
    if not query.measure.drawn_from:
        return Refusal("the channel is known only by simulation.")
    if query.effort.method == EXACT:
        name = backend.simulated[0].names[0] if backend.simulated else "what is shown"
        return Refusal(
            f"{name} is computed from hidden outputs that cannot be summed over, so its channel "
            "must be simulated.",
            is_of_size=False,
        )
    return None


def answer(backend: Backend, query: Query[Answer]) -> Answer:
    """The same, where a refusal is the user's to mend."""
    return _or_error(attempt(backend, query), backend, query)


def _computed(backend: Backend, query: Query[Answer]) -> Answer | Refusal:
    return _by_first_method(backend, query, lambda plan, _: plan.run(), _with_all_of)


def _by_first_method(
    backend: Backend,
    query: Query[Answer],
    of_plan: Callable[[Plan[Answer], str], _Found | Refusal],
    of_other: Callable[[Backend, Query[Answer]], _Found | Refusal],
) -> _Found | Refusal:
    """What the first plan that is not refused gives, or a second choice with the same method."""
    wanted = query.effort.method if query.measure.drawn_from else EXACT
    methods = (EXACT, MONTE_CARLO) if wanted == "auto" else (wanted,)
    for method in methods:
        plan, is_last = backend.plan(query, method), method == methods[-1]
        if not is_last:
            if _yields_to_sampling(backend, query, exact := _foreseen(plan, method, _NO_TRIALS)):
                continue
            plan = exact if isinstance(exact, Refusal) else plan
        found = plan if isinstance(plan, Refusal) else of_plan(plan, method)
        if not isinstance(found, Refusal):
            break
        if other := _second_choice(backend, inf if is_last else _QUICK_TO_COMPILE):
            own = replace(query, effort=replace(query.effort, method=method))
            if not is_last and _yields_to_sampling(backend, query, _NO_TRIALS.attempt(other, own)):
                continue
            if not isinstance(second := of_other(other, own), Refusal):
                return second
    return found


def _yields_to_sampling(backend: Backend, query: Query[Any], exact: Forecast | Refusal) -> bool:
    """Whether a sum would make the user wait, and the backend's draws would be well ahead of it."""
    patience = query.effort.patience
    quick = patience * timing.QUICK
    if isinstance(exact, Refusal) or exact.seconds <= quick:
        return False
    query = replace(query, effort=replace(query.effort, seed=(0,)))  # one method for every seed
    if isinstance(plan := backend.plan(query, MONTE_CARLO), Refusal) or not plan.is_foreseeable:
        return False
    drawn = _foreseen(plan, MONTE_CARLO, Forecaster(_LONGEST_TRIAL))
    lead = max(patience * _LEAD, 1)
    return not isinstance(drawn, Refusal) and quick + lead * drawn.seconds < exact.seconds


def _foreseen(plan: Plan[Any] | Refusal, method: str, by: "Forecaster") -> Forecast | Refusal:
    seconds = plan if isinstance(plan, Refusal) else plan.seconds(method, by)
    return seconds if isinstance(seconds, Refusal) else Forecast(method, seconds)


def _with_all_of(other: Backend, query: Query[Answer]) -> Answer | Refusal:
    """A second choice's answer, with what the caller would have asked that backend for."""
    if isinstance(found := attempt(other, query), Refusal):
        return found
    if isinstance(query.measure, Mean) and (nats := other.scatter(query.schedule)):
        added = np.resize(query.measure.of_scatter(nats), len(found.mean))
        found = replace(found, mean=found.mean + added)
    return found.warn(*other.warnings)


@dataclass
class Forecaster:
    """Makes the choices of `attempt` and `answer`, but runs no plan. Its trials share `spare`
    seconds, as `timing` counts them."""

    spare: float

    def affords(self, seconds: float) -> bool:
        if is_affordable := seconds <= min(self.spare, _LONGEST_TRIAL):
            self.spare -= seconds
        return is_affordable

    def attempt(self, backend: Backend, query: Query[Any]) -> Forecast | Refusal:
        follower, schedule = backend.following(query.schedule)
        if follower is not backend:
            return self.attempt(follower, replace(query, schedule=schedule))
        if not backend.is_estimated:
            return self._planned(backend, query)
        return _needs_a_sum(backend, query) or forecast_with_channel(backend, query, self._planned)

    def answer(self, backend: Backend, query: Query[Any]) -> Forecast | InputError:
        """The error is given back where it is one of size, or of the method that was asked for."""
        try:
            found = self.attempt(backend, query)
        except TooLargeError as error:
            return error
        if not isinstance(found, Refusal):
            return found
        if found.is_of_size or query.effort.method != "auto":
            return _advised(found, backend, query)
        raise _advised(found, backend, query)

    def _planned(self, backend: Backend, query: Query[Any]) -> Forecast | Refusal:
        return _by_first_method(backend, query, partial(_foreseen, by=self), self.attempt)


_NO_TRIALS = Forecaster(0)


def seconds_to_compile(scenario: Scenario) -> float:
    """About what `backend_for` would take. Only a list of states takes long."""
    if isinstance(states := states_in(scenario), Refusal):
        return timing.UNLISTED_COMPILE
    if scenario.has_vectors or states > _QUICK_TO_COMPILE:
        cost = Entrywise.cost(scenario)
        if not isinstance(cost, Refusal) and cost <= states:
            return timing.UNLISTED_COMPILE
    return timing.compiling(states) + timing.STAGES * scenario.is_staged


def _or_error(found: Answer | Refusal, backend: Backend, query: Query[Answer]) -> Answer:
    if isinstance(found, Refusal):
        raise _advised(found, backend, query)
    return found


def _advised(refusal: Refusal, backend: Backend, query: Query[Any]) -> InputError:
    advice = ""
    if query.effort.method == EXACT and query.measure.drawn_from:
        fewer = ", which samples, or fewer measurements, items or values" * refusal.is_of_size
        advice = f" Use {option('method', 'auto')}{fewer}."
    return _error(refusal, backend.scenario, advice)


def _error(refusal: Refusal, scenario: Scenario, advice: str = "") -> InputError:
    kind = TooLargeError if refusal.is_of_size else InputError
    return kind(refusal.where or scenario.where, refusal.reason + advice)


BACKENDS: list[Candidate] = [
    Staged,
    StagesOnNodes(attempt),
    Continuous(attempt),
    Entrywise,
    Adaptive,
    GridBackend,
]
"""What one refuses is put to those after it. The user gets the first reason that is not empty."""
