"""Whether a scenario is worth taking entry by entry. Most are not, and never import the rest."""

import math
from itertools import product

from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference.backend import Backend, Compiler
from leakgauge.inference.estimate import Refusal
from leakgauge.model.scenario import TRUTH, Scenario
from leakgauge.model.states import length_of, multiplying
from leakgauge.model.syntax import reference

_WORTH_LISTING = 1e5
"""Up to about so many states, the grid is quick, and can answer more questions."""
_NOT_FOR_US = Refusal("")


class Entrywise:
    @staticmethod
    def cost(scenario: Scenario) -> float | Refusal:
        is_plain = not (scenario.has_vectors or scenario.by_bin)
        if scenario.continuous or scenario.is_staged:
            return _NOT_FOR_US
        is_veiled = is_plain and _shows_hidden_vector(scenario)
        if is_plain and not (is_veiled or _has_many_states(scenario)):
            return _NOT_FOR_US
        from leakgauge.inference.entrywise.layout import Layout

        try:
            layout = Layout(scenario)
        except InputError as error:
            if is_plain:
                return _NOT_FOR_US
            if not isinstance(error, TooLargeError):
                raise
            return Refusal(error.message, error.where)
        if is_plain and not layout.falls_apart:
            return _NOT_FOR_US
        if is_veiled:
            return 0.0
        # Of a joint secret whose parts share a variable, only a list can give the entropy.
        is_joint = layout.shared_states > 1 and max(map(len, scenario.secrets.values())) > 1
        if (is_plain and (scenario.prefers_listing or is_joint)) or not layout.falls_apart:
            return math.inf
        if layout.has_hidden_vectors and not is_plain:
            return 0.0  # nothing else can sum them out
        is_close = is_plain or layout.has_ties or scenario.prefers_listing
        return max(layout.terms * 16**is_plain, _WORTH_LISTING * is_close)

    @staticmethod
    def compile(scenario: Scenario, others: Compiler) -> Backend:
        from leakgauge.inference.entrywise.backend import EntrywiseBackend

        return EntrywiseBackend.of(scenario, others)


def _shows_hidden_vector(scenario: Scenario) -> bool:
    """Whether a vector of numbers is made from hidden readings, as a spectrum plus noise is."""
    for world, name in product(scenario.worlds, scenario.informative):
        law = world.law_of(name)
        if law.family.unbounded or not law.family.discrete:
            hidden = world.sources([name]).difference(scenario.revealed)
            if any(length_of(world, reference(each, law.where)) for each in hidden):
                return length_of(world, reference(name, law.where)) is not None
    return False


def _has_many_states(scenario: Scenario) -> bool:
    needed, truth = scenario.needed(scenario.worlds), scenario.worlds[TRUTH]
    counts = [len(truth.variables[name].points) for name in multiplying(truth, needed)]
    return len(counts) > 2 and math.prod(counts) > _WORTH_LISTING
