"""Where the truth has heavy tails and the inspector expects light ones.

Their surprise then grows as a power of the value, and its mean lies far out, or is infinite.
"""

from collections.abc import Iterator
from math import inf, isinf

from numpy.random import default_rng

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.families import FAMILIES, Family
from leakgauge.model.law import Law
from leakgauge.model.scenario import Scenario
from leakgauge.model.states import drawn_measurement
from leakgauge.model.world import World

DEEPEST = 600.0
"""A sum can follow a tail down to probabilities of exp(-depth)."""
_STATES = 256


def heavy_tails(scenario: Scenario) -> Iterator[str]:
    """The warnings for results that are sampled or cut off. An infinite mean is an error."""
    if scenario.cover != "truth":
        return
    (truth, belief), needed = scenario.worlds, scenario.needed(scenario.worlds)
    shown = {*scenario.informative, *scenario.secret_names}
    for name in sorted(needed):
        true, other = _law(truth, name), _law(belief, name)
        if not (true and true.family.has_heavy_tail and other and other.family.tail_power):
            continue
        if name not in shown and name not in truth.variables:
            continue
        power, sources = other.family.tail_power, truth.ancestors(true.names)
        args = true.where_valid(drawn_measurement(truth, sources, _STATES, default_rng(0)))[0]
        light, most = other.family.name, inf if name in truth.variables else DEEPEST
        if name in shown and true.family.moment_depth(power, args) >= most:
            raise InputError(
                other.where,
                f"{light}() has such light tails beside the true {true.family.name}() that the "
                "inspector's mean surprise is infinite, or too large to compute. Make the true "
                f"tails lighter (for student_t, a df of {power + 0.1} or more) or the inspector's "
                f"heavier, or keep {name} within limits.",
            )
        if true.family.moment_depth(2 * power, args) > 1.5 * limits.DEPTH:
            yield (
                f"{name} has far heavier tails in truth than the inspector's {light}() expects. "
                "Values too rare to be met may weigh on what they get wrong, so the errors may be "
                "larger than stated, above all in corrective and mismatch."
            )


def _law(world: World, name: str) -> Law | None:
    """An output's, or that of a variable on an endless range."""
    if (variable := world.variables.get(name)) is None:
        return world.outputs.get(name)
    if not (isinstance(variable, ContinuousLaw) and variable.family):
        return None
    family: Family = FAMILIES[variable.family].for_variable()
    is_endless = isinf(variable.values.high) or (isinf(variable.values.low) and not family.has_ends)
    return Law(variable.where, family, variable.arguments) if is_endless else None
