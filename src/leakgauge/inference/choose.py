"""The one place where a backend and a method are chosen."""

from leakgauge.caller import option
from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference.backend import Backend, Query
from leakgauge.inference.bootstrap import with_channel_error
from leakgauge.inference.estimate import EXACT, MONTE_CARLO, Refusal
from leakgauge.inference.grid.backend import GridBackend
from leakgauge.inference.measure import Answer
from leakgauge.model.scenario import Scenario

BACKENDS: list[type[Backend]] = [GridBackend]
"""If all refuse a scenario, the user gets the reason of the first."""


def backend_for(scenario: Scenario) -> Backend:
    """The scenario, compiled by the cheapest backend that takes it."""
    costs = {backend: backend.cost(scenario) for backend in BACKENDS}
    if able := {backend: cost for backend, cost in costs.items() if not isinstance(cost, Refusal)}:
        return min(able, key=able.__getitem__).compile(scenario)
    raise _error(next(cost for cost in costs.values() if isinstance(cost, Refusal)), scenario)


def attempt(backend: Backend, query: Query[Answer]) -> Answer | Refusal:
    """By an exact sum wherever that is allowed and affordable, and else by sampling."""
    if not backend.simulated:
        return _by_first_method(backend, query)
    if not query.measure.drawn_from:
        return Refusal("the channel is known only by simulation.")
    if query.effort.method == EXACT:
        return Refusal(
            f"{backend.simulated[0].names[0]} is computed from hidden outputs that cannot be "
            "summed over, so its channel must be simulated.",
            is_of_size=False,
        )
    return with_channel_error(backend, query, lambda *own: _or_error(_by_first_method(*own), *own))


def answer(backend: Backend, query: Query[Answer]) -> Answer:
    """The same, where a refusal is the user's to mend."""
    return _or_error(attempt(backend, query), backend, query)


def _by_first_method(backend: Backend, query: Query[Answer]) -> Answer | Refusal:
    wanted = query.effort.method if query.measure.drawn_from else EXACT
    for method in (EXACT, MONTE_CARLO) if wanted == "auto" else (wanted,):
        plan = backend.plan(query, method)
        if not isinstance(found := plan if isinstance(plan, Refusal) else plan.run(), Refusal):
            break
    return found


def _or_error(found: Answer | Refusal, backend: Backend, query: Query[Answer]) -> Answer:
    if not isinstance(found, Refusal):
        return found
    advice = ""
    if query.effort.method == EXACT and query.measure.drawn_from:
        fewer = ", which samples, or fewer measurements, items or values" * found.is_of_size
        advice = f" Use {option('method', 'auto')}{fewer}."
    raise _error(found, backend.scenario, advice)


def _error(refusal: Refusal, scenario: Scenario, advice: str = "") -> InputError:
    kind = TooLargeError if refusal.is_of_size else InputError
    return kind(refusal.where or scenario.where, refusal.reason + advice)
