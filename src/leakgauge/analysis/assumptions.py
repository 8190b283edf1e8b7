"""The warnings that a study's assumptions call for."""

from collections.abc import Iterator

import numpy as np

from leakgauge.engine.coarseness import drawn_states
from leakgauge.engine.states import cut_off, list_states
from leakgauge.engine.workers import generator
from leakgauge.model.densities import density_warning
from leakgauge.model.study import Variable
from leakgauge.model.world import World

_CUT_OFF_WORTH_SAYING = 1e-3


def variable_warnings(name: str, variable: Variable, truth: World, belief: World) -> Iterator[str]:
    roles = {"truth": truth, "prior": belief}
    if variable.prior is None:
        del roles["prior"]
        yield f"{name} has no prior, so the inspector's is taken to be its truth."
    for role, world in roles.items():
        if (share := cut_off(world, name)) >= _CUT_OFF_WORTH_SAYING:
            yield (
                f"The values of {name} cut off {100 * share:.3g}% of its {role}; "
                "the rest is rescaled."
            )
        yield from density_warnings(world, name)


def has_one_value(world: World, name: str) -> bool:
    return len(np.unique(list_states([world], world.ancestors([name])).frame.columns[name])) == 1


def density_warnings(world: World, name: str) -> Iterator[str]:
    belief = world.variables[name]
    if belief.is_density or belief.is_formula:
        parents = drawn_states(world, world.ancestors([name]) - {name}, 16, generator(0))
        if warning := density_warning(belief, parents):
            yield warning
